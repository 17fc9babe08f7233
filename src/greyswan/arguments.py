"""Checks on the public functions' arguments, with one plain line for the first that fails."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from greyswan.errors import GreyswanError

Count = Annotated[int, Field(ge=1, le=100_000_000)]
Members = Annotated[int, Field(ge=1, le=10_000)]
BestOf = Annotated[int, Field(ge=1, le=64)]
Width = Annotated[int, Field(ge=4, le=512)]
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Location = str | os.PathLike[str]

_DATA_OPTIONS = {
    "initial",
    "observable",
    "rare",
    "report",
    "training",
    "truth",
}  # Their readers check these.
_P = ParamSpec("_P")
_R = TypeVar("_R")


def complaint(error: ValidationError, *place: str) -> str:
    first = error.errors()[0]
    name = ".".join((*place, *(part for part in first["loc"] if isinstance(part, str))))
    if first["type"] == "extra_forbidden":
        return f"{name} is not a known setting; check its spelling"
    if first["type"] == "missing":
        return f"{name} is incomplete or missing; add it"
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name} cannot be {first['input']!r}: {message}"


def check_options(
    function: Callable[..., Any], options: Mapping[str, Any], *place: str
) -> dict[str, Any]:
    """Validate and convert keyword-only arguments by their annotations."""
    hints = get_type_hints(function, include_extras=True)
    known, values = inspect.getfullargspec(inspect.unwrap(function)).kwonlyargs, dict(options)
    for name, value in options.items():
        if name not in known:
            raise GreyswanError(
                f"{'.'.join((*place, name))} is not a known setting; choose from {', '.join(known)}"
            )
        if name not in _DATA_OPTIONS:
            try:
                values[name] = TypeAdapter(hints[name]).validate_python(value)
            except ValidationError as error:
                raise GreyswanError(complaint(error, *place, name)) from None
    return values


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    positional = inspect.getfullargspec(function).args

    @functools.wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        options = {name: value for name, value in keywords.items() if name not in positional}
        keywords.update(check_options(function, options))
        return function(*arguments, **keywords)

    return call
