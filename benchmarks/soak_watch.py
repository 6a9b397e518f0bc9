"""A real watch in a child process, whose polls and clock the soak benchmark controls.

The child differs from `vadflow watch` in that it uses a tiny CLIP, waits neither between polls nor
for files to settle, reads its clock from the parent, and refreshes its outputs after every poll.
"""

import json
import math
import os
import select
import shlex
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from vadflow.extraction.recipe import Recipe
from vadflow.pipeline import model_loading, output_refresher, poller, watch, watch_loop
from vadflow.pipeline.watch_result import WatchResult

HOOK_SECONDS = 0.2  # The hook runs on after logging its call, so that a kill can interrupt it.


class WatchSettings(NamedTuple):
    """The arguments of a watch. The hook appends its payloads to `calls_path`."""

    model: str
    source_directory: Path
    output_directory: Path
    cache_directory: Path
    calls_path: Path
    log_path: Path


class PollReport(NamedTuple):
    """`error` is the exception that ended a poll, or "". `output_seconds` is in CPU time."""

    error: str
    output_seconds: float


class WatchProcess:
    """The parent's handle on a watch. With `once`, the watch exits after its first poll."""

    def __init__(self, settings: WatchSettings, once: bool = False) -> None:
        self._log_path = settings.log_path
        hook = f"cat >> {shlex.quote(str(settings.calls_path))}; sleep {HOOK_SECONDS}"
        arguments = settings.model, settings.source_directory, settings.output_directory, hook
        with settings.log_path.open("a") as log:
            self._process = psutil.Popen(
                [sys.executable, "-m", __name__, *arguments, *["--once"] * once],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                bufsize=1,
                env=os.environ | {"VADFLOW_CACHE": str(settings.cache_directory)},
            )
        self._read_line()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start_poll(self, timestamp: float) -> None:
        """Let the watch poll once, with its clock at the POSIX time `timestamp`."""
        print(timestamp, file=self._process.stdin)

    def has_report(self) -> bool:
        """Return whether `finish_poll` would return at once."""
        return bool(select.select([self._process.stdout], [], [], 0)[0])

    def finish_poll(self) -> PollReport:
        return PollReport(*json.loads(self._read_line()))

    def kill(self) -> bool:
        """Send SIGKILL to the watch alone. Return whether its last poll was unfinished."""
        has_report = self.has_report()
        self._process.kill()
        self._process.wait()
        return not has_report

    def wait_for_exit(self) -> int:
        """Return the exit status. A running watch exits when its standard input ends."""
        self._process.stdin.close()
        return self._process.wait()

    def _read_line(self) -> str:
        if line := self._process.stdout.readline():
            return line
        log_tail = "\n".join(self._log_path.read_text().splitlines()[-40:])
        raise SystemExit(f"The watch exited with status {self._process.wait()}:\n{log_tail}")


class SteppedWatchLoop(watch_loop.WatchLoop):
    """Polls when it reads a timestamp from standard input, and then prints a `PollReport`."""

    def __init__(self, *arguments: object, once: bool) -> None:
        super().__init__(*arguments, once=once, clock=lambda: self._timestamp)
        self._timestamp = self._output_seconds = 0.0
        self._is_ready = False

    def poll_once(self) -> WatchResult:
        if not self._is_ready:
            print("ready", flush=True)
            self._is_ready = True
        self._timestamp, self._output_seconds = float(sys.stdin.readline() or sys.exit()), 0
        error_text = ""
        try:
            return super().poll_once()
        except Exception as error:
            error_text = repr(error)
            raise
        finally:
            print(json.dumps(PollReport(error_text, self._output_seconds)), flush=True)

    def _refresh_outputs(self) -> None:
        start_seconds = time.process_time()
        super()._refresh_outputs()
        self._output_seconds += time.process_time() - start_seconds


def main(model: str, source_directory: str, output_directory: str, hook: str, *flags: str) -> None:
    model_loading.Recipe = partial(Recipe, model=model)
    poller.SETTLE_SECONDS = 0
    watch_loop.POLL_INTERVAL_SECONDS = watch_loop.MAX_POLL_INTERVAL_SECONDS = 0
    output_refresher.MAX_OUTPUT_TIME_FRACTION = math.inf
    watch.WatchLoop = SteppedWatchLoop
    result = watch.watch(source_directory, output_directory, once="--once" in flags, on_event=hook)
    sys.stdin.read()  # The parent reads the CPU time before this process exits.
    sys.exit(bool(result.unreadable or result.unfinished or result.waiting))


if __name__ == "__main__":
    main(*sys.argv[1:])
