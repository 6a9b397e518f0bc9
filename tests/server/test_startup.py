"""What the app loads before its first request."""

import threading
from types import SimpleNamespace

from vadflow.review.search_service import SearchService
from vadflow.review.service import ReviewService
from vadflow.server import serve

TIMEOUT_SECONDS = 10


def test_review_loads_before_any_request_and_before_the_text_encoder(output_directory, monkeypatch):
    calls, has_warmed_up = [], threading.Event()
    server = SimpleNamespace(run=lambda: has_warmed_up.wait(TIMEOUT_SECONDS))
    monkeypatch.setattr(serve, "create_server", lambda *_, **__: server)
    monkeypatch.setattr(serve, "SEARCH_WARM_UP_DELAY_SECONDS", 0)
    monkeypatch.setattr(ReviewService, "get_review", lambda _: calls.append("review"))
    monkeypatch.setattr(
        SearchService, "warm_up_search", lambda _: (calls.append("search"), has_warmed_up.set())
    )
    serve.serve_review_app(output_directory, None, open_browser=False)
    assert calls == ["review", "search"]
