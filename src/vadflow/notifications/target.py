"""What the outbox needs of a destination for events."""

from collections.abc import Mapping
from typing import Any, Protocol


class DeliveryError(Exception):
    """A delivery failed. The message follows the target's name, as in "timed out after 5 s"."""


class TargetUnavailableError(DeliveryError):
    """The cause is not in the message, so any other message would fail too."""


class AttachmentRejectedError(DeliveryError):
    """The target might accept the message without its image."""


class NotificationTarget(Protocol):
    """A destination for events. Several threads may deliver to it at once."""

    @property
    def name(self) -> str:
        """How log messages refer to the target."""

    @property
    def timeout_seconds(self) -> float:
        """The longest that `deliver_payload` can take."""

    def deliver_payload(self, payload: Mapping[str, Any]) -> None:
        """Return once the target has accepted `payload`. Raise `DeliveryError` if it has not."""

    def close(self) -> None:
        """Make the deliveries in progress, and any later ones, fail at once."""
