"""Adapting the shipped systemd units to this user, this installation and one watch command."""

import getpass
import os
import re
import shutil
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants as hub_constants
from platformdirs import user_cache_path

from vadflow.core.errors import VadflowError
from vadflow.core.names import EVENT_MEDIA_DIRECTORY
from vadflow.storage.cache import CACHE_LIMIT_ENV_VAR
from vadflow.storage.files import get_cache_path, replace_atomically, write_text_atomically
from vadflow.streams.segments import SEGMENTS_DIRECTORY

TEMPLATE_DIRECTORY = Path(__file__).with_name("systemd")
WATCH_UNIT, REVIEW_UNIT = "vadflow-watch.service", "vadflow-review.service"
ENVIRONMENT_FILENAME = "watch.env"
ENVIRONMENT_HEADER = '# Secrets for vadflow-watch.service, one NAME="value" per line.'
INHERITED_VARIABLES = CACHE_LIMIT_ENV_VAR, "HF_HUB_OFFLINE"
TEMPORARY_DIRECTORIES = "/tmp", "/var/tmp"
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class ServiceConfig:
    """The arguments of both commands, which are relative to the current directory.

    `secrets` are the variables for the watch's environment file.
    """

    output_directory: Path
    watch_arguments: Sequence[str]
    review_arguments: Sequence[str]
    secrets: Mapping[str, str]


def write_units(directory: Path, config: ServiceConfig) -> list[Path]:
    """Write both units and the environment file to the absolute `directory`. Return the units."""
    environment_path = directory / ENVIRONMENT_FILENAME
    writable_directories = _list_writable_directories(config.output_directory)
    # A missing path is ignored, so that deleting a cache does not keep the service from starting.
    writable_paths = [f"-{path}" for path in [*writable_directories, *TEMPORARY_DIRECTORIES]]
    settings = {
        "User": getpass.getuser(),
        "WorkingDirectory": _escape_specifiers(os.getcwd()),
        "RequiresMountsFor": _quote_words([str(config.output_directory)]),
        "Environment": _quote_words(f"{name}={value}" for name, value in _get_variables().items()),
        "EnvironmentFile": _escape_specifiers(str(environment_path)),
        "InaccessiblePaths": _quote_words([f"-{environment_path}"]),
        "ReadWritePaths": _quote_words(writable_paths),
    }
    commands = {
        WATCH_UNIT: ["watch", *config.watch_arguments],
        REVIEW_UNIT: ["review", str(config.output_directory), *config.review_arguments],
    }
    texts = {
        directory / name: _render_unit(name, settings | {"ExecStart": _format_command(arguments)})
        for name, arguments in commands.items()
    }
    for path in writable_directories:
        path.mkdir(parents=True, exist_ok=True)  # The services cannot create them.
    _update_environment_file(environment_path, config.secrets)
    for path, text in texts.items():
        write_text_atomically(path, text)
    return list(texts)


def read_environment_names(directory: Path) -> set[str]:
    """Return the variables that the environment file in `directory` already sets."""
    path = directory / ENVIRONMENT_FILENAME
    lines = path.read_text().splitlines() if path.exists() else []
    return {line.partition("=")[0].strip() for line in lines}


def _list_writable_directories(output_directory: Path) -> list[Path]:
    """Return the directories without symlinks. The segments may be linked to a larger disk."""
    links = [output_directory / name for name in (SEGMENTS_DIRECTORY, EVENT_MEDIA_DIRECTORY)]
    hub_caches = Path(hub_constants.HF_HOME), Path(hub_constants.HF_HUB_CACHE)
    caches = get_cache_path(), *hub_caches, user_cache_path()
    directories = [output_directory, *filter(Path.is_symlink, links), *caches]
    return list(dict.fromkeys(directory.resolve() for directory in directories))


def _get_variables() -> dict[str, str]:
    """Return the variables that make a service use the same caches as this process."""
    return {
        "VADFLOW_CACHE": str(get_cache_path()),
        "HF_HOME": os.path.abspath(hub_constants.HF_HOME),
        "HF_HUB_CACHE": os.path.abspath(hub_constants.HF_HUB_CACHE),
        **{name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ},
    }


def _render_unit(name: str, settings: Mapping[str, str]) -> str:
    """Return the shipped unit without its first paragraph, with the values of `settings`."""
    _, _, text = (TEMPLATE_DIRECTORY / name).read_text().partition("\n\n")
    pattern = re.compile(rf"^({'|'.join(settings)})=.*", re.MULTILINE)
    return pattern.sub(lambda match: f"{match[1]}={settings[match[1]]}", text)


def _format_command(arguments: Sequence[str]) -> str:
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    executable = shutil.which("vadflow", path=search_path)
    if executable is None:
        raise VadflowError("The vadflow command is not on PATH. Activate its environment.")
    # systemd would expand variables in the arguments, and put their values in the command line.
    escaped_arguments = [argument.replace("$", "$$") for argument in arguments]
    return _quote_words([os.path.abspath(executable), *escaped_arguments])


def _quote_words(words: Iterable[str]) -> str:
    escaped_words = (re.sub(r'["\\]', r"\\\g<0>", _escape_specifiers(word)) for word in words)
    return " ".join(
        word if re.fullmatch(r"[\w/.,:=+-]+", word) else f'"{word}"' for word in escaped_words
    )


def _escape_specifiers(text: str) -> str:
    if CONTROL_CHARACTER_PATTERN.search(text):
        raise VadflowError(
            f"A systemd unit cannot contain {text!r}. Remove its line breaks and non-UTF-8 bytes."
        )
    return text.replace("%", "%%")


def _update_environment_file(path: Path, secrets: Mapping[str, str]) -> None:
    """Set `secrets`, and keep every other line. Only the owner can read the file."""
    lines = path.read_text().splitlines() if path.exists() else [ENVIRONMENT_HEADER]
    lines = [line for line in lines if line.partition("=")[0].strip() not in secrets]
    for name, value in secrets.items():
        escaped_value = re.sub(r'["\\$`]', r"\\\g<0>", value.strip())
        lines.append(f'{name}="{escaped_value}"')
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_text("\n".join(lines) + "\n")
