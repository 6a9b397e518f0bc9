import pytest

from tests.notifications.history_support import History
from tests.notifications.target_support import run_webhook


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "out")
    with history.store.reuse_connection():
        yield history


@pytest.fixture
def webhook():
    with run_webhook() as server:
        yield server
