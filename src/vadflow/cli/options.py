"""The arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

OutputDirectoryArgument = Annotated[
    Path, Argument(metavar="DIRECTORY", help="The --out directory of scan or watch.")
]
OutputDirectoryOption = Annotated[
    Path, Option(help="The output directory for events.csv, report.html and history.sqlite.")
]
ModelOption = Annotated[Path | None, Option(help="A trained model.safetensors.")]
FindOption = Annotated[
    list[str] | None, Option(metavar="PROMPT", help="A text prompt to search for. Repeatable.")
]
LikeOption = Annotated[
    list[Path] | None, Option(metavar="IMAGE", help="An example image to search for. Repeatable.")
]
NormalOption = Annotated[
    list[Path] | None,
    Option(help="A video or directory of normal video from the same cameras. Repeatable."),
]
CamerasOption = Annotated[
    Path | None, Option(help="A YAML file that defines cameras, and regions to ignore.")
]
SceneOption = Annotated[
    str, Option(help="The name of a scene in the model, or a description of the normal scene.")
]
FalseAlarmRateOption = Annotated[
    float | None,
    Option(help="The target rate that sets the threshold. By default the model's, or 1."),
]
PresetOption = Annotated[
    Literal["default", "fast"] | None, Option(help="fast trades a little accuracy for speed.")
]
DetectorOption = Annotated[
    str | None,
    Option(
        metavar="NAME_OR_DIRECTORY",
        help="A transformers object detector, or none. By default, facebook/detr-resnet-50.",
    ),
]
FpsOption = Annotated[
    float | None, Option(help="The frame rate of raw streams and image sequences.")
]
DeviceOption = Literal["auto", "cpu", "cuda", "mps"]
TrustOption = Annotated[
    list[str] | None,
    Option(help="A module, or module:Class, that the model may import and run. Repeatable."),
]


def drop_unset_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` without the None values, so that the callee's defaults apply."""
    return {name: value for name, value in arguments.items() if value is not None}
