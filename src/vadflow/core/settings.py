"""The base class of every settings model, and validation with user-facing errors."""

from collections.abc import Mapping
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vadflow.core.errors import VadflowError

UnitInterval = Annotated[float, Field(ge=0, le=1)]
PositiveEvenInt = Annotated[int, Field(ge=2, multiple_of=2)]


class Settings(BaseModel):
    """Immutable settings in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def validate_settings[Model: BaseModel](
    model: type[Model],
    values: Mapping[str, Any],
    prefix: str = "",
    heading: str = "Correct these settings:",
) -> Model:
    """Return `values` as an instance of `model`.

    Raise a `VadflowError` that lists every invalid key under `heading`, with `prefix` prepended.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = [heading]
        for details in error.errors():
            key = ".".join(map(str, details["loc"]))
            message = details["msg"].removeprefix("Value error, ")
            if details["type"] == "extra_forbidden":
                valid_keys = ", ".join(_list_valid_keys(model, details["loc"][:-1]))
                message = f"unknown key. Valid keys: {valid_keys}" if valid_keys else "unknown key"
            lines.append(f"  {prefix}{key}: {message}")
        raise VadflowError("\n".join(lines)) from None


def _list_valid_keys(annotation: Any, location: tuple[int | str, ...]) -> list[str]:
    """Return the sorted keys of the model that is at `location` within the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        if not location:
            return sorted(fields)
        field = fields.get(str(location[0]))
        return _list_valid_keys(field.annotation, location[1:]) if field else []
    if get_origin(annotation) not in (Union, Annotated):
        location = location[1:]  # A container's index or key.
    candidates = (_list_valid_keys(argument, location) for argument in get_args(annotation))
    return next(filter(None, candidates), [])
