"""The server without a browser: access control, request validation and startup."""

import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from vadflow import VadflowError
from vadflow.feedback.verdicts import read_verdicts
from vadflow.review.service import ReviewService
from vadflow.server.app import create_app
from vadflow.server.serve import serve_review_app

VIDEO = "ch01_20270103140000.mp4"


def make_verdict_body(start, end, video=VIDEO):
    return {"video": video, "start": start, "end": end, "isTruePositive": True}


@pytest.fixture
def app(output_directory):
    return create_app(ReviewService(output_directory), "token")


def test_every_route_requires_token_and_loopback_host(app):
    client = app.test_client()
    assert client.get("/token/review").status_code == 200
    for rule in app.url_map.iter_rules():
        path = re.sub("<.*>", "e1/snapshot", rule.rule)
        method = "POST" if "POST" in rule.methods else "GET"
        for invalid_prefix in ("/tokem", "/tokén", ""):
            response = client.open(path.replace("/token", invalid_prefix), method=method)
            assert response.status_code == 403
        response = client.open(path, method=method, headers={"Host": "camera.test"})
        assert response.status_code == 400
        assert "not trusted" in response.text


def test_csp_allows_only_scripts_with_response_nonce(app):
    response = app.test_client().get("/token/")
    nonce = re.search(r"script-src 'nonce-([\w-]+)';", response.headers["Content-Security-Policy"])[
        1
    ]
    for script_type in ("importmap", "module"):
        assert f'<script type="{script_type}" nonce="{nonce}">' in response.text
    assert nonce not in app.test_client().get("/token/").text


def test_media_routes_serve_only_scanned_videos_by_name(app, scan_root):
    def request_media(route, video, **options):
        query = {"video": video, "start": 0, "frame": 0}
        return app.test_client().get(f"/token/{route}", query_string=query, **options)

    with request_media("original", VIDEO, headers={"Range": "bytes=4-99"}) as response:
        assert response.data == (scan_root / "day" / VIDEO).read_bytes()[4:100]
    for route in ("original", "segment", "snapshot"):
        for name in ("private.txt", "../normal.mp4", str(scan_root / "normal.mp4")):
            response = request_media(route, name)
            assert response.status_code == 404
            assert name in response.text


@pytest.mark.parametrize(
    ("route", "body", "expected_message"),
    [
        ("verdicts/add", make_verdict_body("nan", 2), "start"),
        ("verdicts/add", make_verdict_body(3, 2), "start < end"),
        ("verdicts/add", make_verdict_body(1, 2, "other.mp4"), "other.mp4"),
        (
            "masks/preview",
            {"camera": "camera 1", "polygons": [[[0, 0], [2, 0], [1, 1]]]},
            "polygons",
        ),
        ("search/text", {"prompt": "  "}, "prompt"),
    ],
)
def test_invalid_request_returns_400_and_writes_no_verdict(
    app, output_directory, route, body, expected_message
):
    response = app.test_client().post(f"/token/{route}", json=body)
    assert response.status_code == 400
    assert response.mimetype == "text/plain"
    assert expected_message in response.text
    assert not (output_directory / "verdicts.csv").exists()


def test_concurrent_verdicts_are_all_saved(app, output_directory):
    def post_verdict(start):
        body = make_verdict_body(start, start + 0.5)
        return app.test_client().post("/token/verdicts/add", json=body).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(post_verdict, range(8))) == {200}
    verdicts = read_verdicts(output_directory / "verdicts.csv")
    assert sorted(verdict.start for verdict in verdicts) == list(range(8))


def test_serve_prints_url_listens_on_loopback_and_exits_cleanly_on_sigint(output_directory):
    script = (
        "import pathlib, signal, sys, vadflow.server.serve as server\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "server.serve_review_app(pathlib.Path(sys.argv[1]), None, False)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, output_directory],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = next(line.strip() for line in process.stdout if line.startswith("http"))
            opener = build_opener(ProxyHandler({}))
            assert VIDEO.encode() in opener.open(url + "review").read()
            with pytest.raises(HTTPError, match="403"):
                opener.open(url[:-2] + "/")
            listening_addresses = [
                connection.laddr.ip
                for connection in psutil.Process(process.pid).net_connections()
                if connection.status == "LISTEN"
            ]
            assert listening_addresses == ["127.0.0.1"]
        finally:
            process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=30)
        assert "Traceback" not in stderr


def test_serve_raises_if_port_is_in_use(output_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(VadflowError, match=f"Port {port} cannot be used"):
            serve_review_app(output_directory, port, open_browser=False)
