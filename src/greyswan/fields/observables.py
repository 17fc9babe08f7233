"""Observables: one number for each snapshot."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.fields.domain import Domain, find, plain
from greyswan.flow.diagnostics import Fields

Wanted = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None
_PLACES = {"max": 0, "min": 0, "mean": 0, "point": 2, "box": 4}  # How many numbers each takes.
_FORM = (
    "write VARIABLE:max, :min, :mean, :point=Y,X or :box=Y0,Y1,X0,X1, "
    "and add :window=N for a running mean"
)


@dataclass(frozen=True, kw_only=True)
class Observable:
    """What to measure.

    Attributes:
        variable: A field's name; or a function's, or that of a series that the record holds.
        kind: One of `_PLACES`, or "function" or "stored".
        place: Coordinates, in the record's own units.
        window: Snapshots in a running mean, which ends at the snapshot that it is given for.
        title: The name that the user gave it, if any.
    """

    variable: str
    kind: str
    place: tuple[float, ...] = ()
    window: int = 1
    title: str = ""
    function: Callable[..., Any] | None = None

    @property
    def text(self) -> str:
        """As a user would write it, without its title."""
        place = "=" * bool(self.place) + ",".join(f"{number:.9g}" for number in self.place)
        kind = f":{self.kind}{place}" * (self.kind in _PLACES)
        return self.variable + kind + f":window={self.window}" * (self.window > 1)

    @property
    def name(self) -> str:
        return self.title or plain(self.text.replace("-", "m").replace(".", "p"))

    @property
    def is_derived(self) -> bool:
        """Whether it comes from another series, `instant`, and not from the fields."""
        return self.window > 1 or self.kind == "stored"

    @property
    def instant(self) -> "Observable":
        return replace(self, window=1, title="") if self.is_derived else self

    def units(self, domain: Domain) -> str:
        return domain.units_of.get(self.variable, "")

    def identity(self, domain: Domain) -> str:
        """What tells it from any other. A function is known by what it does to fixed fields."""
        if self.function is None:
            return self.text
        generator, shape = np.random.default_rng(0), (4, *domain.grid.shape)
        fields = {name: generator.random(shape, np.float32) for name in domain.variables}
        spread = np.array([1, 30, 1000, -30], np.float32)[:, None, None]
        with np.errstate(all="ignore"):
            values = self.measure(domain, {name: spread * f for name, f in fields.items()})
        return f"{self.text} {hashlib.sha256(values.tobytes()).hexdigest()[:8]}"

    def measure(self, domain: Domain, fields: Fields) -> np.ndarray:
        """Its value in each of these snapshots, before any running mean."""
        if self.function is not None:
            return self._call(self.function, domain, fields)
        values = fields[self.variable]
        if self.kind in ("max", "min"):
            return getattr(np, f"f{self.kind}").reduce(values, axis=(1, 2))
        found = domain.mean(values, self.cells(domain)).astype(values.dtype)
        if (np.isnan(found) & np.isfinite(values).any((1, 2))).any():
            raise GreyswanError(f"{self.text} lies wholly in masked cells; choose another place")
        return found

    def cells(self, domain: Domain) -> np.ndarray:
        """True where it looks, (y, x). A box may wrap round a periodic axis."""
        chosen = []
        for axis, centres in enumerate(map(np.array, (domain.y, domain.x))):
            period = domain.period(axis) or np.inf
            if self.kind == "point":
                away = abs(centres - self.place[axis]) % period
                away = np.minimum(away, period - away)
                near = len(centres) == 1 or away.min() <= domain.widths[axis][away.argmin()]
                chosen.append((np.arange(len(centres)) == away.argmin()) & near)
            elif self.kind == "box":
                low, high = self.place[2 * axis : 2 * axis + 2]
                if period == np.inf:
                    low, high = sorted((low, high))
                slack = 1e-4 * domain.widths[axis].min()
                width = high - low if high >= low else (high - low) % period
                chosen.append((centres - low + slack) % period <= width + 2 * slack)
            else:
                chosen.append(np.ones(len(centres), bool))
            if not chosen[-1].any():
                raise GreyswanError(
                    f"{self.text} holds no cell; {'yx'[axis]} runs from {centres[0]:g} to "
                    f"{centres[-1]:g}, so choose a place within that"
                )
        return np.outer(*chosen)

    def _call(self, function: Callable[..., Any], domain: Domain, fields: Fields) -> np.ndarray:
        import xarray as xr

        block = xr.Dataset(
            {name: (("time", "y", "x"), values) for name, values in fields.items()},
            coords={"y": list(domain.y), "x": list(domain.x)},
        )
        values = np.asarray(function(block), np.float32)
        if values.shape != (block.sizes["time"],):
            raise GreyswanError(
                f"the observable {self.variable} gave shape {values.shape} for "
                f"{block.sizes['time']} snapshots; return one number for each"
            )
        return values


def parse(wanted: Wanted, domain: Domain, stored: Sequence[str] = ()) -> tuple[Observable, ...]:
    """Read observables as users give them. `stored` names the series that a record holds."""
    given = [wanted] if isinstance(wanted, str) or callable(wanted) else wanted or []
    found = tuple(
        _parse(one, domain, stored)
        if isinstance(one, str)
        else Observable(variable=plain(getattr(one, "__name__", "")), kind="function", function=one)
        for one in given
    )
    names = [observable.name for observable in found]
    for name in (name for name in names if names.count(name) > 1):
        raise GreyswanError(f"two observables are called {name}; give each a name of its own")
    return found


def _parse(text: str, domain: Domain, stored: Sequence[str]) -> Observable:
    head, *parts = (part.strip() for part in text.split(":"))
    title, _, name = head.rpartition("=")
    window = 1
    if parts and (match := re.fullmatch(r"window *= *([1-9]\d{0,8})", parts[-1], re.IGNORECASE)):
        window, parts = int(match[1]), parts[:-1]
    common: dict[str, Any] = {"window": window, "title": title and plain(title)}
    variable = find(name, domain.variables)
    if not parts and not variable and (series := find(name, stored)):
        return Observable(variable=series, kind="stored", **common)
    if not variable:
        raise GreyswanError(
            f"there is no variable {name!r}; choose from {', '.join(domain.variables)}"
        )
    kind, _, numbers = (parts[0] if parts else "mean" * domain.is_series).partition("=")
    try:
        place = tuple(float(number) for number in numbers.split(",")) if numbers else ()
        if parts[1:] or len(place) != _PLACES[kind := kind.strip().lower()]:
            raise ValueError
    except (KeyError, ValueError):
        raise GreyswanError(f"{text!r} is not an observable; {_FORM}") from None
    observable = Observable(variable=variable, kind=kind, place=place, **common)
    observable.cells(domain)
    return observable


def running_mean(series: np.ndarray, window: int, follows: np.ndarray | None = None) -> np.ndarray:
    """Of (member, time). It is NaN where the window holds a gap, or begins before the series."""
    if window == 1:
        return series

    def totals(values: np.ndarray) -> np.ndarray:
        sums = np.cumsum(values, axis=-1, dtype=float)
        sums[..., window:] -= sums[..., :-window].copy()
        return sums

    known = np.isfinite(series)
    follows = np.ones(series.shape[-1], bool) if follows is None else follows
    unbroken = totals(follows) - np.roll(follows, window - 1) >= window - 1
    whole = unbroken & (totals(known) == window)
    return np.where(whole, totals(np.where(known, series, 0)) / window, np.nan).astype(series.dtype)
