"""The file that `rare` writes: examples of an event, with its numbers in an attribute."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.outputs import replacing
from greyswan.records.formats import netcdf

_ATTRIBUTE = "greyswan_rare"


def write(path: Path, examples: xr.Dataset, numbers: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        marked = examples.assign_attrs({_ATTRIBUTE: json.dumps(numbers), "format_version": 1})
        draft.write_bytes(marked.to_netcdf(engine="h5netcdf"))


def read(given: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """The numbers, from such a file or from what `rare` returned."""
    if isinstance(given, Mapping):
        return {key: value for key, value in given.items() if key != "examples"}
    if (text := netcdf.attribute(Path(given), _ATTRIBUTE)) is None:
        raise GreyswanError(f"{given} was not written by greyswan rare; name another file")
    return json.loads(text)
