"""Running the real workflow in a test directory, with tiny models and short training."""

import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support import REPOSITORY_ROOT
from tests.workflow.fork_server import run_forked
from vadflow.workflow.config import merge_configs

SCRIPTS_DIRECTORY = Path(sys.executable).parent
SNAKEMAKE_COMMAND = [SCRIPTS_DIRECTORY / "snakemake", "--cores", "8"]
# Test videos have 6 snippets, so the default grid of 256 would be nearly all padding.
FAST_WSVAD_OPTIONS = {"epochs": 1, "min_steps": 40, "learning_rate": 3e-3, "grid": [4, 4]}


def make_sheet_config(root="data", **overrides):
    """Return a `datasets` entry for a sheet dataset with one shard per split."""
    return {"format": "sheet", "root": str(root), "shards": 1} | overrides


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


class WorkflowRunner:
    """A project in `directory`, whose config is `config` merged over settings that are fast.

    Commands go through the fork server at `socket_path`. If that is None, they start new
    interpreters, as they do for users. `env` is added to their environment.
    """

    def __init__(self, directory, recipe, socket_path, **config):
        self.directory = directory
        self.socket_path = socket_path
        self.env = {}
        self.config = {
            "features": {"model": recipe.model, "detector": None},
            "concepts": {"source": str(REPOSITORY_ROOT / "demo/edges.csv")},
            "training": {"wsvad_clip": FAST_WSVAD_OPTIONS},
        }
        self.update_config(**config)
        shutil.copytree(REPOSITORY_ROOT / "profiles", directory / "profiles", dirs_exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / "src/vadflow/cli/starter/Snakefile", directory)

    def update_config(self, **config):
        self.config = merge_configs(self.config, config)
        (self.directory / "config.yaml").write_text(yaml.safe_dump(self.config))

    def start_snakemake(self, *arguments, **popen_options):
        """Start Snakemake in a new interpreter, and return the process without waiting."""
        return self._start_process([*SNAKEMAKE_COMMAND, *arguments], **popen_options)

    def run_snakemake(self, *arguments, expect_failure=False):
        """Run Snakemake, and return its output and that of its jobs."""
        return self._run_checked([*SNAKEMAKE_COMMAND, *arguments], int(expect_failure))

    def run_vadflow(self, *arguments, expect_failure=False):
        """Run the `vadflow` command, and return its output."""
        return self._run_checked([SCRIPTS_DIRECTORY / "vadflow", *arguments], int(expect_failure))

    def count_planned_jobs(self, *arguments):
        """Return the number of jobs that a dry run plans, by rule."""
        output = self.run_snakemake("--dry-run", *arguments)
        job_stats = output.partition("Job stats:")[2].partition("total")[0]
        return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", job_stats, re.M)}

    def _run_checked(self, command, expected_exit_code):
        if self.socket_path:
            with tempfile.NamedTemporaryFile("r") as output_file:
                environment = os.environ | self.env
                exit_code = run_forked(
                    self.socket_path, command, self.directory, environment, output_file.name
                )
                output = output_file.read()
        else:
            process = self._start_process(command)
            output, _ = process.communicate()
            exit_code = process.returncode
        assert exit_code == expected_exit_code, output
        assert "Traceback" not in output, output
        return output

    def _start_process(self, command, **popen_options):
        return subprocess.Popen(
            command,
            cwd=self.directory,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen_options,
        )
