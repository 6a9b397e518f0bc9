"""`review` opens the browser without a secret in its command line."""

import os
import queue
import stat
import threading
import webbrowser
from pathlib import Path
from types import SimpleNamespace

import pytest

from vadflow.server import serve

TIMEOUT_SECONDS = 30


@pytest.mark.parametrize("has_home", [True, False])
def test_browser_opens_a_private_redirect_page(
    output_directory, tmp_path, monkeypatch, capsys, has_home
):
    home = tmp_path / "home"
    if has_home:
        home.mkdir()
    opened_urls, paths = queue.Queue(), []

    def check_opened_url():
        url = next(line for line in capsys.readouterr().out.split() if line.startswith("http"))
        opened_url = opened_urls.get(timeout=TIMEOUT_SECONDS)
        assert url.split("/")[-2] not in opened_url
        path = Path.from_uri(opened_url)
        assert f'content="0; url={url}"' in path.read_text()
        assert stat.S_IMODE(path.stat().st_mode) == stat.S_IRUSR | stat.S_IWUSR
        # A sandboxed browser can read only visible files in the home directory.
        assert (path.parent == home) == has_home
        assert not path.name.startswith(".")
        paths.append(path)

    monkeypatch.setitem(os.environ, "HOME", str(home))
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(webbrowser, "open", lambda url: opened_urls.put(url) or True)
    monkeypatch.setattr(serve, "SEARCH_WARM_UP_DELAY_SECONDS", threading.TIMEOUT_MAX / 2)
    server = SimpleNamespace(run=check_opened_url)
    monkeypatch.setattr(serve, "create_server", lambda *_, **__: server)
    serve.serve_review_app(output_directory, None, open_browser=True)
    assert [path.exists() for path in paths] == [False]
