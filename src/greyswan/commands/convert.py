"""`convert`: copy any readable data into a record."""

from pathlib import Path

import xarray as xr

from greyswan.commands.arguments import Location, checked
from greyswan.errors import GreyswanError
from greyswan.records import reading
from greyswan.records.copying import StoredFields, plan_like
from greyswan.records.writing import write_record


@checked
def convert(
    source: reading.Data, out: Location, *, extremes_only: bool = False, overwrite: bool = False
) -> xr.Dataset:
    """Copy a py2d run folder, a record or a dataset into the Zarr store `out`, and open it.

    Every command reads those as they are. Converting once makes later reads faster.
    """
    record = reading.open_record(source)
    reading.require_fields(record, "converting")
    if (
        "source" in record.encoding
        and Path(record.encoding["source"]).resolve() == Path(out).resolve()
    ):
        raise GreyswanError(f"{out} is the data being converted; choose another name")
    settings = {"greyswan": "convert", "data": reading.fingerprint(record)}
    plan = plan_like(record, extremes_only=extremes_only)
    return write_record(Path(out), StoredFields(record), plan, settings, overwrite=overwrite)
