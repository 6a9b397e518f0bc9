"""Log messages and progress bars, on standard error."""

import io
import logging
import sys
import threading
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vadflow.core.errors import logger

LOG_INTERVAL_SECONDS = 15
LOG_LINE_FORMAT = "{desc}: {percentage:.0f}%, {n:,} of {total:,}{unit}, {remaining} left"
SECONDS_PER_YEAR = 31_557_600

# The default lock is a named semaphore, which `multiprocessing` reports as leaked after a kill.
tqdm.set_lock(threading.RLock())


def configure_logging(log_path: Path | None = None) -> None:
    """Print vadflow's log messages, and also write them to `log_path` if it is set."""
    logger.handlers = [logging.StreamHandler()]
    if log_path:
        logger.addHandler(logging.FileHandler(log_path, "w", encoding="utf-8"))
        # On a full disk, logging the error would itself fail and print a traceback.
        logging.raiseExceptions = False
    logger.setLevel(logging.INFO)
    logger.propagate = False


class _LoggingProgressBar(tqdm):
    """A progress bar that logs complete lines, which therefore also reach a job's log file."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        logger.info("%s", self)
        return True


def create_progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm[Any]:
    """Return a progress bar that appears only after a delay, so that short tasks show none.

    Without a terminal, it logs one line every `LOG_INTERVAL_SECONDS`.
    """
    options: dict[str, Any] = {
        "desc": description,
        "total": total,
        "unit": unit,
        "initial": initial,
    }
    if sys.stderr.isatty():
        return tqdm(**options, mininterval=0.5, delay=2)
    return _LoggingProgressBar(
        **options,
        mininterval=LOG_INTERVAL_SECONDS,
        maxinterval=LOG_INTERVAL_SECONDS,
        delay=LOG_INTERVAL_SECONDS,
        miniters=1,
        file=io.StringIO(),
        bar_format=LOG_LINE_FORMAT,
    )


def format_approximate_duration(seconds: float) -> str:
    """Return `seconds` rounded to a suitable unit, such as `45 s`, `20 min` or `3.5 h`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 1e8:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / SECONDS_PER_YEAR:,.0f} years"
