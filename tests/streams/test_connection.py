"""The errors of opening a stream."""

import socket
import traceback

import pytest
from pydantic import SecretStr

from vadflow.streams import connection

SECRET = "hunter2"


def test_silent_server_is_not_responding_and_the_traceback_has_no_password(monkeypatch):
    monkeypatch.setattr(connection, "OPEN_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = SecretStr(f"rtsp://viewer:{SECRET}@127.0.0.1:{listener.getsockname()[1]}/live")
        with pytest.raises(connection.StreamError) as raised, connection.open_connection(url):
            pass
    assert str(raised.value) == "it is not responding"
    assert SECRET not in "".join(traceback.format_exception(raised.value))
