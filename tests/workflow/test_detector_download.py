"""The detector in the workflow: its download job, and what changing it makes stale."""

import pytest
import yaml

from tests.support import REPOSITORY_ROOT, generate_scene_frames, write_video
from tests.tiny_detectors import write_tiny_detector
from tests.workflow.runner import make_sheet_config
from vadflow.extraction.recipe import Recipe
from vadflow.storage.files import hash_values
from vadflow.workflow import inputs
from vadflow.workflow.config import merge_configs
from vadflow.workflow.plan import JobPlan
from vadflow.workflow.project import Project

DATASETS = {"mine": make_sheet_config()}


@pytest.fixture(autouse=True)
def _write_normal_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "data/a.mp4", generate_scene_frames(0, 32))
    (tmp_path / "data/videos.csv").write_text("video,label,split\na.mp4,normal,train\n")


def create_plan(experiment, **features):
    defaults = yaml.safe_load((REPOSITORY_ROOT / "config.yaml").read_text())
    project = Project(merge_configs(defaults, {"datasets": DATASETS, "features": features}))
    return JobPlan(project, {"dataset": "mine", "experiment": experiment})


def list_outputs_that_wait_for_a_detector(plan):
    output_names = []
    for name, recipe in plan.dataset.get_experiment_recipes(plan.experiment).items():
        extraction_plan = JobPlan(plan.project, {"dataset": "mine", "recipe": recipe.id})
        markers = inputs.list_extraction_weight_markers(extraction_plan)
        output_names += [name for marker in markers if marker.parent.name == "detectors"]
    return output_names


def test_only_object_outputs_wait_for_the_detector():
    assert list_outputs_that_wait_for_a_detector(create_plan("recommended")) == [
        "detections",
        "crops",
    ]
    assert list_outputs_that_wait_for_a_detector(create_plan("recommended", detector=None)) == []
    assert list_outputs_that_wait_for_a_detector(create_plan("knn")) == []


@pytest.mark.parametrize(("experiment", "is_stale"), [("recommended", True), ("knn", False)])
def test_other_detector_invalidates_only_training_that_uses_it(experiment, is_stale):
    plans = create_plan(experiment), create_plan(experiment, detector="owner/other")
    assert (plans[0].compute_train_digest() != plans[1].compute_train_digest()) == is_stale


def test_recipe_digest_has_only_the_keys_of_release_0_3_0():
    keys = "model pretrained activation pin view precision preset skip_quiet scale output stride"
    keys += " seconds root name clip test_crop"
    expected_digest = hash_values({key: getattr(Recipe(), key) for key in keys.split()})
    assert create_plan("knn", detector="owner/other").compute_recipe_digest() == expected_digest


def test_download_job_precedes_extraction_with_a_local_detector(workflow, recipe, tmp_path):
    write_tiny_detector(tmp_path / "tiny")
    features = {"model": recipe.model, "detector": "./tiny"}
    plan = create_plan("recommended", **features)
    detections_recipe = plan.dataset.get_experiment_recipes(plan.experiment)["detections"]
    (shard,) = plan.listing.get_shard_names("train")
    target = plan.dataset.get_shard_features_path(detections_recipe, shard)
    output = workflow(tmp_path, datasets=DATASETS, features=features).run_snakemake(target)
    assert output.index("rule download_detector:") < output.index("rule extract:")
    assert plan.dataset.get_detector_marker_path(detections_recipe).exists()
    assert target.exists()
