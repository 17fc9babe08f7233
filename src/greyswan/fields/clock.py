"""A record's time axis: plain numbers, or dates in any CF calendar."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cftime
import numpy as np

WHOLE_YEAR = 0.95  # The share of the year that counts as all of it.
_UNITS = {
    "seconds": (1 / 86_400, "s sec second"),
    "minutes": (1 / 1_440, "min minute"),
    "hours": (1 / 24, "h hr hour"),
    "days": (1.0, "d day"),
    "milliseconds": (1e-3 / 86_400, "ms millisecond"),
    "microseconds": (1e-6 / 86_400, "us microsecond"),
}
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_YEARS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


@dataclass(frozen=True)
class Clock:
    """What the numbers on a time axis mean.

    Attributes:
        units: CF's, such as "days since 1850-01-01"; or "s"; or "1" if there are none.
    """

    units: str = "1"
    calendar: str = "standard"

    @classmethod
    def of(cls, attributes: Mapping[Any, Any]) -> "Clock":
        calendar = str(attributes.get("calendar", "standard")).lower()
        return cls(str(attributes.get("units", "1")), _CALENDARS.get(calendar, calendar))

    @property
    def is_dated(self) -> bool:
        return " since " in self.units

    @cached_property
    def unit(self) -> str:
        """The name of a length of time on this axis, in the plural."""
        word = self.units.partition(" since ")[0].strip()
        for name, (_, spellings) in _UNITS.items():
            if {word.lower(), word.lower().removesuffix("s")} & set(spellings.split()):
                return name
        return "time units" if word in ("", "1") else word

    @property
    def days(self) -> float | None:
        """The unit's length, if it is known."""
        return _UNITS[self.unit][0] if self.unit in _UNITS else None

    @property
    def year(self) -> float:
        """A mean year, in units."""
        return _YEARS.get(self.calendar, 365.2425) / (self.days or 1)

    @property
    def attributes(self) -> dict[str, str]:
        return {"units": self.units, **({"calendar": self.calendar} if self.is_dated else {})}

    def date(self, time: float) -> Any:
        return cftime.num2date(time, self.units, self.calendar)

    def label(self, time: float) -> str:
        return str(self.date(time)).removesuffix(" 00:00:00") if self.is_dated else f"{time:g}"

    def start_of(self, year: int) -> float:
        first = cftime.datetime(year, 1, 1, calendar=self.calendar)
        return float(cftime.date2num(first, self.units, self.calendar))

    def years(self, times: np.ndarray) -> np.ndarray:
        """The calendar year of each time."""
        first, last = (self.date(time).year for time in (times.min(), times.max()))
        starts = [self.start_of(year) for year in range(first + 1, last + 1)]
        return first + np.searchsorted(starts, times, side="right")

    def phases(self, times: np.ndarray) -> np.ndarray:
        """The time of year and the time of day as fractions, (time, 2); zeros if undated."""
        if not self.is_dated:
            return np.zeros((len(times), 2))
        since = np.asarray(times, float)[:, None] - self.start_of(2000)
        return since / (self.year, 1 / (self.days or 1)) % 1

    def share_of_year(self, times: np.ndarray) -> float:
        """How much of the year the times ever visit: a quarter, for a record of summers."""
        if len(times) < 2:
            return 0.0
        phases, step = np.sort(self.phases(times)[:, 0]), np.median(np.diff(times)) / self.year
        gaps = np.diff(phases, append=phases[0] + 1)
        return float(1 - (gaps - step)[gaps > max(1.5 * step, 1 / 24)].sum())

    def recount(self, times: np.ndarray, other: "Clock") -> np.ndarray:
        """Dates that `other` counts, as this clock counts them."""
        origin = float(cftime.date2num(other.date(0), self.units, self.calendar))
        return origin + times * (other.days or 1) / (self.days or 1)

    def tolerance(self, spacing: float) -> float:
        """By what share steps of one spacing may differ. Months and years are uneven."""
        return 0.12 if self.is_dated and spacing > self.year / 40 else 0.01
