"""`vadflow notify`, and the notification options of `vadflow watch`."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from vadflow.core.errors import VadflowError, exit_on_user_error, logger
lazy from vadflow.notifications.apprise_target import create_targets
lazy from vadflow.notifications.composer import compose_test_message
lazy from vadflow.notifications.target import AttachmentRejectedError, DeliveryError

URLS_VARIABLE = "VADFLOW_NOTIFY"


def read_notification_urls(urls: list[str] | None) -> list[str] | None:
    """Return `urls`, or else those in the environment, which no child process then inherits."""
    environment_urls = os.environ.pop(URLS_VARIABLE, "").split()
    return urls or environment_urls or None


NotifyOption = Annotated[
    list[str] | None,
    Option(
        metavar="URL",
        callback=read_notification_urls,
        help=f"An Apprise URL to send events to. Repeatable. By default, those in {URLS_VARIABLE}.",
    ),
]
DigestOption = Annotated[
    str | None, Option(metavar="HH:MM", help="Send the day's top events at this local time.")
]
CooldownOption = Annotated[
    str | None,
    Option(
        metavar="DURATION",
        help="The minimum time between a camera's messages, such as 5m, or 0. By default 60s.",
    ),
]


def run_notify(
    urls: Annotated[
        list[str] | None,
        Argument(metavar="[URL]...", help=f"Apprise URLs. By default, those in {URLS_VARIABLE}."),
    ] = None,
) -> None:
    """Send a test message with an image, to check the URLs for `watch --notify`."""
    with exit_on_user_error():
        urls = read_notification_urls(urls)
        if not urls:
            raise VadflowError(f"Give a URL such as ntfys://HOST/TOPIC, or set {URLS_VARIABLE}.")
        targets = create_targets(urls)
    message, exit_status = compose_test_message(), 0
    for target in targets:
        try:
            target.send_message(message)
        except DeliveryError as error:
            logger.error("Error: %s failed: %s.", target.name, error)
            if isinstance(error, AttachmentRejectedError):
                logger.error("A watch would send it only the text of each message.")
            exit_status = 1
        else:
            print(f"{target.name} accepted the test message.")
    raise typer.Exit(exit_status)
