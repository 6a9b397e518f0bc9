"""Progress bars in a process that is killed."""

import signal
import subprocess
import sys


def test_killed_process_prints_no_leaked_semaphore_warning():
    code = (
        "import signal; from vadflow.runtime.progress import create_progress_bar; "
        "bar = create_progress_bar('Scoring', 1, 'file'); signal.raise_signal(signal.SIGKILL)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, "")
