"""Opening a secret URL in the browser. Other local users can read every command line."""

import html
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vadflow.server.credentials import GROUP_AND_OTHER_PERMISSIONS

REDIRECT_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={url}">
<title>vadflow review</title>
<a href="{url}">Open the review app</a>
"""
REDIRECT_PAGE_TIMEOUT_SECONDS = 120


@contextmanager
def open_url_privately(url: str, page_loaded: threading.Event) -> Iterator[None]:
    """Open a file that only this user can read, and that redirects to `url`.

    The file is deleted when `page_loaded` is set, after a timeout, or when the block ends. If
    there is no private directory or no browser, nothing is opened.
    """
    path = _write_redirect_page(url)
    if path is None:
        yield
        return

    def open_and_delete_page() -> None:
        if webbrowser.open(path.as_uri()):
            page_loaded.wait(REDIRECT_PAGE_TIMEOUT_SECONDS)
        path.unlink(missing_ok=True)

    try:
        threading.Thread(target=open_and_delete_page, daemon=True).start()
        yield
    finally:
        path.unlink(missing_ok=True)


def _write_redirect_page(url: str) -> Path | None:
    # A browser in a snap has its own /tmp, and cannot read hidden files in the home directory.
    directories = [os.path.expanduser("~"), None] if sys.platform == "linux" else [None]
    for directory in directories:
        with suppress(OSError):
            return _write_private_file(directory, REDIRECT_PAGE.format(url=html.escape(url)))
    return None


def _write_private_file(directory: str | None, text: str) -> Path:
    """Create an HTML file in `directory`, or in the temporary directory if that is None."""
    descriptor, name = tempfile.mkstemp(".html", "vadflow-review-", directory)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            # Some network and FAT mounts give every file the same mode.
            if os.fstat(descriptor).st_mode & GROUP_AND_OTHER_PERMISSIONS:
                raise PermissionError(f"Other users can read {name}.")
            file.write(text)
    except OSError:
        os.unlink(name)
        raise
    return Path(name)
