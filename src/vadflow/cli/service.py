"""`vadflow service`."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from vadflow.cli.notify import URLS_VARIABLE
from vadflow.core.errors import VadflowError, exit_on_user_error, logger
lazy from vadflow.notifications.options import NotificationOptions
lazy from vadflow.operations import systemd_units
lazy from vadflow.operations.policy import RetentionPolicy
lazy from vadflow.pipeline.watch_source import parse_source_url
lazy from vadflow.storage.files import read_utf8_text, reject_urls
lazy from vadflow.streams.urls import VARIABLE_PATTERN, resolve_stream_url

# All other arguments are those of `vadflow watch`.
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
NOTIFY_OPTION = "--notify"
SOURCE_VARIABLE = "VADFLOW_SOURCE"


def run_service(
    context: typer.Context,
    to: Annotated[Path, Option(help="The directory to write the units to.")] = Path("systemd"),
    host: Annotated[str | None, Option(metavar="ADDRESS", help="As for review.")] = None,
    public_url: Annotated[str | None, Option(metavar="URL", help="As for review.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="As for review.")] = 8710,
) -> None:
    """Write systemd units for watch and review. Give the same arguments as to watch."""
    parameters = _parse_watch_arguments(context)
    review_arguments = ["--no-browser", "--port", str(port)]
    for option, value in ("--host", host), ("--public-url", public_url):
        if value:
            review_arguments += [option, value]
    directory = Path(os.path.abspath(to))
    with exit_on_user_error():
        reject_urls([to])
        stored_names = systemd_units.read_environment_names(directory)
        _validate_watch_parameters(parameters, stored_names)
        secrets = _collect_secrets(parameters, stored_names)
        watch_arguments = _replace_source_url(_remove_notify_options(context.args), secrets)
        _reject_secret_arguments([*watch_arguments, host or ""], public_url or "")
        config = systemd_units.ServiceConfig(
            Path(os.path.abspath(parameters["out"])), watch_arguments, review_arguments, secrets
        )
        paths = systemd_units.write_units(directory, config)
    print(f"Wrote the units, and {directory / systemd_units.ENVIRONMENT_FILENAME} for secrets.")
    print("Stop any running watch and review of this history. Then install and start the units:\n")
    print(f"  sudo install -m 644 {shlex.join(map(str, paths))} /etc/systemd/system/")
    print("  sudo systemctl daemon-reload")
    for action in "enable", "restart":
        print(f"  sudo systemctl {action} {' '.join(path.stem for path in paths)}")


def _parse_watch_arguments(context: typer.Context) -> dict[str, Any]:
    """Return the parameters of `vadflow watch`, whose parser reports any usage error."""
    root: Any = context.find_root()
    command = root.command.get_command(root, "watch")
    return command.make_context("watch", list(context.args), parent=root).params


def _validate_watch_parameters(
    parameters: Mapping[str, Any], stored_names: Collection[str]
) -> None:
    """Report now what would make the service restart for ever."""
    source = parameters["source"] or ""
    if parameters["once"]:
        raise VadflowError("A service runs continuously. Omit --once.")
    if not (source or parameters["cameras"]):
        raise VadflowError("Give a SOURCE or --cameras, as to `vadflow watch`.")
    source_url = parse_source_url(source)
    if source_url and os.environ.keys() >= set(VARIABLE_PATTERN.findall(source)):
        resolve_stream_url(source_url, "The URL")
    RetentionPolicy(parameters["keep_days"], parameters["max_disk"])
    urls = parameters["notify"] or ()
    # The URLs that an earlier run stored are not parsed again.
    digest = parameters["digest"] if urls or URLS_VARIABLE not in stored_names else None
    NotificationOptions(notify=urls, digest=digest, cooldown=parameters["cooldown"] or 0)


def _remove_notify_options(arguments: Sequence[str]) -> list[str]:
    """Their URLs are secrets, which go to the environment file."""
    previous_arguments = ["", *arguments]
    return [
        argument
        for previous, argument in zip(previous_arguments, arguments, strict=False)
        if NOTIFY_OPTION not in (previous, argument.partition("=")[0])
    ]


def _replace_source_url(arguments: Sequence[str], secrets: Mapping[str, str]) -> list[str]:
    """The watch expands the variable itself, so the URL is in no command line either."""
    source_url = secrets.get(SOURCE_VARIABLE)
    return [f"${{{SOURCE_VARIABLE}}}" if item == source_url else item for item in arguments]


def _reject_secret_arguments(arguments: Sequence[str], public_url: str) -> None:
    """Any part of a URL may be a secret. Only the app's address is known to be public."""
    if any("://" in argument for argument in arguments) or re.search("[@?]", public_url):
        raise VadflowError(
            "Every user can read a unit, so only SOURCE and --notify may have a URL, and "
            "--public-url no password or query. Put an --on-event command with a URL in a script."
        )


def _collect_secrets(
    parameters: Mapping[str, Any], stored_names: Collection[str]
) -> dict[str, str]:
    """Return the notification URLs, a SOURCE URL, and the values of the cameras' variables."""
    source = parameters["source"] or ""
    cameras_text = read_utf8_text(Path(parameters["cameras"])) if parameters["cameras"] else ""
    lines = [source, *cameras_text.splitlines()]
    names = VARIABLE_PATTERN.findall(" ".join(line.partition(" #")[0] for line in lines))
    for name in sorted(set(names).difference(os.environ, stored_names)):
        logger.warning("%s is not set. Add it to %s.", name, systemd_units.ENVIRONMENT_FILENAME)
    secrets = {name: os.environ[name] for name in names if name in os.environ}
    if parse_source_url(source) and not VARIABLE_PATTERN.fullmatch(source):
        secrets[SOURCE_VARIABLE] = source
    if parameters["notify"]:
        secrets[URLS_VARIABLE] = " ".join(" ".join(parameters["notify"]).split())
    return secrets
