"""A pool of decoder processes that stream their results and have a timeout.

A decoder can hang while holding the GIL, or crash, so none runs in the caller's process. Workers
are plain subprocesses, because `multiprocessing` would run the caller's script again in each one.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import Any

from vadflow.core.errors import VadflowError
from vadflow.runtime.devices import get_cpu_count
from vadflow.storage.files import get_cache_path

DEFAULT_TIMEOUT_SECONDS = 120
MAX_POLL_INTERVAL_SECONDS = 1

TaskFunction = Callable[..., Iterator[Any]]


@dataclass(frozen=True)
class TaskFinished:
    """The last message of a task. `error` is None if the task succeeded."""

    error: str | None = None


class WorkerProcess:
    """A subprocess that runs `run_worker_loop`, and the connection to it."""

    def __init__(self) -> None:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            descriptor = child_socket.fileno()
            code = f"from {__name__} import run_worker_loop; run_worker_loop({descriptor})"
            overrides = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Discards FFmpeg's log. Errors arrive as messages.
                env=os.environ | overrides,
            )
        self.connection = Connection(parent_socket.detach())
        self.parent_pid = os.getpid()
        self.environment_key = _get_environment_key()
        self.task_index = -1
        self.last_heartbeat_time = 0.0

    def is_reusable(self) -> bool:
        """Return whether the process is alive and was started in the current environment."""
        return self.environment_key == _get_environment_key() and self.process.poll() is None

    def start_task(
        self, task_index: int, function: TaskFunction, arguments: tuple[Any, ...]
    ) -> None:
        self.task_index = task_index
        self.connection.send((function, arguments))
        self.last_heartbeat_time = time.monotonic()

    def kill_process(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


class BackgroundTask:
    """Runs the generator `function(*arguments)` in a process of its own, with no timeout."""

    def __init__(self, function: TaskFunction, arguments: tuple[Any, ...]) -> None:
        self._worker = WorkerProcess()
        self._kill_process = weakref.finalize(self, self._worker.kill_process)
        # Large arguments would block the caller until the process has started.
        self._sender = Thread(target=self._send_task, args=(function, arguments), daemon=True)
        self._sender.start()

    def poll_result(self) -> Any:
        """Return None while it runs, and then its first item, or `TaskFinished` if it failed."""
        if not self._worker.connection.poll():
            return None
        try:
            return self._worker.connection.recv()
        except EOFError, OSError:
            return TaskFinished("the process crashed")
        finally:
            self._kill_process()

    def _send_task(self, function: TaskFunction, arguments: tuple[Any, ...]) -> None:
        with suppress(OSError):  # `poll_result` reports the crash.
            self._worker.start_task(0, function, arguments)


# Starting a worker costs more than decoding a short video, so workers are reused.
_idle_workers: list[WorkerProcess] = []


def _get_environment_key() -> tuple[object, ...]:
    """Return the state that a worker inherits from this process and depends on."""
    return os.getpid(), os.getcwd(), get_cache_path()


def _acquire_worker() -> WorkerProcess:
    """Return a reusable idle worker, or start a new one."""
    while True:
        try:
            worker = _idle_workers.pop()
        except IndexError:  # Checking the length first would race with other threads.
            break
        if worker.is_reusable():
            return worker
        worker.connection.close()
    return WorkerProcess()


@atexit.register
def _shutdown_idle_workers() -> None:
    for worker in _idle_workers:
        if worker.parent_pid == os.getpid():  # A forked child must not kill its parent's workers.
            worker.kill_process()


def stream_task_results(
    function: TaskFunction, tasks: Sequence[tuple[Any, ...]], threads: int | None = None
) -> Iterator[tuple[int, Any]]:
    """Run the generator `function(*task, thread_count)` for each task, in parallel workers.

    Yields (task index, item) for every item, and then (task index, `TaskFinished`). An item of None
    is only a heartbeat: a worker that sends nothing for `VADFLOW_DECODE_TIMEOUT` seconds is killed.
    A worker blocks until its items are received, so memory is bounded however slow the caller is.
    """
    timeout = float(os.environ.get("VADFLOW_DECODE_TIMEOUT", DEFAULT_TIMEOUT_SECONDS))
    pending_tasks = deque(enumerate(tasks))
    worker_count = min(get_cpu_count(threads), len(tasks))
    busy_workers: list[WorkerProcess] = []

    def assign_next_task(worker: WorkerProcess) -> None:
        task_index, arguments = pending_tasks.popleft()
        threads_per_worker = get_cpu_count(threads) // worker_count
        worker.start_task(task_index, function, (*arguments, threads_per_worker))

    def reassign_or_release_worker(worker: WorkerProcess, is_alive: bool) -> None:
        if is_alive and pending_tasks:
            assign_next_task(worker)
            return
        busy_workers.remove(worker)
        if is_alive:
            _idle_workers.append(worker)
        else:
            worker.kill_process()

    try:
        while pending_tasks or busy_workers:
            while pending_tasks and len(busy_workers) < worker_count:
                busy_workers.append(_acquire_worker())
                assign_next_task(busy_workers[-1])
            for worker, item, is_alive in _poll_workers(list(busy_workers), timeout):
                task_index = worker.task_index  # Reassignment changes it.
                if isinstance(item, TaskFinished):
                    reassign_or_release_worker(worker, is_alive)
                if item is not None:
                    yield task_index, item
    finally:
        for worker in busy_workers:
            worker.kill_process()


def _poll_workers(
    workers: list[WorkerProcess], timeout: float
) -> Iterator[tuple[WorkerProcess, Any, bool]]:
    """Yield (worker, item, is_alive) for each worker that sent an item, crashed or timed out."""
    connections = [worker.connection for worker in workers]
    readable_connections = wait(connections, min(timeout, MAX_POLL_INTERVAL_SECONDS))
    # Read once, so that time which the caller spends on an item does not count toward a timeout.
    now = time.monotonic()
    for worker in workers:
        if worker.connection in readable_connections:
            is_alive = True
            try:
                item = worker.connection.recv()
            except EOFError, OSError:
                item = TaskFinished("the decoder crashed")
                is_alive = False
            worker.last_heartbeat_time = time.monotonic()
            yield worker, item, is_alive
        elif now - worker.last_heartbeat_time > timeout:
            yield worker, TaskFinished(f"the decoder hung for {timeout:g} s"), False


def run_worker_loop(socket_descriptor: int) -> None:
    """Run tasks in a worker process. It exits on a connection error when its parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(socket_descriptor)
    while True:
        function, arguments = connection.recv()
        try:
            for item in function(*arguments):
                connection.send(item)
        except VadflowError as error:
            connection.send(TaskFinished(str(error)))
        except Exception as error:  # An exception in one video must not stop the other videos.
            connection.send(TaskFinished(f"{type(error).__name__}: {error}"))
        else:
            connection.send(TaskFinished())
