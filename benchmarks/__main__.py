"""Time vadflow side by side with reference implementations of the same work.

Usage: python -m benchmarks [NAME...] [--random-weights] [--float32] [--videos PATH...]

Inputs are synthetic, except for --videos. Results are printed as Markdown table rows.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import torch
lazy import open_clip

from benchmarks.common import Workspace
from tests.support import write_random_clip_model
from vadflow.extraction.recipe import Recipe
from vadflow.runtime import compute
from vadflow.runtime.devices import get_cpu_count
from vadflow.storage.files import get_cache_path

# Each of these modules lists its benchmark functions in `BENCHMARKS`.
MODULE_NAMES = [
    "extraction",
    "training",
    "context",
    "workflow",
    "scanning",
    "cameras",
    "reviewing",
    "soak",
    "gpu",
]


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=MODULE_NAMES,
        help=f"modules ({', '.join(MODULE_NAMES)}) or functions, such as training.measure_scoring",
    )
    parser.add_argument(
        "--random-weights", action="store_true", help="use random CLIP weights, without a download"
    )
    parser.add_argument(
        "--float32",
        action="store_true",
        help="compute as a CPU without bfloat16 does; subprocesses are not affected",
    )
    parser.add_argument(
        "--videos",
        nargs="*",
        type=Path,
        default=[],
        help="directories of videos for extraction, or one video file for cameras",
    )
    return parser


def resolve_benchmarks(name: str) -> list[Callable[[Workspace], None]]:
    """Return the benchmark functions that `name` selects. It is `module` or `module.function`."""
    module_name, _, function_name = name.partition(".")
    if module_name not in MODULE_NAMES:
        raise SystemExit(f"Unknown module {module_name!r}. Choose from {', '.join(MODULE_NAMES)}.")
    benchmarks = import_module(f"benchmarks.{module_name}").BENCHMARKS
    functions = {function.__name__: function for function in benchmarks}
    if not function_name:
        return benchmarks
    if function_name not in functions:
        raise SystemExit(f"Unknown benchmark {name!r}. Choose from {', '.join(functions)}.")
    return [functions[function_name]]


def disable_cpu_bfloat16() -> None:
    has_cpu_feature = compute.has_cpu_feature
    compute.has_cpu_feature = lambda name: name != "avx512_bf16" and has_cpu_feature(name)


def isolate_cache(cache_directory: Path) -> None:
    """Switch to an empty cache that shares only the downloaded weights with the current one."""
    weights_directory = get_cache_path("weights")
    weights_directory.mkdir(parents=True, exist_ok=True)
    cache_directory.mkdir()
    os.environ["VADFLOW_CACHE"] = str(cache_directory)
    get_cache_path("weights").symlink_to(weights_directory)


def main() -> None:
    arguments = create_parser().parse_args()
    if arguments.float32:
        disable_cpu_bfloat16()
    benchmarks = [function for name in arguments.names for function in resolve_benchmarks(name)]
    torch.set_num_threads(get_cpu_count())
    with tempfile.TemporaryDirectory() as directory:
        isolate_cache(Path(directory, "cache"))
        recipe = Recipe()
        if arguments.random_weights:
            model_config = open_clip.get_model_config(recipe.model)
            recipe = Recipe(model=write_random_clip_model(Path(directory, "clip"), model_config))
        dtype = compute.select_matmul_dtype(compute.CPU)
        print(f"{get_cpu_count()} cores; CPU matrix products in {dtype}\n")
        print("| Work | Reference | vadflow | Ratio |\n|---|---|---|---|")
        workspace = Workspace(Path(directory), recipe, arguments.videos)
        for run_benchmark in benchmarks:
            run_benchmark(workspace)


if __name__ == "__main__":
    main()
