"""Helpers for tests that edit verdicts.csv."""

from vadflow.feedback.verdict_changes import remove_rows
from vadflow.feedback.verdicts import Verdict, edit_verdicts


def remove_verdict(path, video, start, end, hash_prefix=""):
    """Delete the unscoped rows with this key, as the app does."""
    with edit_verdicts(path) as (editor, rows):
        remove_rows(editor, rows, Verdict(video, start, end, True, hash_prefix=hash_prefix).key)
