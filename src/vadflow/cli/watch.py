"""`vadflow watch`."""

from typing import Annotated

import typer
from typer import Argument, Option

import vadflow
from vadflow.cli import options
from vadflow.cli.notify import CooldownOption, DigestOption, NotifyOption
from vadflow.cli.status import KeepDaysOption, MaxDiskOption
from vadflow.core.errors import exit_on_user_error, format_truncated_list, logger


def run_watch(
    out: options.OutputDirectoryOption,
    source: Annotated[
        str | None,
        Argument(
            metavar="[SOURCE]",
            help="A recorder's directory, or an rtsp:// URL. Omit it if --cameras has URLs.",
            show_default=False,
        ),
    ] = None,
    once: Annotated[
        bool, Option("--once", help="Process the new videos and exit, as in a cron job.")
    ] = False,
    on_event: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Run for each new event, with its JSON on standard input."),
    ] = None,
    notify: NotifyOption = None,
    digest: DigestOption = None,
    cooldown: CooldownOption = None,
    keep_days: KeepDaysOption = None,
    max_disk: MaxDiskOption = None,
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
    """Score live cameras or a recorder's new videos, store their events, and notify."""
    arguments = options.drop_unset_arguments(locals())
    arguments["folder"] = arguments.pop("source", None)  # The parameter's name in the public API.
    with exit_on_user_error():
        result = vadflow.watch(**arguments)
    if result.unfinished:
        logger.info(
            "Deferred, because they are still being written: %s",
            format_truncated_list(result.unfinished),
        )
    if result.waiting:
        logger.error("%d notification(s) are pending. The next run retries them.", result.waiting)
    print(f"{len(result.events)} new event(s) in {len(result.videos)} new video(s).")
    raise typer.Exit(1 if result.unreadable or result.waiting else 0)
