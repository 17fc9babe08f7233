"""What evaluation knows of a record. Nothing here depends on what made it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from greyswan.fields.clock import Clock
from greyswan.fields.domain import Domain
from greyswan.flow.diagnostics import FIELDS, Fields
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.stats import climate
from greyswan.stats.return_periods import Tail


@dataclass(frozen=True, kw_only=True)
class Event:
    """One of a record's strongest events. `before` is vorticity a few snapshots earlier."""

    extreme: str
    level: float
    member: int
    snapshot: int
    fields: Fields
    before: np.ndarray | None

    @property
    def field(self) -> np.ndarray:
        return self.fields[self.extreme[:-4]]

    @property
    def cell(self) -> tuple[int, int]:
        """Where the extreme lies, (y, x)."""
        row, column = np.unravel_index(np.nanargmin(abs(self.field - self.level)), self.field.shape)
        return int(row), int(column)


@dataclass(frozen=True, kw_only=True)
class Portrait:
    """A record's series and summaries.

    Attributes:
        tails: Peaks of each extreme, without lost members' last stretches.
        anomaly_tails: The same for departures from each member's own time mean, if computed.
        observed: The same for any observables.
        series: Means over the domain, (member, time): a flow's "energy" and "enstrophy", or else
            each variable's. They are NaN once a member is lost.
        summaries: The store's small summaries, of members that were not lost.
        examples: Evenly spaced snapshots of those members, (member, time, y, x).
        events: For each extreme, those members' strongest events, strongest first.
    """

    name: str
    domain: Domain
    is_flow: bool
    clock: Clock
    cycle: float
    spacing: float
    symmetries: Symmetries
    sequential: bool
    lost_at: np.ndarray
    tails: dict[str, Tail]
    anomaly_tails: dict[str, Tail] | None
    observed: dict[str, Tail]
    series: dict[str, np.ndarray]
    summaries: dict[str, np.ndarray]
    examples: Fields
    events: dict[str, list[Event]]

    @property
    def grid(self) -> Grid:
        return self.domain.grid

    @property
    def all_tails(self) -> dict[str, Tail]:
        return self.tails | self.observed

    @property
    def open_tails(self) -> dict[str, Tail]:
        """The extremes that can be scored: all but such as the least rain."""
        return {
            name: tail for name, tail in self.tails.items() if not tail.is_bounded
        } or self.tails

    @property
    def audited(self) -> dict[str, Tail]:
        return self.open_tails | {
            n: tail for n, tail in self.observed.items() if not tail.is_bounded
        }

    @property
    def kind(self) -> str:
        return "dynamic" if self.sequential else "static"

    @property
    def lengths(self) -> list[int]:
        return [len(peaks) for peaks in next(iter(self.tails.values())).members]

    @property
    def snapshots(self) -> int:
        return sum(self.lengths)

    @property
    def survives(self) -> bool:
        """Whether any member is whole. If none is, there are no summaries."""
        return bool((self.lost_at < 0).any())

    def mean(self, series: str) -> float:
        return float(self.series[series][self.lost_at < 0].mean(dtype=float))

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Unless it is a flow: the mean and deviation over time and members, (field, y, x)."""
        means, deviations = (
            self.summaries[key].astype(float) for key in ("time_mean", "time_deviation")
        )
        return means.mean(0), np.sqrt((deviations**2).mean(0) + means.var(0))

    @cached_property
    def power(self) -> dict[str, np.ndarray]:
        return dict(zip(FIELDS, self.summaries["power"].mean(0, dtype=float), strict=True))

    @cached_property
    def sigma(self) -> dict[str, float]:
        """Each field's standard deviation over space and time for a flow, or else over time."""
        if not self.is_flow:
            sizes = np.sqrt(self.domain.mean(self.moments[1] ** 2)).tolist()
            return dict(zip(self.domain.variables, sizes, strict=True))
        return {
            name: float(np.sqrt(self.grid.shell_sums(p)[1:].sum()))
            for name, p in self.power.items()
        }

    @cached_property
    def energy_spectrum(self) -> np.ndarray:
        """E(k) for k = 0, 1, ..., summing to the mean of (u² + v²)/2."""
        return self.grid.shell_sums(self.power["u"] + self.power["v"]) / 2

    def relative_spectrum(self, reference: "Portrait") -> np.ndarray:
        """E(k) over the reference's for k = 1, 2, ...; 1 where both hold only rounding error."""
        floor, rings = 1e-12 * reference.energy_spectrum.sum(), slice(1, min(self.grid.highest) + 1)
        return (self.energy_spectrum[rings] + floor) / (reference.energy_spectrum[rings] + floor)

    def mean_fields(self, symmetries: Symmetries) -> Fields:
        means = climate.symmetric_mean(self.grid, symmetries, self.summaries["time_mean"])
        return dict(zip(FIELDS, means, strict=True))

    def mean_u(self, reference: "Portrait") -> np.ndarray:
        """The time mean of u, with every member in the regime of the reference's first."""
        means, target = self.summaries["time_mean"][:, 1], reference.summaries["time_mean"][0, 1]
        return climate.aligned_mean(self.grid, reference.symmetries, means, target)

    @cached_property
    def divergence(self) -> np.ndarray:
        """Of each example, relative to its vorticity, (member, time)."""
        return climate.relative_divergence(self.grid, self.examples["u"], self.examples["v"])
