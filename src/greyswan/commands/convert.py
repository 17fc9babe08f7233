"""`convert`: copy any readable data into a record."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from greyswan.arguments import Location, Positive, checked
from greyswan.errors import GreyswanError
from greyswan.records import reading
from greyswan.records.copying import StoredFields, plan_like
from greyswan.records.reading import Names
from greyswan.records.writing import write_record


@checked
def convert(
    source: reading.Data | Sequence[Location],
    out: Location,
    *,
    variables: Names = None,
    dims: Names = None,
    select: Mapping[str, Any] | Names = None,
    period: str | tuple[float, float] | None = None,
    periodic: Names = None,
    spacing: Positive | None = None,
    symmetries: Names = None,
    extremes_only: bool = False,
    overwrite: bool = False,
) -> xr.Dataset:
    """Copy data into `out`, a Zarr store or a .nc file, and open it.

    Every command reads data as it is. Converting says, once, what the data does not say itself,
    and makes later reads faster. The options up to `symmetries` are those of `open_record`.
    """
    for path in source if isinstance(source, list | tuple) else [source]:
        given = path.encoding.get("source") if isinstance(path, xr.Dataset) else path
        if isinstance(given, str | Path) and Path(given).resolve() == Path(out).resolve():
            raise GreyswanError(f"{out} is the data being converted; choose another name")
    record = reading.open_record(
        source,
        variables=variables,
        dims=dims,
        select=select,
        period=period,
        periodic=periodic,
        spacing=spacing,
        symmetries=symmetries,
    )
    reading.require_fields(record, "converting")
    settings = {"greyswan": "convert", "data": reading.fingerprint(record)}
    plan = plan_like(record, extremes_only=extremes_only)
    return write_record(Path(out), StoredFields(record), plan, settings, overwrite=overwrite)
