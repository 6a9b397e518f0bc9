"""A script that kills a watch on a live camera with SIGKILL at random writes.

Usage: live_kill_driver.py URL MODEL KILL_COUNT. It creates `out` and `calls` in the working
directory. Each watch is a fork, as in `kill_driver`.
"""

import os
import random
import signal
import sys
import traceback

from tests.pipeline.kill_driver import schedule_kill
from vadflow.pipeline.watch import watch

# The kills rotate through these operations, at an occurrence in this range.
KILL_POINTS = [({"replace"}, (2, 12)), ({"INSERT"}, (4, 30)), ({"COMMIT"}, (4, 16))]


def run_watch_until_killed(url, model_path, operations, occurrence):
    pid = os.fork()
    if pid == 0:
        try:
            schedule_kill(operations, occurrence)
            watch(url, "out", on_event="cat >> calls", model=model_path)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def main(url, model_path, kill_count):
    generator = random.Random(0)
    for kill_index in range(kill_count):
        operations, occurrence_range = KILL_POINTS[kill_index % len(KILL_POINTS)]
        run_watch_until_killed(url, model_path, operations, generator.randint(*occurrence_range))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
