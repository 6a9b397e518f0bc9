"""Running the user's `--on-event` command in a process group that cannot outlive its timeout."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from vadflow.notifications.target import DeliveryError

TIMEOUT_SECONDS = 120
# Kills its own process group when its input closes, which happens however this process ends.
WATCHDOG_COMMAND = "read line; kill -s KILL 0"


class ShellHook:
    """A `NotificationTarget` that runs a shell command with the payload on standard input."""

    name = "--on-event"

    def __init__(self, command: str) -> None:
        self.timeout_seconds: float = TIMEOUT_SECONDS
        self._command = command
        self._lock = threading.Lock()
        self._group_ids: set[int] = set()
        self._is_closed = False

    def deliver_payload(self, payload: Mapping[str, Any]) -> None:
        try:
            exit_status = self._run_command(json.dumps(payload).encode() + b"\n")
        except subprocess.TimeoutExpired:
            raise DeliveryError(f"timed out after {self.timeout_seconds:g} s") from None
        except OSError as error:
            raise DeliveryError(f"could not be started ({error.strerror})") from None
        if exit_status:
            raise DeliveryError(f"exited with status {exit_status}")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for group_id in self._group_ids:
                _kill_process_group(group_id)

    def _run_command(self, input_data: bytes) -> int:
        with self._create_process_group() as group_id, self._start_command(group_id) as process:
            try:
                process.communicate(input_data, self.timeout_seconds)
            except BaseException:
                _kill_process_group(group_id)
                raise
            return process.returncode

    def _start_command(self, group_id: int) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise DeliveryError("was stopped")
            self._group_ids.add(group_id)
            return subprocess.Popen(
                self._command, shell=True, stdin=subprocess.PIPE, process_group=group_id
            )

    @contextmanager
    def _create_process_group(self) -> Iterator[int]:
        """Yield the id of a new group, which is killed if this process ends during the block."""
        with subprocess.Popen(
            WATCHDOG_COMMAND, shell=True, stdin=subprocess.PIPE, process_group=0
        ) as watchdog:
            try:
                yield watchdog.pid
            finally:
                with self._lock:
                    self._group_ids.discard(watchdog.pid)
                # This spares any process that a finished command has left in the background.
                watchdog.kill()
                watchdog.wait()


def _kill_process_group(group_id: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGKILL)
