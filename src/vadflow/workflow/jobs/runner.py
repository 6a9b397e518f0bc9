"""Dispatching a Snakemake job to its rule's function."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from vadflow.core.errors import UnusableVideosError, VadflowError, exit_on_user_error
from vadflow.runtime.devices import get_cpu_count
from vadflow.runtime.progress import configure_logging
from vadflow.storage.cache import hold_cache_lease
from vadflow.storage.files import lock_path, write_text_atomically
from vadflow.workflow.jobs.job import Job
from vadflow.workflow.plan import JOBS_PACKAGE, JobPlan
from vadflow.workflow.project import Project
lazy from vadflow.workflow.jobs.exclusions import format_exclusion_error

# Each value is `module:function` in this package. A job imports only its module.
FUNCTIONS_BY_RULE = {
    "decode": "index:index_shard",
    "index": "index:merge_shard_indexes",
    "recipe": "recipe:write_recipe",
    "extract": "extract:extract_shard",
    "download_encoder": "download:download_encoder",
    "download_detector": "download:download_detector",
    "download_weights": "download:download_backbones",
    "download_concepts": "download:download_conceptnet",
    "concepts": "concepts:write_concept_table",
    "train": "train:train_experiment",
    "threshold": "threshold:set_false_alarm_rate",
    "score": "score:score_test_videos",
    "evaluate": "evaluate:evaluate_experiment",
    "table": "table:write_table",
    "spanning_table": "table:write_table",
    "cost": "cost:write_cost_table",
    "chart": "figures:plot_table_chart",
    "figures": "figures:plot_experiment_figures",
    "report": "report:write_dataset_report",
}


def run_job(
    *,
    rule: str,
    raw_config: Mapping[str, Any],
    wildcards: Mapping[str, str],
    inputs: Mapping[str, str | list[str]],
    outputs: Mapping[str, str],
    thread_count: int,
    log_path: str,
) -> None:
    """Run the function of `rule`. A user error exits with a message and no traceback."""
    configure_logging(Path(log_path))
    with exit_on_user_error(), hold_cache_lease():
        project = Project(raw_config)
        job = Job(
            plan=JobPlan(project, wildcards),
            inputs={name: _to_path_list(paths) for name, paths in inputs.items()},
            outputs={name: Path(path) for name, path in outputs.items()},
            thread_count=get_cpu_count(thread_count),
        )
        # An orphaned job of a killed run may still be writing. Wait for it, so that this job's
        # output replaces its output.
        first_output = next(iter(job.outputs.values()))
        with lock_path(first_output):
            job_function = resolve_name(f"{JOBS_PACKAGE}.{FUNCTIONS_BY_RULE[rule]}")
            try:
                job_function(job)
            except UnusableVideosError as error:
                message = format_exclusion_error(
                    project.config, wildcards["dataset"], error.reasons
                )
                raise VadflowError(message) from None
            # Snakemake's touch() would also mark a killed job of which the scheduler has no record.
            if "done" in job.outputs:
                write_text_atomically(job.outputs["done"], "")


def _to_path_list(paths: str | list[str]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str) else [Path(path) for path in paths]
