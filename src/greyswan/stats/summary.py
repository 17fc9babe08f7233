"""All that a record keeps of one member besides its fields, gathered as the snapshots go by."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from greyswan.fields.domain import Domain
from greyswan.flow.diagnostics import Fields

LEAD = 5  # Each of the strongest events is kept with the snapshot this long before it.
RANKS = 3
_SAME_EVENT = 20  # Peaks this close in time count as one event.

# What a record may call the arrays of one variable, and the other names that it uses.
FORMS = "{}", "{}_max", "{}_min", "{}_mean", "example_{}", "strongest_{}"
_TAKEN = (
    "member time y x field extreme rank lag time_deviation present extreme_count lost_at valid "
    "generation level snapshot unfinished anomalies time_mean example_snapshot strongest_level "
    "strongest_snapshot"
)
_SUMS = {
    **dict.fromkeys(("time_mean", "time_deviation", "power"), "f8"),
    **{"histogram": "i4", "extreme_count": "i8", "present": "i8"},
}

Arrays = dict[str, np.ndarray]
Layout = dict[str, tuple[tuple[str, ...], str]]


def extremes_of(variables: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{name}_{tail}" for name in variables for tail in ("max", "min"))


def is_reserved(name: str, variables: Iterable[str]) -> bool:
    """Whether a record of these variables, or a folder that ignores case, needs the name."""
    own = (form.format(variable.lower()) for variable in variables for form in FORMS)
    return name.lower() in {*_TAKEN.split(), *own}


def sign(extreme: str) -> int:
    """+1 for an upper tail and −1 for a lower: times this, a larger value is a stronger event."""
    return 1 if extreme.endswith(("max", "high")) else -1


class Summariser:
    """Updates a member's summary, a dict of arrays whose sizes do not grow with the record.

    A field is NaN in masked cells, wholly NaN in a gap, and infinite once its member is lost.

    Args:
        given: The fields that the source provides. These are the ones kept for whole snapshots.
        measures: Further series, each a function of the fields.
    """

    def __init__(
        self,
        domain: Domain,
        snapshots: int,
        given: tuple[str, ...],
        sequential: bool,
        measures: Mapping[str, Callable[[Fields], np.ndarray]],
    ) -> None:
        self.domain, self.grid, self.snapshots = domain, domain.grid, snapshots
        self.given, self.sequential, self.measures = given, sequential, measures
        self.extremes = extremes_of(domain.variables)
        self.series = (*self.extremes, *self.means(domain), *measures)
        self.examples = self._spread(32 if self.grid.ny * self.grid.nx <= 128**2 else 8)

    @staticmethod
    def means(domain: Domain) -> tuple[str, ...]:
        """The names of the series that are means over the domain."""
        return tuple(f"{name}_mean" for name in domain.variables)

    @property
    def layout(self) -> Layout:
        """The dimensions and meaning of each array that `finish` returns."""
        events = "extreme", "rank"
        layout = self._own_layout() | {
            "time_mean": (("field", "y", "x"), "time mean"),
            "extreme_count": (("extreme", "y", "x"), "count of snapshots with their extreme here"),
            "strongest_level": (events, "value of the extreme in the strongest events"),
            "strongest_snapshot": (events, "index of the strongest events"),
        }
        for name in self.given:
            layout[f"example_{name}"] = ("example_snapshot", "y", "x"), f"{name} at even intervals"
            dims = *events, "lag", "y", "x"
            layout[f"strongest_{name}"] = dims, f"{name} in and before the strongest events"
        return layout

    @property
    def coordinates(self) -> Arrays:
        return {
            "y": np.array(self.domain.y),
            "x": np.array(self.domain.x),
            "field": np.array(self.domain.variables, np.dtypes.StringDType()),
            "extreme": np.array(self.extremes, np.dtypes.StringDType()),
            "rank": np.arange(1, RANKS + 1),
            "lag": np.array([-LEAD, 0]),
            "example_snapshot": self.examples,
        }

    def start(self) -> Arrays:
        sizes = {name: len(values) for name, values in self.coordinates.items()}
        summary = {}
        for name, (dims, _) in self.layout.items():
            shape = [sizes[dim] for dim in dims]
            summary[name] = (
                np.zeros(shape, _SUMS[name]) if name in _SUMS else np.full(shape, np.nan, "f4")
            )
        summary["strongest_snapshot"] = np.full((len(self.extremes), RANKS), -1)
        for name in self.given:
            summary[f"recent_{name}"] = np.full((LEAD, *self.grid.shape), np.nan, "f4")
        return summary

    def blank(self) -> Arrays:
        """The finished summary of a member that was lost."""
        summary = self.start()
        for name in (name for name in summary if _SUMS.get(name) == "f8"):
            summary[name][:] = np.nan
        return self.finish(summary)

    def add(self, summary: Arrays, given: Fields, first: int) -> tuple[Fields, Arrays]:
        """Take in snapshots `first`, `first` + 1, ... and return all their fields and `series`."""
        fields, series = self._add_own(summary, given, first)
        count = len(given[self.given[0]])
        for index, extreme in enumerate(self.extremes):
            flat = fields[extreme[:-4]].reshape(count, -1)
            find = np.argmax if sign(extreme) > 0 else np.argmin
            cells = find(flat, axis=1)
            if np.isnan(flat[np.arange(count), cells]).any():
                cells = find(np.where(np.isnan(flat), -sign(extreme) * np.inf, flat), axis=1)
            series[extreme] = flat[np.arange(count), cells]
            np.add.at(summary["extreme_count"][index].ravel(), cells, ~np.isnan(series[extreme]))
            self._rank(summary, extreme, series[extreme], given, first)
        places, rows = self._due(self.examples, first, count)
        for name in self.given:
            summary[f"example_{name}"][places] = given[name][rows]
            recent = np.concatenate([summary[f"recent_{name}"], given[name][-LEAD:]])
            summary[f"recent_{name}"] = recent[-LEAD:]
        return fields, series | {name: measure(fields) for name, measure in self.measures.items()}

    def failed(self, series: Arrays) -> np.ndarray:
        """True for the snapshots that show their member to be lost."""
        return np.logical_or.reduce([np.isinf(series[extreme]) for extreme in self.extremes])

    def finish(self, summary: Arrays) -> Arrays:
        with np.errstate(invalid="ignore"):
            mean, square = (
                summary[name] / summary["present"][:, None, None]
                for name in ("time_mean", "time_deviation")
            )
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        return self._finished(summary, time_mean=mean, time_deviation=deviation)

    def _finished(self, summary: Arrays, **means: np.ndarray) -> Arrays:
        return {n: means[n].astype("f4") if n in means else summary[n] for n in self.layout}

    def _own_layout(self) -> Layout:
        return {
            "time_deviation": (("field", "y", "x"), "standard deviation over time"),
            "present": (("field",), "count of snapshots that are not missing"),
        }

    def _add_own(self, summary: Arrays, given: Fields, first: int) -> tuple[Fields, Arrays]:
        series = {}
        for index, name in enumerate(self.domain.variables):
            means = series[f"{name}_mean"] = self.domain.mean(given[name]).astype("f4")
            present = given[name][~np.isnan(means)].astype(float)
            summary["present"][index] += len(present)
            summary["time_mean"][index] += present.sum(0)
            summary["time_deviation"][index] += np.einsum("tyx,tyx->yx", present, present)
        return given, series

    def _spread(self, most: int) -> np.ndarray:
        stride = -(-self.snapshots // most)
        return np.arange(min(stride, self.snapshots - 1) // 2, self.snapshots, stride)

    @staticmethod
    def _due(snapshots: np.ndarray, first: int, count: int) -> tuple[slice, np.ndarray]:
        """Which of `snapshots` lie in a block, and where in it."""
        places = slice(*np.searchsorted(snapshots, (first, first + count)))
        return places, snapshots[places] - first

    def _rank(
        self, summary: Arrays, extreme: str, series: np.ndarray, given: Fields, first: int
    ) -> None:
        """Keep the member's strongest separate events, in order."""
        index = self.extremes.index(extreme)
        levels, times = summary["strongest_level"][index], summary["strongest_snapshot"][index]
        apart = _SAME_EVENT if self.sequential else 0
        strength = np.where(np.isnan(series), -np.inf, sign(extreme) * series)
        while True:
            row = int(strength.argmax())
            held = np.where(times < 0, -np.inf, sign(extreme) * levels)
            if not strength[row] > held[-1]:
                return
            twins = np.flatnonzero((times >= 0) & (abs(times - first - row) <= apart))
            slot = twins[0] if len(twins) else RANKS - 1
            if strength[row] > held[slot]:
                held[slot], levels[slot], times[slot] = strength[row], series[row], first + row
                order = np.argsort(-held, kind="stable")
                levels[:], times[:] = levels[order], times[order]
                for name in self.given:
                    before = (
                        given[name][row - LEAD] if row >= LEAD else summary[f"recent_{name}"][row]
                    )
                    events = summary[f"strongest_{name}"][index]
                    events[slot] = before, given[name][row]
                    events[:] = events[order]
            strength[max(row - apart, 0) : row + apart + 1] = -np.inf
