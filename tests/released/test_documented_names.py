"""Every option, Python name and config key in 0.3.0's documentation keeps its spelling."""

import dataclasses
import inspect
import pkgutil
from annotationlib import Format

import pytest
import typer
import yaml

import vadflow
from tests.released.fixtures import RELEASE_0_3_0
from vadflow.cameras.config import CameraSettings
from vadflow.cli.commands import app
from vadflow.concepts.table import ConceptSettings
from vadflow.core.events import Event
from vadflow.extraction.recipe import Recipe
from vadflow.files import bundled
from vadflow.methods.interface import Example, Footage, Training
from vadflow.methods.registry import get_method
from vadflow.pipeline.scan import ScanResult
from vadflow.pipeline.watch_result import WatchResult
from vadflow.workflow.config import load_config

SCAN_OPTIONS = (
    "--out --find --like --model --normal --cameras --false-alarms-per-hour --scene --preset "
    "--fps --device --trust"
)
COMMAND_OPTIONS = {
    "": "--version",
    "init": "--videos --normal --camera-level --verdicts",
    "scan": SCAN_OPTIONS,
    "watch": f"{SCAN_OPTIONS} --once --on-event",
    "review": "--port --no-browser",
    "export": "--to --event",
    "cache": "--prune",
    "evaluate": "--scores --annotations --json --frame-counts --trimmed --threshold --one-class "
    "--intervals",
}

SCAN_KEYWORDS = "find like model normal cameras false_alarms_per_hour scene preset fps device trust"
# The parameters of each function under `vadflow`: those that go by position, then the keywords.
FUNCTION_PARAMETERS = {
    "features": ("source", "method"),
    "fit": (
        "data method",
        "seed false_alarms_per_hour descriptions scenes concepts device checkpoint",
    ),
    "evaluate": ("scores annotations", "model frame_counts trimmed threshold one_class intervals"),
    "scan": ("videos out", SCAN_KEYWORDS),
    "watch": ("folder out", f"once on_event {SCAN_KEYWORDS}"),
    "export": ("folder to events", ""),
    "Model.load": ("path trust", ""),
    "Model.save": ("self path", ""),
    "Model.score": ("self videos", ""),
    "Track": ("timeline score", "classes details boxes"),
    "Fitted": ("arrays", "left_out"),
    "MethodOptions.recipes": ("self features classes", ""),
    "MethodOptions.threshold_from": ("self training", ""),
    "files:bundled": ("name", ""),
}
CLASS_ATTRIBUTES = {
    vadflow.FeatureSet: "train test unreadable items",
    vadflow.Model: "card history",
    vadflow.MethodOptions: "learns_from needs recipes downloads files threshold_from",
    Footage: "features timeline outputs",
    Training: "examples",
    Example: "footage",
    Recipe: "beside",
    Event: "video label start end score id camera time peak box why partial",
    ScanResult: "events closest scores cameras unreadable passed_over account report",
    WatchResult: "videos events unfinished unreadable waiting report",
}

TOP_LEVEL_KEYS = (
    "results device datasets exclude experiments tables seeds features training descriptions "
    "concepts scenes false_alarms_per_hour report"
)
DATASET_KEYS = "format root exclude trimmed frame_counts train_list test_list shards"
TABLE_KEYS = "title experiments columns reference by_scene datasets"
SETTINGS_KEYS = {
    Recipe: "model pretrained stride seconds view precision preset skip_quiet scale root name clip "
    "test_crop",
    ConceptSettings: "source relations threshold top listed",
    CameraSettings: "files ignore fps",
}
METHOD_KEYS = {
    "wsvad_clip": "temporal grid heads alpha gumbel_temperature prompt fusion_weight "
    "context_length avgtp temperature contrast_weight coarse_score learning_rate weight_decay "
    "max_gradient_norm decay_at batch_size epochs min_steps precision",
    "context": "backbones dpc projection gate alpha gamma temperature alarming residual_blocks "
    "dropout learning_rate weight_decay batch_size window_seconds error_share max_windows "
    "samplings dpc_learning_rate epochs min_steps",
    "recommended": "places motion looks change alarming subject everyday window_seconds "
    "smooth_seconds edge search text_weight whether_weight when_weight contrast rounds cropped",
    "knn": "neighbours",
    "mil": "",
    "prompted": "",
    "elapsed": "",
}


def list_key_paths(config, prefix=()):
    """Return the path of every key in nested dictionaries."""
    paths = set()
    for key, value in config.items():
        paths.add((*prefix, key))
        if isinstance(value, dict):
            paths |= list_key_paths(value, (*prefix, key))
    return paths


def find_missing_keys(settings_class, keys):
    accepted = {field.alias or name for name, field in settings_class.model_fields.items()}
    return set(keys.split()) - accepted


def read_0_3_0_config():
    return yaml.safe_load((RELEASE_0_3_0 / "config.yaml").read_text())


@pytest.mark.parametrize(("name", "options"), COMMAND_OPTIONS.items(), ids=list(COMMAND_OPTIONS))
def test_command_has_its_documented_options(name, options):
    group = typer.main.get_command(app)
    command = group.commands[name] if name else group
    actual = {option for parameter in command.params for option in parameter.opts}
    assert set(options.split()) - actual == set()


@pytest.mark.parametrize("name", FUNCTION_PARAMETERS)
def test_function_has_its_documented_parameters(name):
    positional, keywords = (names.split() for names in FUNCTION_PARAMETERS[name])
    function = pkgutil.resolve_name(f"vadflow.{name}" if ":" in name else f"vadflow:{name}")
    actual = list(inspect.signature(function, annotation_format=Format.STRING).parameters)
    assert actual[: len(positional)] == positional
    assert set(keywords) - set(actual) == set()


@pytest.mark.parametrize("cls", CLASS_ATTRIBUTES, ids=lambda cls: cls.__name__)
def test_class_has_its_documented_attributes(cls):
    actual = set(dir(cls))
    if dataclasses.is_dataclass(cls):
        actual |= {field.name for field in dataclasses.fields(cls)}
    assert set(CLASS_ATTRIBUTES[cls].split()) - actual == set()


def test_package_exports_its_documented_names():
    names = "FeatureSet Fitted MethodOptions Model Track VadflowError evaluate export features fit"
    for name in [*names.split(), "scan", "watch"]:
        assert name in vadflow.__all__
        assert callable(getattr(vadflow, name))


@pytest.mark.parametrize("cls", SETTINGS_KEYS, ids=lambda cls: cls.__name__)
def test_settings_have_their_documented_keys(cls):
    assert find_missing_keys(cls, SETTINGS_KEYS[cls]) == set()


@pytest.mark.parametrize("method", METHOD_KEYS)
def test_method_has_its_documented_settings(method):
    assert find_missing_keys(get_method(method).Options, METHOD_KEYS[method]) == set()


def test_0_3_0_config_loads_and_has_its_documented_keys():
    config = load_config(read_0_3_0_config())
    assert find_missing_keys(type(config), TOP_LEVEL_KEYS) == set()
    assert find_missing_keys(type(config.datasets["ucf"]), DATASET_KEYS) == set()
    assert find_missing_keys(type(config.tables["table1"]), TABLE_KEYS) == set()


def test_default_config_has_every_key_of_the_0_3_0_config():
    """Users' configs and Snakemake targets name its datasets, experiments and tables."""
    expected = list_key_paths(read_0_3_0_config())
    assert ("experiments", "recommended_no_whether", "whether_weight") in expected
    assert expected - list_key_paths(yaml.safe_load(bundled("config.yaml").read_text())) == set()
