"""Running the scanner on several files, so that one file's failure spares the others."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from vadflow.core.errors import VadflowError, logger
from vadflow.encoders.objects.detector_files import DetectorError
from vadflow.pipeline.failures import UNEXPECTED_ERROR_MESSAGE, is_crash, is_storage_error
from vadflow.pipeline.incremental import FailedVideo, IncrementalScanner, VideoResult


class FileResult(NamedTuple):
    """A result for the file `file_name`, which is for one of its streams if the names differ."""

    file_name: str
    result: VideoResult


class BatchRunner:
    """Owns the scanner. It is created on first use, so that an idle poll loads no model."""

    def __init__(self, create_scanner: Callable[[], IncrementalScanner]) -> None:
        self._create_scanner = create_scanner
        self._scanner: IncrementalScanner | None = None

    def get_or_create_scanner(self) -> IncrementalScanner:
        self._scanner = self._scanner or self._create_scanner()
        return self._scanner

    def process_files(self, paths: Mapping[str, Path]) -> Iterator[FileResult]:
        """Yield the scanner's results for `paths`, which are by name and in recording order.

        A file that crashes the decoder is tried once more, before the files that follow it. If the
        scanner raises, the remaining files are tried one at a time, and an exception then becomes
        that file's `FailedVideo`. A storage or detector error is raised, since it would recur.
        """
        batches, retried_names = deque([dict(paths)]), set[str]()
        while batches:
            remaining = batches.popleft()
            scanner = self.get_or_create_scanner()
            try:
                is_complete = yield from _process_until_crash(scanner, remaining, retried_names)
            except Exception as error:
                self._scanner = None  # Its state in memory may be ahead of the history.
                if is_storage_error(error) or isinstance(error, DetectorError):
                    raise
                if len(remaining) > 1:
                    batches += ({name: path} for name, path in remaining.items())
                    continue
                # With no file remaining, every result was yielded before the exception.
                for name in remaining:
                    yield FileResult(name, FailedVideo(name, _format_exception(error)))
                continue
            if not is_complete:
                batches.appendleft(remaining)


def _process_until_crash(
    scanner: IncrementalScanner, remaining: dict[str, Path], retried_names: set[str]
) -> Generator[FileResult, None, bool]:
    """Yield results, and remove their files from `remaining`. Return False at a first crash."""
    file_names = set(remaining)
    with closing(scanner.process_files(list(remaining.values()))) as results:
        for result in results:
            name = result.name if result.name in file_names else result.name.rpartition("#")[0]
            is_crashed = isinstance(result, FailedVideo) and is_crash(result.reason)
            if is_crashed and name in remaining and name not in retried_names:
                retried_names.add(name)
                return False
            remaining.pop(result.name, None)
            yield FileResult(name if name in file_names else result.name, result)
    return True


def _format_exception(error: Exception) -> str:
    if isinstance(error, VadflowError | OSError):
        return f"{UNEXPECTED_ERROR_MESSAGE} ({error})"
    logger.error("An unexpected error occurred. Please report it.", exc_info=error)
    return f"{UNEXPECTED_ERROR_MESSAGE} ({type(error).__name__}: {error})"
