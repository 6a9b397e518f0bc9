"""Verdicts on objects, with synthetic detections and embeddings."""

from dataclasses import replace

import numpy as np
import pytest

from tests.methods.test_object_search import CYCLIST, WALKER, make_footage
from vadflow.feedback.descriptor_matching import match_descriptors
from vadflow.feedback.object_features import describe_event_objects, iterate_object_features
from vadflow.feedback.reranker import FeedbackReranker
from vadflow.feedback.verdict_index import FeedbackExample
from vadflow.feedback.verdicts import Verdict
from vadflow.store import serialization
from vadflow.store.records import BackgroundSample, EventDescriptor, VerdictDescriptor

EMPTY_DESCRIPTOR = EventDescriptor("gate", "clip", np.ones(3), {}, (0, 0, 1, 1))
WALKWAY_BOX = 0, 0.4, 1, 0.6


def describe_object(label, embedding, box=WALKWAY_BOX):
    footage = make_footage((10, 5, label, 0.9, 0.1, embedding))
    objects = describe_event_objects(footage, 20, 30, 24, np.tile(box, (10, 1)))
    return replace(
        EMPTY_DESCRIPTOR, object_features=objects.in_box, peak_object_features=objects.at_peak
    )


def create_reranker(confirmed_descriptor, is_search=False):
    examples = [
        FeedbackExample(
            Verdict(name, 10, 15, True), [name], VerdictDescriptor("", 1, confirmed_descriptor), []
        )
        for name in "abcd"
    ]
    (walker,) = describe_object("person", WALKER).object_features
    background = [BackgroundSample(0, str(index), 0, -1, np.ones(3), walker) for index in range(20)]
    return FeedbackReranker(examples, background, "clip", is_search)


def test_event_is_described_by_the_object_in_its_box_only():
    (features,) = describe_object("bicycle", CYCLIST).object_features
    assert features[:3] == pytest.approx(CYCLIST)
    elsewhere = describe_object("bicycle", CYCLIST, box=(0, 0, 1, 0.2))
    assert not len(elsewhere.object_features)
    assert len(elsewhere.peak_object_features) == 1


def test_confirmed_objects_raise_similar_ones_without_crossing_the_threshold():
    reranker = create_reranker(describe_object("person", CYCLIST))
    footage = make_footage(
        (10, 5, "person", 0.9, 0.1, WALKER), (30, 5, "person", 0.9, 0.1, CYCLIST)
    )
    offsets = reranker.predict_object_offsets(iterate_object_features(footage), np.full(120, -1.0))
    assert reranker.model is None
    assert offsets[:59].max() < 0.05
    assert 0.4 < offsets[60:70].min() <= offsets.max() < 1


@pytest.mark.parametrize("is_search", [False, True])
def test_slightly_similar_frames_are_reordered_only_in_a_search(is_search):
    confirmed = replace(describe_object("car", CYCLIST), embedding=np.array([1, 1, 2.0]))
    frames = np.array([[1, 1, 1.4], [1, 1, 2]])
    model = create_reranker(confirmed, is_search).model
    slightly_similar, similar = model.predict_logit_offsets(frames, np.full(2, -1.0))
    assert (slightly_similar > 0) == is_search
    assert similar > 1


def test_descriptors_without_objects_fit_no_object_model():
    assert create_reranker(EMPTY_DESCRIPTOR).object_model is None


def test_verdict_does_not_match_an_object_of_another_category():
    person, dog, cat = (describe_object(label, WALKER) for label in ("person", "dog", "cat"))
    matches = match_descriptors([person, cat, EMPTY_DESCRIPTOR], [dog])
    assert matches[:, 0].tolist() == [False, True, True]


def test_object_features_are_stored_with_the_descriptor():
    descriptor = describe_object("bicycle", CYCLIST)
    restored = serialization.deserialize_descriptor(*serialization.serialize_descriptor(descriptor))
    assert not restored.background_residuals
    assert restored.object_features == pytest.approx(descriptor.object_features, abs=1e-3)
    assert restored.peak_object_features.shape == descriptor.peak_object_features.shape
