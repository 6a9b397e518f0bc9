"""Parsing and validating the notification options. Nothing is sent."""

import traceback
from datetime import time

import pytest

from vadflow.core.errors import VadflowError
from vadflow.notifications.options import NotificationOptions, parse_cooldown, parse_digest_time

VALID_URL = "json://user:s3cret@127.0.0.1:1/s3cret"


@pytest.mark.parametrize(
    "value", [90, 90.0, "90", "90s", " 90 Sec", "1.5m", "1.5 minutes", ".025h"]
)
def test_cooldown_spellings(value):
    assert parse_cooldown(value) == pytest.approx(90)


@pytest.mark.parametrize("value", [-1, "", "5 ms", "nan", "9" * 400, "1:30", VALID_URL])
def test_invalid_cooldown_is_an_error(value):
    with pytest.raises(VadflowError, match=r"^--cooldown must be .* for none\.$"):
        parse_cooldown(value)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["7:30", "07.30", "0730", "730", "7h30", "7:30 AM", time(7, 30)], time(7, 30)),
        (["7", "7am", "7 a.m.", "07:00:00"], time(7)),
        (["7pm", "19", "19h"], time(19)),
        (["12am", "0:00", "24:00"], time(0)),
        (["12pm"], time(12)),
    ],
)
def test_digest_time_spellings(values, expected):
    assert {parse_digest_time(value) for value in values} == {expected}


@pytest.mark.parametrize("value", ["", "25:00", "7:60", "7.5", "13pm", "7:00,19:00", VALID_URL])
def test_invalid_digest_time_is_an_error(value):
    with pytest.raises(VadflowError, match=r"^--digest must be .* or 7am\.$"):
        parse_digest_time(value)


def test_digest_needs_a_target():
    with pytest.raises(VadflowError, match="Add --notify"):
        NotificationOptions(on_event="true", digest="0:00")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3cret", "URL 2 does not start with a scheme"),
        ("", "URL 2 does not start with a scheme"),
        ("ntfi://s3cret", r"URL 2 \(ntfi://\) has an unknown scheme"),
        ("mqtt://user:s3cret@127.0.0.1", r"URL 2 \(mqtt://\) is invalid.*/TOPIC"),
        ("mqtt://127.0.0.1/s3cret?qos=s3cret", "is invalid"),
        ("json://127.0.0.1:s3cret/", "is invalid"),
        ("https://[s3cret", r"URL 2 \(https://\) is invalid"),
        ("mqtt://user:s3cret@s3cret@127.0.0.1/topic", "Percent-encode"),
        ("ntfy://localhost:8080", "is invalid.*/TOPIC"),
        ("ntfy://user:s3cret/s3cret@127.0.0.1/topic", "Percent-encode"),
        ("tgram://s3cret", r"URL 2 \(tgram://\) is invalid"),
        (f"{VALID_URL},{VALID_URL}", "contains several URLs"),
    ],
)
def test_invalid_url_is_named_by_position_and_scheme_only(url, expected):
    with pytest.raises(VadflowError, match=expected) as raised:
        NotificationOptions(notify=[VALID_URL, url])
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


def test_single_url_is_a_list_whose_repr_has_no_secret():
    options = NotificationOptions(notify=VALID_URL)
    assert (options.is_enabled, NotificationOptions().is_enabled) == (True, False)
    assert (len(options.targets), "s3cret" in repr(vars(options))) == (1, False)
