"""The fixtures that tests of several packages share."""

import compileall
import os
import sys

import hypothesis
import pytest

from tests import support
from tests.review.recording_support import recording_root  # noqa: F401
from tests.synthetic_objects import SpriteDetector
from tests.workflow.fork_server import start_fork_server
from tests.workflow.runner import WorkflowRunner
from vadflow.core.errors import logger
from vadflow.encoders.objects import detector, detector_files
from vadflow.encoders.open_clip_models import fetch_weights
from vadflow.encoders.settings import DEFAULT_DETECTOR
from vadflow.extraction.recipe import Recipe

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("quick")

SLOW_TEST_DIRECTORIES = {"cli", "feedback", "pipeline", "workflow"}


def pytest_collection_modifyitems(items):
    """Run the slowest files first, so that parallel workers finish at about the same time."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_TEST_DIRECTORIES)


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    os.environ["VADFLOW_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _compile_bytecode():
    """Compile vadflow once. With PYTHONDONTWRITEBYTECODE, every subprocess would do it again."""
    compileall.compile_dir(support.REPOSITORY_ROOT / "src/vadflow", quiet=2)


@pytest.fixture(scope="session", autouse=True)
def _replace_detector():
    """Replace every detector with one that recognizes sprites, and never download the default."""
    fetch_detector = detector_files.fetch_detector

    def fetch_other_detector(name):
        return None if name == DEFAULT_DETECTOR else fetch_detector(name)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(detector, "load_detector", lambda *_: SpriteDetector())
        monkeypatch.setattr(detector_files, "fetch_detector", fetch_other_detector)
        yield


@pytest.fixture(autouse=True)
def _remove_log_handlers():
    yield
    logger.handlers.clear()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The path of a cache that only this test uses. It does not exist yet."""
    monkeypatch.setenv("VADFLOW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    """The directory of reference data. The test is skipped if it is absent."""
    if not (support.SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the reference data in ../shared is missing")
    return support.SHARED_DIRECTORY


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    """The recipe of a tiny CLIP with random weights, which are already in the cache."""
    model_directory = tmp_path_factory.mktemp("clip") / "tiny"
    model_name = support.write_random_clip_model(model_directory, support.TINY_CLIP_CONFIG)
    tiny_recipe = Recipe(model=model_name)
    fetch_weights(tiny_recipe)
    return tiny_recipe


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """The `backbones` option of the context method, with tiny random checkpoints."""
    return support.write_paper_backbones(tmp_path_factory.mktemp("backbones"), small=True)


@pytest.fixture(scope="session")
def fork_server_socket():
    """The fork server's socket path, or None on macOS, whose frameworks are not fork-safe."""
    if sys.platform != "linux":
        yield None
        return
    with start_fork_server() as socket_path:
        yield socket_path


@pytest.fixture(scope="session")
def workflow(recipe, fork_server_socket):
    """A function that returns a `WorkflowRunner` for a directory and config overrides."""

    def create_runner(directory, *, use_fork_server=True, **config):
        socket_path = fork_server_socket if use_fork_server else None
        return WorkflowRunner(directory, recipe, socket_path, **config)

    return create_runner
