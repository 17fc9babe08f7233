"""Series in CSV, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.domain import plain
from greyswan.records.formats import dates
from greyswan.records.formats.cells import BLANK, looks_like_data, numbers

MOST_BYTES = 1 << 29
_SEPARATORS = "\t", ";", "|", ",", " "
_TOTALS = r"(grand |sub)?total.*|sum|mean|average|max(imum)?|min(imum)?"
_CODES = -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999, 999, 999.9, 9999, 9999.9, 99999


def open_table(path: Path) -> xr.Dataset:
    """Each column of numbers as a variable along time."""
    if path.stat().st_size > MOST_BYTES:
        raise GreyswanError(f"{path} is over {MOST_BYTES >> 20} MB; save it as NetCDF")
    try:
        lines = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig")).splitlines()
    except UnicodeError:
        raise GreyswanError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    table, separator = _cells(lines, path)
    time, attributes, table = dates.take_time(table, path)
    variables = {}
    for heading, column in table.items():
        values = numbers(column, path, is_comma_decimal=separator == ";")
        if values is not None:
            _refuse_codes(values, column, path)
            name, *units = re.split(r"[(\[]([^)\]]*)[)\]]$", str(heading))
            variables[plain(name)] = "time", values, {"units": units[0]} if units else {}
    if not variables:
        raise GreyswanError(f"{path} has no column of numbers; give it one")
    return xr.Dataset(variables, {} if time is None else {"time": ("time", time, attributes)})


def _cells(lines: list[str], path: Path) -> tuple[pd.DataFrame, str]:
    """The rows of data as text, with their headings, and indexed by their line numbers."""
    kept = {
        number: line.strip(" ")
        for number, line in enumerate(lines, 1)
        if line.strip(' \t;|,"') and not line.startswith("#")
    }
    separator = _separator(list(kept.values()))
    rows = csv.reader(kept.values(), delimiter=separator, skipinitialspace=True)
    try:
        columns = dict(enumerate(zip_longest(*rows, fillvalue="")))
        table = pd.DataFrame(columns, index=list(kept), dtype=str)
    except (csv.Error, ValueError):
        raise GreyswanError(f"{path} has a quotation mark that is not closed; close it") from None
    table = table.apply(lambda column: column.str.strip())
    heading, first, last = _extent(table, path)
    body, headings = table.iloc[first : last + 1], [""] * table.shape[1]
    used = [place for place in body if (body[place] != "").any()]
    if heading is not None:
        headings = list(table.iloc[heading])
        body = body[(body != headings).any(axis=1)]  # Pages repeat their headings.
        used = used[1:] if _counts(headings[0], body[0]) else used
        for place in (place for place in used if place and not headings[place]):
            raise GreyswanError(
                f"line {(body[place] != '').idxmax()} of {path} has more cells than there are "
                "headings; if its commas are decimal, save it with points or with semicolons"
            )
    names = [headings[place] or f"column {place + 1}" for place in used]
    for name, count in Counter(plain(name).lower() for name in names).items():
        if count > 1:
            raise GreyswanError(f"{path} has {count} columns called {name}; rename them")
    return body[used].set_axis(names, axis=1), separator


def _extent(table: pd.DataFrame, path: Path) -> tuple[int | None, int, int]:
    """The places of the headings, if any, and of the first and last rows of data."""

    def is_data(place: int) -> bool:
        cells = [cell for cell in table.iloc[place] if cell.lower() not in BLANK]
        return any(map(looks_like_data, cells)) and not re.fullmatch(_TOTALS, cells[0].lower())

    found = list(islice(filter(is_data, range(len(table))), 40))
    if not found:
        raise GreyswanError(f"{path} has no rows of numbers; check its separator and its contents")
    # Titles may hold a number or a date too, but not in all the places where rows of data do.
    usual = table.iloc[found[len(found) // 2]].map(looks_like_data).to_numpy()
    first = next(p for p in found if all(map(looks_like_data, table.iloc[p][usual])))

    def heads(place: int) -> bool:
        is_named = ~table.iloc[place][usual].str.lower().isin(BLANK)
        is_full = is_named.sum() > 1 or (is_named.any() and is_named.iloc[1:].all())
        return is_full and not is_data(place)

    heading = next(filter(heads, range(first - 1, -1, -1)), None)
    if heading is None:
        first = next(p for p in found if looks_like_data(table.iloc[p][usual].iloc[0]))
    elif is_data(heading + 1) or usual.sum() == 1:
        first = heading + 1
    else:  # A row of units lies between.
        first = next(place for place in found if place > heading)
    last = next(filter(is_data, range(len(table) - 1, -1, -1)))
    return heading, first, last


def _counts(heading: str, column: pd.Series) -> bool:
    """Whether a column holds the row numbers of a spreadsheet, or of pandas."""
    is_bare = heading.lower() in ("", "#", "no", "no.", "index", "row", "unnamed: 0")
    return is_bare and column.iloc[0] in ("0", "1")


def _separator(lines: list[str]) -> str:
    """The first that most rows hold. A comma in a single column of numbers is decimal."""
    sample = [re.sub(r'"[^"]*"', "q", line) for line in lines[:: 1 + len(lines) // 200]]
    for separator in _SEPARATORS:
        if sum(separator in line for line in sample) > len(sample) / 2:
            if separator == "," and not any(re.search(r"[^\d\s],|,[^\d\s]|\.", s) for s in sample):
                is_headed = not all(map(looks_like_data, lines[0].split(",")))
                return ";" if is_headed else separator
            return separator
    return ";"


def _refuse_codes(values: np.ndarray, column: pd.Series, path: Path) -> None:
    """A code for a missing value would pass for the strongest event of all."""
    is_code = np.isin(values, _CODES)
    others = values[np.isfinite(values) & ~is_code]
    if len(others):
        low, high = others.min(), others.max()
        for place in np.flatnonzero(is_code & (abs(values - (low + high) / 2) > high - low))[:1]:
            raise GreyswanError(
                f"line {column.index[place]} of {path} has {column.iloc[place]}, which looks like "
                "a code for a missing value; leave such cells empty"
            )
