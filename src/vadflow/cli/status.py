"""`vadflow status`, and the retention options of `vadflow watch`."""

import time
from typing import Annotated

import typer
from typer import Option

from vadflow.cli import options
from vadflow.core.errors import exit_on_user_error
lazy from vadflow.operations.status_output import (
    format_status_json,
    format_status_text,
    load_status,
)

KeepDaysOption = Annotated[
    float | None,
    Option(
        metavar="N",
        help="Delete recorded segments and event media after N days, unless marked real.",
    ),
]
MaxDiskOption = Annotated[
    str | None,
    Option(metavar="SIZE", help="The disk space for recorded segments. By default, 50GB."),
]


def run_status(
    output_directory: options.OutputDirectoryArgument,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each camera's last footage, backlog and disk usage. Exit with 1 if unhealthy."""
    with exit_on_user_error():
        status = load_status(output_directory, time.time())
    print(format_status_json(status) if as_json else format_status_text(status))
    raise typer.Exit(0 if status.health.is_healthy else 1)
