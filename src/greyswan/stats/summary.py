"""All that a record keeps of one member besides its fields, gathered as the snapshots go by."""

import numpy as np

from greyswan.flow.diagnostics import FIELDS, Fields, complete, variances
from greyswan.flow.grid import Grid

EXTREMES = tuple(f"{field}_{tail}" for field in FIELDS for tail in ("max", "min"))
SERIES = (*EXTREMES, "energy", "enstrophy")
LEAD = 5  # Each of the strongest events is kept with the snapshot this long before it.
RANKS = 3
_SAME_EVENT = 20  # Peaks this close in time count as one event.

# A value's bin is the top bits of its float32 form: 32 bins an octave, with no range to guess.
_BIN_SHIFT = 18
BINS = 1 << (32 - _BIN_SHIFT)

Arrays = dict[str, np.ndarray]


def sign(extreme: str) -> int:
    """+1 for a maximum and −1 for a minimum: times this, a larger value is a stronger event."""
    return 1 if extreme.endswith("max") else -1


def bin_starts() -> np.ndarray:
    """The value nearest zero in each bin of a summary's histogram."""
    return (np.arange(BINS, dtype=np.uint32) << _BIN_SHIFT).view(np.float32)


class Summariser:
    """Updates a member's summary, a dict of arrays whose sizes do not grow with the record.

    Args:
        given: The fields that the source provides. These are the ones kept for whole snapshots.
    """

    def __init__(
        self, grid: Grid, snapshots: int, given: tuple[str, ...], sequential: bool
    ) -> None:
        self.grid, self.snapshots, self.given, self.sequential = grid, snapshots, given, sequential

        def spread(most: int) -> np.ndarray:
            stride = -(-snapshots // most)
            return np.arange(min(stride, snapshots - 1) // 2, snapshots, stride)

        self.examples = spread(32 if grid.ny * grid.nx <= 128**2 else 8)
        self.zonal, self.binned = spread(2500), spread(512)

    @property
    def layout(self) -> dict[str, tuple[tuple[str, ...], str]]:
        """The dimensions and meaning of each array that `finish` returns."""
        layout = {
            "time_mean": (("field", "y", "x"), "time mean"),
            "power": (("field", "ky", "kx"), "time mean of the squared Fourier amplitude"),
            "histogram": (("field", "bin"), "count of values in evenly spaced snapshots"),
            "extreme_count": (("extreme", "y", "x"), "count of snapshots with their extreme here"),
            "zonal_u": (("zonal_snapshot", "y"), "mean of u along x"),
            "strongest_level": (
                ("extreme", "rank"),
                "value of the extreme in the strongest events",
            ),
            "strongest_snapshot": (("extreme", "rank"), "index of the strongest events"),
        }
        for name in self.given:
            layout[f"example_{name}"] = ("example_snapshot", "y", "x"), f"{name} at even intervals"
            dims = "extreme", "rank", "lag", "y", "x"
            layout[f"strongest_{name}"] = dims, f"{name} in and before the strongest events"
        return layout

    @property
    def coordinates(self) -> Arrays:
        return {
            "y": self.grid.y,
            "x": self.grid.x,
            "ky": self.grid.ky[:, 0],
            "kx": self.grid.kx[0],
            "field": np.array(FIELDS, np.dtypes.StringDType()),
            "extreme": np.array(EXTREMES, np.dtypes.StringDType()),
            "rank": np.arange(1, RANKS + 1),
            "lag": np.array([-LEAD, 0]),
            "bin": np.arange(BINS),
            "zonal_snapshot": self.zonal,
            "example_snapshot": self.examples,
        }

    def start(self) -> Arrays:
        sizes = {name: len(values) for name, values in self.coordinates.items()}
        kinds = {"time_mean": "f8", "power": "f8", "histogram": "i4", "extreme_count": "i8"}
        summary = {}
        for name, (dims, _) in self.layout.items():
            shape = [sizes[dim] for dim in dims]
            summary[name] = (
                np.zeros(shape, kinds[name]) if name in kinds else np.full(shape, np.nan, "f4")
            )
        summary["strongest_snapshot"] = np.full((len(EXTREMES), RANKS), -1)
        for name in self.given:
            summary[f"recent_{name}"] = np.full((LEAD, *self.grid.shape), np.nan, "f4")
        return summary

    def add(self, summary: Arrays, given: Fields, first: int) -> tuple[Fields, Arrays]:
        """Take in snapshots `first`, `first` + 1, ... and return all their fields and `SERIES`."""
        fields, power = complete(given)
        count = len(fields["u"])
        summary["power"] += power

        def due(snapshots: np.ndarray) -> tuple[slice, np.ndarray]:
            places = slice(*np.searchsorted(snapshots, (first, first + count)))
            return places, snapshots[places] - first

        series = variances(fields)
        for index, name in enumerate(FIELDS):
            flat = fields[name].reshape(count, -1)
            summary["time_mean"][index] += fields[name].sum(0)
            if len(binned := due(self.binned)[1]):
                bins = flat[binned].view(np.uint32) >> _BIN_SHIFT
                summary["histogram"][index] += np.bincount(bins.ravel(), minlength=BINS)
            for extreme, cells in (
                (f"{name}_max", flat.argmax(1)),
                (f"{name}_min", flat.argmin(1)),
            ):
                series[extreme] = flat[np.arange(count), cells]
                np.add.at(summary["extreme_count"][EXTREMES.index(extreme)].ravel(), cells, 1)
                self._rank(summary, extreme, series[extreme], given, first)

        places, rows = due(self.zonal)
        summary["zonal_u"][places] = fields["u"][rows].mean(-1)
        places, rows = due(self.examples)
        for name in self.given:
            summary[f"example_{name}"][places] = given[name][rows]
            recent = np.concatenate([summary[f"recent_{name}"], given[name][-LEAD:]])
            summary[f"recent_{name}"] = recent[-LEAD:]
        return fields, series

    def finish(self, summary: Arrays) -> Arrays:
        means = {
            name: (summary[name] / self.snapshots).astype("f4") for name in ("time_mean", "power")
        }
        return {name: means.get(name, summary[name]) for name in self.layout}

    def _rank(
        self, summary: Arrays, extreme: str, series: np.ndarray, given: Fields, first: int
    ) -> None:
        """Keep the member's strongest separate events, in order."""
        index = EXTREMES.index(extreme)
        levels, times = summary["strongest_level"][index], summary["strongest_snapshot"][index]
        apart = _SAME_EVENT if self.sequential else 0
        strength = sign(extreme) * series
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
