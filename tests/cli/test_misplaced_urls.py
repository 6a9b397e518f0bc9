"""A stream URL that is given in place of a path."""

import pytest
from typer.testing import CliRunner

from vadflow.cli.commands import app


@pytest.mark.parametrize(
    "command",
    [
        "review URL",
        "status URL",
        "export URL --to clips",
        "export . --to URL",
        "scan . URL --out out",
        "scan . --out URL",
        "scan . --out out --model URL --find person",
        "watch . --out out --cameras URL",
        "watch . --out out --detector URL",
        "service . --out URL",
        "service . --out out --to URL",
    ],
)
def test_url_as_a_path_is_rejected_without_its_password(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = command.replace("URL", "rtsp://viewer:hunter2@127.0.0.1:9/stream").split()
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, "hunter2" in result.output) == (1, False)
    assert "A URL was given where a file or directory is expected" in result.stderr
    assert list(tmp_path.iterdir()) == []
