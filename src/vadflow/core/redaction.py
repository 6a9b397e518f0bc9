"""Recognizing URLs, which may hold passwords and tokens that no message may quote."""

import re

# `pathlib` collapses a URL's two slashes into one, as a typing mistake may.
URL_PATTERN = re.compile(r"([a-z][a-z\d+]*(?=://)|rtsps?(?=:/))", re.IGNORECASE)


def find_url_scheme(text: str) -> str:
    """Return the lowercase scheme if `text` starts like a URL, or else ""."""
    match = URL_PATTERN.match(text.strip().lstrip("'\""))
    return match[1].lower() if match else ""
