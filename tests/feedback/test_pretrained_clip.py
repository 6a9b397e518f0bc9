"""False verdicts on scans that use the pretrained CLIP."""

import shutil

import numpy as np

import vadflow
from tests.support import run_ffmpeg, write_video
from vadflow.review.service import ReviewService


def test_false_verdict_answers_the_same_query_whether_scan_or_review_reads_it_first(tmp_path):
    colors = np.repeat([(128, 128, 128), (255, 0, 0), (128, 128, 128)], [8, 4, 8], axis=0)
    frames = (np.full((32, 32, 3), color, np.uint8) for color in colors)
    path = write_video(tmp_path / "a.mp4", frames, 2)
    queries = ["the colour red", "a red rectangle"]

    def describe_events(events):
        return sorted((event.label, event.start, event.end) for event in events)

    for first_reader in "scan", "review":
        directory = tmp_path / first_reader
        events = vadflow.scan(path, directory, find=queries).events
        assert describe_events(events) == [("a red rectangle", 4, 6), ("the colour red", 4, 6)]
        (directory / "verdicts.csv").write_text("video,start,end,verdict\na.mp4,4,6,false\n")
        expected = [("a red rectangle", 4, 6)]
        if first_reader == "review":
            review = ReviewService(directory).get_review()
            assert describe_events(review.ranking.events) == expected
        assert describe_events(vadflow.scan(path, directory, find=queries).events) == expected
        assert describe_events(ReviewService(directory).get_review().ranking.events) == expected


def test_dismissed_cart_on_ped1_suppresses_its_copy_but_not_a_cyclist(shared, tmp_path):
    dataset_directory = shared / "data/ped1/videos"
    video_directory, output_directory = tmp_path / "in", tmp_path / "out"
    video_directory.mkdir()
    for name in "Test019.mp4", "Test033.mp4":
        shutil.copy(dataset_directory / name, video_directory)
    normal_paths = sorted(dataset_directory.glob("Train01[01].mp4"))
    events = vadflow.scan(video_directory, output_directory, normal=normal_paths).events
    # The cart may raise one event far from the camera, and another near it.
    cart_events = [event for event in events if event.video == "Test019.mp4"]
    assert cart_events
    for event in cart_events:
        ReviewService(output_directory).verdicts.add_verdict(
            event.video, event.start, event.end, False
        )

    cart_path, copy_path = video_directory / "Test019.mp4", video_directory / "copy.mp4"
    run_ffmpeg("-i", cart_path, "-vf", "eq=brightness=0.04", copy_path)
    later_events = vadflow.scan(video_directory, output_directory, normal=normal_paths).events
    assert {event.video for event in later_events} == {"Test033.mp4"}
    assert later_events[0].id == next(event.id for event in events if event not in cart_events)
