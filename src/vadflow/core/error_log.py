"""Logging the errors of a repeated task, each once for as long as it lasts."""

from collections.abc import Iterator
from contextlib import contextmanager

from vadflow.core.errors import VadflowError, logger


class RepeatedErrorLog:
    """Catches and logs one task's exceptions. `suffix` is a sentence that follows each message."""

    def __init__(self, suffix: str = "") -> None:
        self._suffix, self._last_message = suffix, ""
        self.failure_count = 0  # Consecutive.

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Suppress an exception, and log it unless the previous block raised the same."""
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, VadflowError | OSError)
            # A temporary file's name differs at each attempt, so it must not be compared.
            message = error.strerror if isinstance(error, OSError) and error.strerror else error
            if repr(message) != self._last_message:
                text = f"{str(error).rstrip('.')}. {self._suffix}".rstrip()
                logger.error("Error: %s", text, exc_info=not is_expected)
            self._last_message = repr(message)
            self.failure_count += 1
        else:
            self._last_message, self.failure_count = "", 0
