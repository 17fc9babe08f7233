"""Finding a table's time: dates, years, or plain numbers."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.fields.domain import plain
from greyswan.records.formats.cells import looks_like_data, numbers

_CLOCK = Clock("days since 1970-01-01", "proleptic_gregorian")
_PARTS = {
    "year": r"(water_?)?(years?|yr|yyyy|jahr|année|año|ano|anno)",
    "month": r"month|mon|mo|mm",
    "day": r"day|dy|dd",
    "hour": r"hour|hr|hh",
}
_DATED, _TIMED = r".*date.*|datum|fecha|timestamp", r"time(_.*)?|step|day"
_LAST_YEAR = 3000  # A larger number that stands for a date counts days.
_SPREADSHEET_ORIGIN = 25_569  # 1 January 1970, as spreadsheets count days.


def take_time(
    table: pd.DataFrame, path: Path
) -> tuple[np.ndarray | None, dict[str, str], pd.DataFrame]:
    """The times if there are any, their attributes, and the columns that are left."""

    def called(pattern: str) -> str | None:
        return next((n for n in table if re.fullmatch(pattern, plain(str(n)).lower())), None)

    def counted(name: str) -> np.ndarray:
        values = numbers(table[name], path, is_comma_decimal=True)
        _require_all(table[name], np.full(len(table), np.nan) if values is None else values, path)
        return np.asarray(values)

    written = [name for name in table if _is_dates(table[name])]
    parts = {part: name for part, pattern in _PARTS.items() if (name := called(pattern))}
    name = called(_DATED)
    if written or name:
        name = written[0] if written else name
        column, used = table[name], [name, *parts.values()]
        for other in table:  # The time of day may have a column of its own.
            if other != name and table[other].str.match(r"\d\d?:\d\d").all():
                column, used = column + " " + table[other], [*used, other]
        if column.str.fullmatch(r"\d{1,5}([.,]\d*)?").all():
            count = counted(str(name))
            days = _of_years(count) if count.max() <= _LAST_YEAR else count - _SPREADSHEET_ORIGIN
        else:
            days = _parse(column, path)
        return days, _CLOCK.attributes, table.drop(columns=used)
    if "year" in parts and "month" in parts:
        pieces = {"day": 15, **{part: counted(name) for part, name in parts.items()}}
        days = _days(pd.to_datetime(pd.DataFrame(pieces), errors="coerce"))
        _require_all(table[parts["year"]], days, path)
        return days, _CLOCK.attributes, table.drop(columns=list(parts.values()))
    first = table.columns[0]
    is_bare = first == "column 1" and table.shape[1] > 1
    if "year" in parts or (is_bare and table[first].str.fullmatch(r"[12]\d{3}").all()):
        name = parts.get("year", first)
        return _of_years(counted(name)), _CLOCK.attributes, table.drop(columns=name)
    if (name := called(_TIMED)) and table.shape[1] > 1:
        units = re.search(r"[(\[](.*)[)\]]", name)
        unit = units[1] if units else "days" if name.lower() == "day" else "1"
        return counted(name), {"units": unit}, table.drop(columns=name)
    return None, {}, table


def _is_dates(column: pd.Series) -> bool:
    cell = column.iloc[len(column) // 2]
    pattern = r"\d[-/]\d|\d\.\d+\.\d|[a-z]{3}"
    return looks_like_data(cell) and re.search(pattern, cell.lower()) is not None


def _of_years(years: np.ndarray) -> np.ndarray:
    """A whole year stands for its middle."""
    return (years + 0.5 * (years % 1 == 0).all() - 1970) * _CLOCK.year


def _days(dates: pd.Series) -> np.ndarray:
    moments = dates.dt.tz_localize(None).to_numpy("datetime64[s]")
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _parse(column: pd.Series, path: Path) -> np.ndarray:
    """Dates in any one spelling. Day and month are told apart by which order gives even steps."""
    text = column.str.replace(r"(?<=\d)(st|nd|rd|th)\b", "", regex=True)
    example = text.iloc[len(text) // 2]
    if re.fullmatch(r"\d\d?\W(\d\d?|[A-Za-z]+)\W\d\d( .*)?|[A-Za-z]+\W\d\d", example):
        raise GreyswanError(
            f"line {text.index[len(text) // 2]} of {path} has {example}, whose century is not "
            "known; write years with four digits"
        )
    if re.match(r"\d{4}-\d\d", example):
        spellings = {"ISO8601"}
    elif re.fullmatch(r"\d{6}", example):
        spellings = {"%Y%m"}
    else:
        with warnings.catch_warnings(action="ignore"):  # It remarks on the order it chose.
            guesses = (
                guess_datetime_format(cell, dayfirst=first and not cell[:4].isdecimal())
                for cell in text.iloc[:: 1 + len(text) // 7]
                for first in (False, True)
            )
            spellings = set(filter(None, guesses)) or {"ISO8601"}
    readings = [
        _days(pd.to_datetime(text, format=spelling, errors="coerce", utc=True))
        for spelling in sorted(spellings)
    ]
    readings.sort(key=lambda days: (np.isnan(days).sum(), _unevenness(days)))
    best, *others = readings
    _require_all(column, best, path)
    for other in others:
        is_rival = np.isfinite(other).all() and (other != best).any()
        if is_rival and _unevenness(other) <= 1.5 * _unevenness(best):
            line = column.index[(other != best).argmax()]
            raise GreyswanError(
                f"line {line} of {path} has {column[line]}, which may begin with the day or "
                "the month; write dates as YYYY-MM-DD"
            )
    return best


def _unevenness(days: np.ndarray) -> float:
    steps = np.diff(days)
    return float(np.nan_to_num(steps.std(), nan=np.inf)) if len(steps) else 0.0


def _require_all(column: pd.Series, times: np.ndarray, path: Path) -> None:
    for place in np.flatnonzero(np.isnan(times))[:1]:
        raise GreyswanError(
            f"line {column.index[place]} of {path} has {column.iloc[place]!r} under {column.name}, "
            "which is not a time like the others; correct it, and write dates as YYYY-MM-DD"
        )
