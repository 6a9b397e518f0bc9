"""The `vadflow` command. Subcommands import their code lazily, so that `--help` is fast.

Typer derives option names from parameter names, and help texts from docstrings.
"""

import json
import re
import shlex
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

import vadflow
from vadflow.cli import options, service
from vadflow.cli.notify import run_notify
from vadflow.cli.review import run_review
from vadflow.cli.status import run_status
from vadflow.cli.watch import run_watch
from vadflow.core.errors import exit_on_user_error, logger
from vadflow.runtime.progress import configure_logging
lazy from vadflow.cli.cache_summary import summarize_cache
lazy from vadflow.cli.starter.project import create_project
lazy from vadflow.storage.files import reject_urls


class StrictCommand(TyperCommand):
    """A command that rejects a repeated single-value option instead of using its last value.

    It also rejects a URL as a path, because a later error would quote its password.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option in occurrences:
            is_repeatable = option.multiple or getattr(option, "is_flag", False)
            if occurrences.count(option) > 1 and not is_repeatable:
                ctx.fail(f"{option.opts[0]} is given more than once, and takes only one value.")
        remaining_args = super().parse_args(ctx, args)
        with exit_on_user_error():
            reject_urls([*_list_paths(ctx.params.values()), ctx.params.get("detector") or ""])
        return remaining_args


def _list_paths(values: Iterable[object]) -> list[Path]:
    groups = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for group in groups for item in group if isinstance(item, Path)]


class RedactingGroup(TyperGroup):
    """Removes URLs from usage errors, which quote a misplaced argument. They may hold passwords."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = re.sub(r"(\w+:/+)\S.*", r"\1...", error.message, flags=re.DOTALL)
            raise


def print_version_and_exit(is_requested: bool) -> None:
    if is_requested:
        print(f"vadflow {vadflow.__version__}")
        raise typer.Exit


def configure_process(
    version: Annotated[
        bool,
        Option(
            "--version", callback=print_version_and_exit, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    configure_logging()
    # SystemExit unwinds the stack, so that a terminated command deletes its temporary files.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))


app = typer.Typer(
    cls=RedactingGroup,
    help="Find anomalous events in video.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    callback=configure_process,
)


@app.command("init", cls=StrictCommand)
def run_init(
    directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="The project directory to create.")
    ],
    videos: Annotated[
        Path | None, Option(help="A directory with one subdirectory per class.")
    ] = None,
    normal: Annotated[
        list[str] | None, Option(help="The name of a subdirectory of normal video. Repeatable.")
    ] = None,
    camera_level: Annotated[
        int | None, Option(min=1, help="The depth of the subdirectories that name cameras, from 1.")
    ] = None,
    verdicts: Annotated[
        list[Path] | None,
        Option(help="A scan's output directory or verdicts.csv to take labels from. Repeatable."),
    ] = None,
) -> None:
    """Create a project directory in which `snakemake --cores 8` trains on your videos."""
    with exit_on_user_error():
        create_project(directory, videos, normal or [], camera_level, verdicts or [])


@app.command("scan", cls=StrictCommand)
def run_scan(
    videos: Annotated[
        list[Path], Argument(metavar="VIDEO_OR_DIRECTORY...", help="The videos to scan.")
    ],
    out: options.OutputDirectoryOption,
    model: options.ModelOption = None,
    find: options.FindOption = None,
    like: options.LikeOption = None,
    normal: options.NormalOption = None,
    cameras: options.CamerasOption = None,
    scene: options.SceneOption = "",
    false_alarms_per_hour: options.FalseAlarmRateOption = None,
    preset: options.PresetOption = None,
    detector: options.DetectorOption = None,
    fps: options.FpsOption = None,
    device: options.DeviceOption = "auto",
    trust: options.TrustOption = None,
) -> None:
    """Detect anomalies, matches for a prompt or image, or the classes of a trained model."""
    arguments = options.drop_unset_arguments(locals())
    with exit_on_user_error():
        result = vadflow.scan(**arguments)
    for summary_line in result.account:
        logger.info("%s", summary_line)
    for name, reason in result.unreadable.items():
        logger.error("Not scanned: %s: %s", name, reason)
    print(f"{len(result.events)} event(s) in {len(result.scores)} video(s). Open {result.report}")
    review_command = shlex.join(["vadflow", "review", str(out)])
    print(f"To review them and search the videos, run: {review_command}")
    raise typer.Exit(1 if result.unreadable else 0)


app.command("watch", cls=StrictCommand)(run_watch)
app.command("review", cls=StrictCommand)(run_review)
app.command("status", cls=StrictCommand)(run_status)
app.command("service", context_settings=service.CONTEXT_SETTINGS)(service.run_service)
app.command("notify", cls=StrictCommand)(run_notify)


@app.command("export", cls=StrictCommand)
def run_export(
    output_directory: options.OutputDirectoryArgument,
    to: Annotated[Path, Option(help="A new directory, or a file that ends in .zip.")],
    event: Annotated[
        list[str] | None, Option(help="An event ID. Repeatable. By default, all marked real.")
    ] = None,
) -> None:
    """Export events as portable video clips, with their times and the source files' hashes."""
    with exit_on_user_error():
        destination = vadflow.export(output_directory, to, event or [])
        print(f"Wrote {destination}")


@app.command("cache", cls=StrictCommand)
def run_cache(
    prune: Annotated[bool, Option("--prune", help="Evict entries over the limit now.")] = False,
) -> None:
    """Show the cache's contents and its size limit."""
    with exit_on_user_error():
        print(summarize_cache(prune))


@app.command("evaluate", cls=StrictCommand)
def run_evaluate(
    scores: Annotated[Path, Option(help="CSV or Parquet: video, start_frame, end_frame, score.")],
    annotations: Annotated[
        Path,
        Option(help="A benchmark's annotation file or directory, or a videos.csv or events.csv."),
    ],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    frame_counts: Annotated[
        Path | None, Option(help="A video,frames table to check the scores' lengths against.")
    ] = None,
    trimmed: Annotated[
        bool, Option("--trimmed", help="Every frame has its video's label.")
    ] = False,
    threshold: Annotated[
        float | None, Option(help="Also compute F1, delay and false alarms at this score.")
    ] = None,
    one_class: Annotated[
        bool, Option("--one-class", help="Compute mAP with all events as one class.")
    ] = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% confidence intervals.")] = False,
) -> None:
    """Evaluate the scores of any method against annotations."""
    with exit_on_user_error():
        metrics = vadflow.evaluate(
            scores,
            annotations,
            frame_counts=frame_counts,
            trimmed=trimmed,
            threshold=threshold,
            one_class=one_class,
            intervals=intervals,
        )
    lines = [f"{name:<22}{value:>9.4f}" for name, value in metrics.items() if value is not None]
    print(json.dumps(metrics, indent=2) if as_json else "\n".join(lines))
