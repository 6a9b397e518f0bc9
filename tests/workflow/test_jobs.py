"""The job modules, each of which a new process imports."""

import subprocess
import sys

from vadflow.workflow.jobs.runner import FUNCTIONS_BY_RULE
from vadflow.workflow.plan import JOBS_PACKAGE

IMPORT_SCRIPT = """
import pkgutil, sys
import vadflow.workflow.jobs.runner
for name in sys.argv[1:]:
    pkgutil.resolve_name(name)
    print(*{module.partition(".")[0] for module in sys.modules})
"""
# In the order in which they are imported, each group of rules with the libraries that it must
# not import. Other tests cannot detect such imports, since the fork server preloads the libraries.
FORBIDDEN_IMPORTS = [
    (
        "recipe download_encoder download_detector download_weights download_concepts threshold "
        "table spanning_table",
        {"polars", "pyarrow", "scipy", "matplotlib", "torch"},
    ),
    ("concepts decode index extract train score evaluate", {"scipy", "matplotlib", "torch"}),
    ("report", {"matplotlib", "torch"}),
    ("chart figures", {"torch"}),
    ("cost", {"open_clip", "transformers"}),
]


def test_job_modules_import_no_unneeded_libraries():
    forbidden_by_rule = {}
    for rules, libraries in FORBIDDEN_IMPORTS:
        forbidden_by_rule |= dict.fromkeys(rules.split(), libraries)
    assert forbidden_by_rule.keys() == FUNCTIONS_BY_RULE.keys()
    functions = [f"{JOBS_PACKAGE}.{FUNCTIONS_BY_RULE[rule]}" for rule in forbidden_by_rule]
    output = subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT, *functions], text=True)
    for (rule, libraries), line in zip(forbidden_by_rule.items(), output.splitlines(), strict=True):
        assert not libraries & set(line.split()), rule
