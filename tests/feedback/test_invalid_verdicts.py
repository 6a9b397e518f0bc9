"""Reading a verdicts.csv that has invalid rows."""

import pytest

from tests.feedback.verdict_support import remove_verdict
from vadflow import VadflowError
from vadflow.feedback.verdicts import (
    Verdict,
    add_verdict,
    read_valid_verdicts,
    read_verdicts,
)

HEADER = "video,start,end,verdict,label,note\n"
INVALID_ROWS = [
    ("b.mp4,1,2,flase,,", "verdict is 'flase'"),
    ("b.mp4,one,2,real,,", "start is 'one'"),
    ("b.mp4,3,2,real,,", "must come after"),
    ("b.mp4,1,,real,,", "end is empty"),
    ("b.mp4,1,2,real,van,red, then blue", "too many cells"),
    ('b.mp4,1,2,real,,"the van', "unclosed quote"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "verdicts.csv"


@pytest.mark.parametrize(("row", "message"), INVALID_ROWS)
def test_rows_around_an_invalid_row_are_read(path, row, message):
    path.write_text(f"{HEADER}a.mp4,1,2,real,,\n{row}\nc.mp4,3,4,false,,\n")
    verdicts, (error,) = read_valid_verdicts(path)
    assert verdicts == [Verdict("a.mp4", 1, 2, True), Verdict("c.mp4", 3, 4, False)]
    assert error.startswith(f"{path}, row 3")
    assert message in error
    with pytest.raises(VadflowError, match=message):
        read_verdicts(path)


@pytest.mark.parametrize(("row", "message"), INVALID_ROWS)
def test_editing_preserves_an_invalid_row(path, row, message):
    path.write_text(f"{HEADER}a.mp4,1,2,real,,\n{row}\nd.mp4,5,6,real,,\n")
    added = Verdict("c.mp4", 3, 4, False, "van", 'red, "or"\nblue', "ab", "search: a van")
    add_verdict(path, added)
    remove_verdict(path, "a.mp4", 1, 2)
    verdicts, (error,) = read_valid_verdicts(path)
    assert verdicts == [Verdict("d.mp4", 5, 6, True), added]
    assert path.read_text().splitlines()[1] == row
    assert error.startswith(f"{path}, row 2")
    assert message in error or "content is 'then blue'" in error


@pytest.mark.parametrize(
    ("data", "message"), [(b"video,strat,end,verdict\n", "header row"), (b"T\xfcr", "UTF-8")]
)
def test_unreadable_file_has_one_error(path, data, message):
    path.write_bytes(data)
    verdicts, (error,) = read_valid_verdicts(path)
    assert verdicts == []
    assert message in error


def test_os_error_is_returned_and_missing_file_is_valid(path):
    assert read_valid_verdicts(path) == ([], [])
    path.mkdir()
    assert read_valid_verdicts(path)[1] == [
        f"{path} cannot be read (Is a directory). Check its permissions."
    ]
