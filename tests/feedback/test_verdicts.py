"""Reading and editing verdicts.csv."""

import csv
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.feedback.verdict_support import remove_verdict
from vadflow.core.errors import VadflowError
from vadflow.feedback.verdicts import Verdict, add_verdict, read_verdicts

HEADER = "video,start,end,verdict,label,note,content\n"
CAT_VERDICT = Verdict("gate/a.mp4", 1.5, 4, False, "cat", "", "12e345")
HAND_WRITTEN_CSV = (
    '\ufeffOur "yard\r\n\r\n'
    "Verdict; Who ;End;Start;Video\r\n"
    'FALSE;"Ann ""A""\r\nand Bo";1:02,5;  0,5 ;Gate\\B\r\n'
    ";;;;\r\n"
    "Verdict;Who;End;Start;Video\r\n"
    'Real;5" nail;9;7;"c.mp4"'
)
WRITER_SCRIPT = """
import sys
from pathlib import Path
from vadflow.feedback.verdicts import Verdict, add_verdict
for number in range(int(sys.argv[3])):
    add_verdict(Path(sys.argv[1]), Verdict(sys.argv[2], number, number + 1, True, note="x" * 500))
    print(number, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "verdicts.csv"


@pytest.mark.parametrize("text", [None, "", "\ufeff\r\n", ";;;\n", HEADER])
def test_empty_file_has_no_verdicts_and_accepts_one(path, text):
    if text is not None:
        path.write_text(text)
    remove_verdict(path, "a.mp4", 0, 1)
    assert read_verdicts(path) == []
    assert path.exists() == (text is not None)
    add_verdict(path, CAT_VERDICT)
    assert path.read_text() == HEADER + "gate/a.mp4,1.5,4,false,cat,,v1:12e345\n"
    assert read_verdicts(path) == [CAT_VERDICT]


def test_hand_written_file_is_read_and_extended_in_its_dialect(path):
    path.write_bytes(HAND_WRITTEN_CSV.encode())
    path.chmod(0o660)
    existing_verdicts = [Verdict("Gate\\B", 0.5, 62.5, False), Verdict("c.mp4", 7, 9, True)]
    assert read_verdicts(path) == existing_verdicts
    unlabeled_verdict = Verdict("d.mp4", 1.234, 2.5, True)
    add_verdict(path, unlabeled_verdict)
    text = HAND_WRITTEN_CSV + "\r\nreal;;2,5;1,2340;d.mp4\r\n"
    assert path.read_bytes().decode() == text
    add_verdict(path, CAT_VERDICT)
    text = text.replace("Video", "Video;content;label")
    assert path.read_bytes().decode() == text + "false;;4;1,5;gate/a.mp4;v1:12e345;cat\r\n"
    assert read_verdicts(path) == [*existing_verdicts, unlabeled_verdict, CAT_VERDICT]
    assert path.stat().st_mode & 0o777 == 0o660


def test_update_and_removal_change_only_the_matching_row(path):
    path.write_bytes(HAND_WRITTEN_CSV.encode())
    add_verdict(path, Verdict("gate/b.mp4", 0.5, 62.5, True))
    text = HAND_WRITTEN_CSV.replace("FALSE", "real")
    assert path.read_bytes().decode() == text
    remove_verdict(path, "c.mp4", 7, 9)
    assert path.read_bytes().decode() == text.removesuffix('Real;5" nail;9;7;"c.mp4"')


def test_empty_note_clears_a_hand_written_note(path):
    path.write_text(HEADER + "gate/a.mp4,1.5,4,real,,mine\n")
    add_verdict(path, CAT_VERDICT)
    assert read_verdicts(path) == [replace(CAT_VERDICT, hash_prefix="")]


def read_hash_prefixes_and_values(path):
    return [(verdict.hash_prefix, verdict.is_true_positive) for verdict in read_verdicts(path)]


def test_last_row_per_interval_and_hash_prefix_takes_precedence(path):
    path.write_text(HEADER + "a,0,1,real,,,v1:aa\na,0,1,real,,,v1:bb\na,0.0,0:01,false,,,v1:aa\n")
    assert read_hash_prefixes_and_values(path) == [("bb", True), ("aa", False)]
    add_verdict(path, Verdict("a", 0, 1, False, hash_prefix="cc"))
    remove_verdict(path, "a", 0, 1, "aa")
    assert read_hash_prefixes_and_values(path) == [("bb", True), ("cc", False)]
    remove_verdict(path, "a", 0, 1, "bb")
    remove_verdict(path, "a", 0, 1, "cc")
    assert path.read_text() == HEADER


@given(
    st.text("ab é,;|\t\"'\n\u2028", max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "="]),
)
def test_note_round_trips_and_is_never_a_formula(tmp_path_factory, note, separator, prefix):
    path = tmp_path_factory.mktemp("notes") / "verdicts.csv"
    path.write_text(HEADER.replace(",", separator))
    note = prefix + note.strip()
    first, second = replace(CAT_VERDICT, note=note), replace(CAT_VERDICT, video="-b.mp4", note=note)
    for verdict in first, second, replace(second, is_true_positive=True):
        add_verdict(path, verdict)
    assert read_verdicts(path) == [first, replace(second, is_true_positive=True)]
    with path.open(newline="") as file:
        last_row = list(csv.DictReader(file, delimiter=separator))[-1]
    assert last_row["video"] == "'-b.mp4"
    assert last_row["note"] in (note, f"'{note}")
    assert not last_row["note"].startswith("=")


@pytest.mark.parametrize("spelling", ["Real.", "\uff52\uff45\uff41\uff4c", " WAHR "])
def test_verdict_spelling_ignores_case_width_and_a_period(path, spelling):
    path.write_text(f"{HEADER}a,0,1,{spelling}\n")
    assert read_verdicts(path) == [Verdict("a", 0, 1, True)]


def test_newer_file_raises_and_is_unchanged(path):
    text = HEADER + "a,0,1,unsure,,,v2:ab"
    path.write_text(text)
    for operation in read_verdicts, lambda path: add_verdict(path, CAT_VERDICT):
        with pytest.raises(VadflowError, match="format version 2"):
            operation(path)
    assert path.read_text() == text


@pytest.mark.parametrize("change", [{"end": 1}, {"end": float("nan")}, {"note": "x" * 200_000}])
def test_add_verdict_raises_for_a_row_that_could_not_be_read_back(path, change):
    path.write_text(HEADER)
    with pytest.raises(VadflowError, match=r"verdicts\.csv"):
        add_verdict(path, replace(CAT_VERDICT, **change))
    assert path.read_text() == HEADER
    assert os.listdir(path.parent) == [path.name]


def start_writer(path, name, count):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, path, name, str(count)],
        env=os.environ | {"VADFLOW_CACHE": str(path.parent / name)},
        stdout=subprocess.PIPE,
    )


def test_concurrent_writers_lose_no_verdict_even_if_one_is_killed(path):
    link_path = path.with_name("link.csv")
    link_path.symlink_to(path)
    thread_verdicts = [replace(CAT_VERDICT, end=5 + number) for number in range(20)]
    with (
        start_writer(path, "killed", 10**6) as killed_writer,
        start_writer(link_path, "linked", 20) as link_writer,
    ):
        try:
            killed_writer.stdout.readline()
            link_writer.stdout.readline()
            with ThreadPoolExecutor(4) as pool:
                results = pool.map(lambda verdict: add_verdict(path, verdict), thread_verdicts)
                time.sleep(0.1)
                killed_writer.kill()
                list(results)
        finally:
            killed_writer.kill()
        acknowledged_count = 1 + len(killed_writer.stdout.readlines())
        link_writer.stdout.read()
    videos = [verdict.video for verdict in read_verdicts(path)]
    assert videos.count("linked") == videos.count(CAT_VERDICT.video) == 20
    assert videos.count("killed") in (acknowledged_count, acknowledged_count + 1)
