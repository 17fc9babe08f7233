"""Numbers as they are written in a table's cells."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pandas as pd

from greyswan.errors import GreyswanError

BLANK = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "-", "–", "—", "."])
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATA = re.compile(
    rf"(?=.*\d)([-+−\d\s.,'’/:()]|(?<=\d)(e|t|z|am|pm|st|nd|rd|th)|[ap]m|utc|{_MONTH})+"
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{}\d{{3}})+"


def looks_like_data(cell: str) -> bool:
    """Whether it is a number or a date."""
    return len(cell) < 40 and _DATA.fullmatch(cell.lower()) is not None


def numbers(column: pd.Series, path: Path, *, is_comma_decimal: bool) -> np.ndarray | None:
    """A column's numbers, with NaN for blanks; None if it is one of text.

    Args:
        is_comma_decimal: Whether the file's separator suggests so, for cells such as 1,234.
    """
    with contextlib.suppress(ValueError):
        as_written = column.mask(column == "", "nan").to_numpy().astype(float)
        if not np.isinf(as_written).any():
            return as_written
    text = column.str.replace(r"[\s'’]", "", regex=True).str.replace("−", "-")
    is_blank = text.str.lower().isin(BLANK)
    commas = text[text.str.contains(",")]
    if commas.str.fullmatch(_GROUPED.format(",") + r"(?:\.\d*)?").all():
        if len(commas) and not is_comma_decimal and not text.str.contains(r"\.\d").any():
            raise GreyswanError(
                f"line {commas.index[0]} of {path} has {commas.iloc[0]}, whose comma may be "
                "decimal or mark thousands; save it with decimal points and no other marks"
            )
        is_comma_decimal = is_comma_decimal and not text.str.contains(r"\.\d").any()
    else:
        is_comma_decimal = True
    if is_comma_decimal and len(commas):
        is_grouped = text.str.fullmatch(_GROUPED.format(r"\.") + r"(?:,\d*)?")
        text = text.mask(is_grouped, text.str.replace(".", "")).str.replace(",", ".")
    else:
        text = text.str.replace(",", "")
    values = pd.to_numeric(text.mask(is_blank), errors="coerce").replace([-np.inf, np.inf], np.nan)
    if (is_bad := values.isna() & ~is_blank).sum() >= values.count():
        return None
    if is_bad.any():
        line = is_bad.idxmax()
        raise GreyswanError(
            f"line {line} of {path} has {column[line]!r} under {column.name}, which is not a "
            "number; correct it, or leave the cell empty"
        )
    return values.to_numpy(float)
