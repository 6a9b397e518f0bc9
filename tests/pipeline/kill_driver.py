"""A script that kills a watch with SIGKILL at random writes, while it copies in new files.

Usage: kill_driver.py ENCODER SOURCE_DIRECTORY KILL_COUNT. It creates `recorder`, `out` and `calls`
in the working directory, and prints the operation that each kill preceded.

Each watch is a fork, which inherits the slow imports. This process must compute nothing itself,
because a thread pool does not survive a fork.
"""

import os
import random
import shutil
import signal
import sqlite3
import sys
import traceback
from functools import partial
from pathlib import Path

import scipy.ndimage  # noqa: F401
import torch  # noqa: F401

from vadflow.extraction.recipe import Recipe
from vadflow.pipeline import model_loading, poller, rolling_baseline
from vadflow.pipeline.watch import watch

MIN_HISTORY_SECONDS = 25
# The kills rotate through these operations. The number is the maximum `occurrence`.
KILL_POINTS = [({"INSERT"}, 6), ({"COMMIT"}, 4), ({"replace", "waitpid"}, 8)]


def schedule_kill(operations, occurrence):
    """Kill this process just before it starts one of `operations` for the `occurrence`th time."""
    remaining_count = occurrence

    def count_operation(operation):
        nonlocal remaining_count
        remaining_count -= operation in operations
        if remaining_count == 0:
            print(operation, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def count_calls(function):
        def call(*arguments):
            count_operation(function.__name__)
            return function(*arguments)

        return call

    class CountingConnection(sqlite3.Connection):
        def execute(self, statement, *parameters):
            keyword = statement.split()[0]
            if keyword != "COMMIT" or self.total_changes:  # A read's COMMIT does not count.
                count_operation(keyword)
            return super().execute(statement, *parameters)

    def connect(path, **options):
        # Reading a missing history builds an empty one in memory, which is not a write to count.
        connection_class = sqlite3.Connection if path == ":memory:" else CountingConnection
        return connection_class(path, **options)

    sqlite3.connect = connect
    os.replace = count_calls(os.replace)
    os.waitpid = count_calls(os.waitpid)


def run_watch_in_child(operations=(), occurrence=1):
    """Run one `watch --once` in a fork. Return whether it was killed, and raise if it failed."""
    pid = os.fork()
    if pid == 0:
        try:
            schedule_kill(operations, occurrence)
            watch("recorder", "out", once=True, on_event="cat >> calls", detector=None)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, -signal.SIGKILL), exit_code
    return exit_code != 0


def main(encoder, source_directory, target_kill_count):
    poller.SETTLE_SECONDS = 0
    rolling_baseline.MIN_HISTORY_SECONDS = MIN_HISTORY_SECONDS
    model_loading.Recipe = partial(Recipe, model=encoder)
    paths = sorted(source_directory.iterdir())
    os.mkdir("recorder")
    generator = random.Random(0)
    kill_count = 0
    was_killed = False
    while kill_count < target_kill_count:
        phase = kill_count % len(KILL_POINTS)
        operations, max_occurrence = KILL_POINTS[phase]
        needs_work = phase == 0 or not was_killed
        if needs_work and paths:
            shutil.copy(paths.pop(0), "recorder")
        elif needs_work:
            # With no new file, the only work left is to rewrite the outputs.
            Path("out/report.html").unlink(missing_ok=True)
            operations, max_occurrence = KILL_POINTS[-1]
        was_killed = run_watch_in_child(operations, generator.randint(1, max_occurrence))
        kill_count += was_killed
    for path in paths:
        shutil.copy(path, "recorder")
    run_watch_in_child()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
