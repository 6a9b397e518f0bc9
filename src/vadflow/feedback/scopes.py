"""Verdict scopes, which restrict a verdict to one search, one rule, or a camera's outages.

A scope is written as `search: PROMPT`, `rule: NAME`, `camera: offline` or `camera: online`. An
empty scope stands for the scored events.
"""

import re
from dataclasses import replace

from vadflow.core.events import OFFLINE_LABEL, ONLINE_LABEL, Event
from vadflow.core.names import normalize_label

SEARCH_DETAIL = "search"  # The key of `Event.details` that names the search of a search result.
SEARCH_PREFIX = "search: "
RULE_PREFIX = "rule: "
OUTAGE_SCOPES = {OFFLINE_LABEL: "camera: offline", ONLINE_LABEL: "camera: online"}
SCOPE_PATTERN = re.compile(
    r"(search|rule|camera(?=\s*:\s*o(?:ff|n)line$))\s*:\s*(\S.*)", re.IGNORECASE | re.DOTALL
)


def parse_scope(text: str) -> str:
    """Return the scope in a cell, or "" for other text, which is a user's own `scope` column."""
    match = SCOPE_PATTERN.fullmatch(text)
    return f"{match[1].lower()}: {match[2]}" if match else ""


def normalize_scope(scope: str) -> str:
    """Return a comparison key that ignores letter case and whitespace."""
    return normalize_label(scope)


def format_search_scope(search: str) -> str:
    """Return the scope of a search, or "" if `search` is empty."""
    return SEARCH_PREFIX + search if search else ""


def get_event_scope(event: Event) -> str:
    """Return the scope of a rule event, a search result or an outage, and otherwise ""."""
    if event.rule:
        return RULE_PREFIX + event.rule
    search_scope = format_search_scope(event.details.get(SEARCH_DETAIL, ""))
    return search_scope or OUTAGE_SCOPES.get(event.label, "")


def add_search_detail(event: Event, search: str) -> Event:
    """Return `event` as a result of `search`, which only verdicts with that scope decide."""
    return replace(event, details=event.details | {SEARCH_DETAIL: search})
