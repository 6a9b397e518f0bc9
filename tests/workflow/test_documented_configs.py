"""Every YAML block in README.md and docs/, run on synthetic datasets."""

import json
import re
import textwrap

import numpy as np
import pytest
import yaml

from tests.datasets import benchmark_layouts
from tests.support import REPOSITORY_ROOT, read_doc_code_blocks
from tests.workflow.runner import read_csv_rows
from vadflow.cameras.config import read_cameras_file
from vadflow.core.errors import VadflowError
from vadflow.notifications.apprise_target import _serialize_message
from vadflow.notifications.composer import compose_test_message
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.rule_validation import validate_rules
from vadflow.streams.live_cameras import list_live_cameras
from vadflow.workflow import inputs
from vadflow.workflow.config import merge_configs
from vadflow.workflow.plan import JobPlan
from vadflow.workflow.project import Project

CAMERAS_BLOCK = "docs/cameras.md", "The cameras file"
QUICKSTART_BLOCK = "docs/quickstart.md", "3. Write the cameras file"
LIVE_CAMERAS_BLOCK = "docs/live-cameras.md", "Camera URLs"
RULES_BLOCK = "docs/rules.md", "Rules and zones"
HOME_ASSISTANT_BLOCK = "docs/notifications.md", "Home Assistant over MQTT"
MONITORING_BLOCKS = [
    CAMERAS_BLOCK,
    QUICKSTART_BLOCK,
    LIVE_CAMERAS_BLOCK,
    RULES_BLOCK,
    HOME_ASSISTANT_BLOCK,
]
PRECOMPUTED_BLOCK = "docs/datasets.md", "Precomputed features"
# The targets of each workflow config, relative to results/, by page and heading.
TARGETS_BY_BLOCK = {
    ("docs/configuration.md", "Experiments"): ["ucf/rows/dino_knn.csv"],
    ("docs/configuration.md", "Sweeps"): [
        "ucf/tuning.csv",
        "ucf/rows/tuning.heads-4.grid-8_32.csv",
    ],
    ("docs/configuration.md", "Tables"): ["comparison.csv", "xd/comparison.csv"],
    ("docs/configuration.md", "Descriptions"): ["mine/rows/prompted.csv"],
    ("docs/configuration.md", "Training"): ["ucf/table1.csv"],
    ("docs/datasets.md", "Datasets"): ["mine/report.html"],
    ("docs/datasets.md", "Leaving videos out"): ["mine/index.parquet"],
    PRECOMPUTED_BLOCK: [
        "ucf_vadclip/table_baselines.csv",
        "ucf_i3d/table1.csv",
        "ucf_i3d/rows/recommended.csv",
        "ucf_i3d/report.html",
    ],
    ("docs/extending.md", "A method"): ["ucf/mine.csv", "ucf/report.html"],
    ("docs/extending.md", "A temporal module"): ["ucf/my_table.csv"],
    ("docs/methods.md", "With normal footage alone"): ["ped1/table_normal.csv"],
}
UCF_SPLITS = {
    "Train": ["Fighting001_x264", "Normal_Videos001_x264"],
    "Test": ["Fighting002_x264", "Normal_Videos_003_x264"],
}
UCF_VIDEOS = [*UCF_SPLITS["Train"], *UCF_SPLITS["Test"]]
HEADING_OR_FENCE = re.compile(
    r"^#+ (?P<heading>[^\n]+)"
    r"|^[ \t]*(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<body>.*?)^[ \t]*(?P=fence)",
    re.M | re.S,
)


def iter_yaml_blocks():
    """Yield ((page, heading), text) for each fenced YAML block."""
    for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]:
        heading = ""
        for match in HEADING_OR_FENCE.finditer(path.read_text()):
            if match["heading"]:
                heading = match["heading"]
            elif re.match(r"\s*ya?ml\b", match["language"], re.I):
                page = path.relative_to(REPOSITORY_ROOT).as_posix()
                yield (page, heading), textwrap.dedent(match["body"])


YAML_BLOCKS = dict(iter_yaml_blocks())


def write_ucf_annotations(root):
    root.mkdir(parents=True)
    for split, names in UCF_SPLITS.items():
        (root / f"Anomaly_{split}.txt").write_text("".join(f"{name}.mp4\n" for name in names))
    (root / "Temporal_Anomaly_Annotation.txt").write_text(
        "Fighting002_x264.mp4  Fighting  160  320  -1  -1\n"
        "Normal_Videos_003_x264.mp4  Normal  -1  -1  -1  -1\n"
    )


def write_precomputed_datasets(directory):
    """Write ucf_i3d (32 segments per video) and ucf_vadclip (10 crops), without videos."""
    i3d_root = directory / "data/ucf_i3d"
    vadclip_root = directory / "data/ucf_vadclip"
    for root in i3d_root, vadclip_root:
        write_ucf_annotations(root)
        (root / "features").mkdir()
    rng = np.random.default_rng(0)
    for name in UCF_VIDEOS:
        features = rng.random((32, 48), np.float32)
        features[8:16] += name.startswith("Fighting")
        np.save(i3d_root / f"features/{name}.npy", features)
        for crop in range(10):
            np.save(vadclip_root / f"features/{name}__{crop}.npy", features[:, :32])
    frame_counts = "".join(f"{name},640\n" for name in UCF_SPLITS["Test"])
    (i3d_root / "test_frame_counts.csv").write_text("video,frames\n" + frame_counts)


def write_video_datasets(directory):
    """Write ucf, xd, ped1 and mine. The video files are empty: a dry run decodes nothing."""
    ucf_root = directory / "data/ucf"
    write_ucf_annotations(ucf_root)
    benchmark_layouts.create_empty_files(ucf_root, [f"{name}.mp4" for name in UCF_VIDEOS])

    xd_root = directory / "data/xd"
    stems = "1-1004/train", "videos/test"
    benchmark_layouts.create_empty_files(
        xd_root, [f"{stem}_label_{code}.mp4" for stem in stems for code in ("A", "G-0-0")]
    )
    (xd_root / "annotations.txt").write_text("test_label_G-0-0.mp4 32 64")

    benchmark_layouts.write_ucsd_dataset(directory / "data")

    sheet_root = directory / "data/mine"
    rows = [
        (f"{label}/{split}.mp4", label, split)
        for label in ("normal", "spill")
        for split in ("train", "test")
    ]
    benchmark_layouts.create_empty_files(sheet_root, [row[0] for row in rows])
    rows = [("video", "label", "split"), *rows, ("normal/broken.mp4", "normal", "train")]
    (sheet_root / "videos.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def write_config_files(directory, block_keys):
    """Write each block verbatim to a file, and return the arguments that load those files."""
    paths = [directory / f"block{index}.yaml" for index in range(len(block_keys))]
    for path, key in zip(paths, block_keys, strict=True):
        path.write_text(YAML_BLOCKS[key])
    return ["--configfile", *map(str, paths)]


def load_cameras_block(directory, block_key):
    """Return the settings in a documented cameras file, after validating its rules."""
    path = directory / "cameras.yaml"
    path.write_text(YAML_BLOCKS[block_key])
    validate_rules(ScanOptions(cameras=path), directory)
    return read_cameras_file(path)


@pytest.fixture
def load_project(tmp_path, monkeypatch):
    """A function that loads the documented precomputed-features config with overrides."""
    write_precomputed_datasets(tmp_path)
    monkeypatch.chdir(tmp_path)
    defaults = yaml.safe_load((REPOSITORY_ROOT / "config.yaml").read_text())
    config = merge_configs(defaults, yaml.safe_load(YAML_BLOCKS[PRECOMPUTED_BLOCK]))
    return lambda **overrides: Project(merge_configs(config, overrides))


def plan_training_inputs(project, dataset, experiment):
    """Resolve the recipes and the encoder as the jobs before `train` do, and return the shards."""
    plan = JobPlan(project, {"dataset": dataset, "experiment": experiment})
    shards = inputs.request_training_shards(plan)
    for shard in shards:
        assert JobPlan(project, {"dataset": dataset, "recipe": shard.parent.name}).recipe
    for marker in inputs.list_training_weight_markers(plan):
        assert JobPlan(project, {"dataset": dataset, "weights": marker.stem}).encoder_recipe
    return shards


def test_every_yaml_block_has_a_test():
    block_keys = sorted(key for key, _ in iter_yaml_blocks())
    assert block_keys == sorted([*MONITORING_BLOCKS, *TARGETS_BY_BLOCK]), (
        "Each YAML block needs a heading to itself and an entry in TARGETS_BY_BLOCK or "
        "MONITORING_BLOCKS."
    )


def test_cameras_file_parses(tmp_path):
    cameras = load_cameras_block(tmp_path, CAMERAS_BLOCK)
    assert list(cameras) == ["gate", "yard"]
    assert cameras["gate"].matches_video_name("nvr_ch01_0800.mp4")
    assert cameras["yard"].fps == 12


@pytest.mark.parametrize(
    ("block_key", "expected_urls"),
    [
        (QUICKSTART_BLOCK, ["rtsp://viewer:a%40b@192.168.1.20:554/Streaming/Channels/102"]),
        (
            LIVE_CAMERAS_BLOCK,
            ["rtsp://viewer:a%40b@192.168.1.20:554/stream2", "rtsp://yard.example/stream2"],
        ),
    ],
)
def test_live_camera_urls_resolve(tmp_path, monkeypatch, block_key, expected_urls):
    monkeypatch.setenv("GATE_PASSWORD", "a@b")
    monkeypatch.setenv("YARD_URL", "rtsp://yard.example/stream2")
    cameras = list_live_cameras(load_cameras_block(tmp_path, block_key), tmp_path)
    assert [camera.url.get_secret_value() for camera in cameras] == expected_urls


def test_rules_parse(tmp_path):
    rules = load_cameras_block(tmp_path, RULES_BLOCK)["gate"].rules
    assert [rule.name for rule in rules] == ["night visitor", "loitering", "fall"]


def test_home_assistant_config_reads_only_fields_of_the_mqtt_payload():
    config = yaml.safe_load(YAML_BLOCKS[HOME_ASSISTANT_BLOCK])
    field_names = set(re.findall(r"payload_json\.(\w+)", json.dumps(config)))
    assert field_names
    assert field_names <= json.loads(_serialize_message(compose_test_message())).keys()


def test_workflow_configs_plan_their_targets(workflow, tmp_path):
    write_precomputed_datasets(tmp_path)
    write_video_datasets(tmp_path)
    plugins = {"my_package/detector.py": "A method", "my_temporal.py": "A temporal module"}
    for name, heading in plugins.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(read_doc_code_blocks("extending.md", heading)[0])
    targets = [f"results/{name}" for names in TARGETS_BY_BLOCK.values() for name in names]
    config_arguments = write_config_files(tmp_path, TARGETS_BY_BLOCK)
    output = workflow(tmp_path).run_snakemake("--dry-run", *targets, *config_arguments)
    planned_outputs = re.split(r",? ", " ".join(re.findall(r"^ +output: (.*)$", output, re.M)))
    assert set(targets) <= set(planned_outputs)


def test_i3d_config_builds_table1(workflow, tmp_path):
    write_precomputed_datasets(tmp_path)
    options = {"min_steps": 2, "grid": [16, 16]}  # The default grid shrinks to the 32 segments.
    runner = workflow(
        tmp_path, datasets={"ucf_i3d": {"shards": 1}}, training={"wsvad_clip": options}
    )
    runner.run_snakemake(
        "results/ucf_i3d/table1.csv", *write_config_files(tmp_path, [PRECOMPUTED_BLOCK])
    )
    rows = read_csv_rows(tmp_path / "results/ucf_i3d/table1.csv")
    (row,) = (row for row in rows if row["source"] == "measured")
    assert row["features"] == "I3D (32 segments)"
    assert 0 <= float(row["auc"]) <= 100


@pytest.mark.parametrize("dataset", ["ucf_i3d", "ucf_vadclip"])
def test_every_default_experiment_plans_or_raises_vadflow_error(load_project, dataset):
    project = load_project()
    errors = {}
    for experiment in project.config.experiments:
        try:
            plan_training_inputs(project, dataset, experiment)
        except VadflowError as error:
            errors[experiment] = str(error)
    assert not errors.keys() & {"wsvad_clip", "recommended", "mil", "knn"}
    assert f"On dataset {dataset}, context_b5 reads the videos" in errors["context_b5"]
    assert f"On dataset {dataset}, dinov2 encodes the videos" in errors["dinov2"]


@pytest.mark.parametrize(
    ("overrides", "experiment", "message"),
    [
        (
            {"experiments": {"segments": {"method": "mil", "features": {"stride": "even"}}}},
            "segments",
            "requires root",
        ),
        (
            {"training": {"context": {"dpc": False, "alpha": 1, "gamma": 1}}},
            "context_b2",
            "alpha and gamma must be 1",
        ),
        (
            {"experiments": {"local": {"features": {"model": "timm:./missing"}}}},
            "local",
            "missing",
        ),
    ],
)
def test_incompatible_experiment_raises_only_when_requested(
    load_project, tmp_path, overrides, experiment, message
):
    write_video_datasets(tmp_path)
    project = load_project(**overrides)
    for dataset in "ucf", "ucf_i3d":
        assert plan_training_inputs(project, dataset, "wsvad_clip")
    with pytest.raises(VadflowError, match=message):
        plan_training_inputs(project, "ucf", experiment)


def test_exception_in_unrequested_method_does_not_propagate(load_project, monkeypatch):
    def raise_error(*arguments):
        raise RuntimeError("recipes() failed")

    project = load_project()
    options_class = type(project["ucf_i3d"].get_experiment("recommended").options)
    monkeypatch.setattr(options_class, "recipes", raise_error)
    assert plan_training_inputs(project, "ucf_i3d", "wsvad_clip")
