"""What a flow's summary holds besides: spectra, histograms and its zonal mean."""

from functools import cached_property

import numpy as np

from greyswan.fields.domain import Domain
from greyswan.flow.diagnostics import FIELDS, Fields, complete, variances
from greyswan.stats.summary import Arrays, Layout, Summariser

# A value's bin is the top bits of its float32 form: 32 bins an octave, with no range to guess.
_BIN_SHIFT = 18
BINS = 1 << (32 - _BIN_SHIFT)


def bin_starts() -> np.ndarray:
    """The value nearest zero in each bin of a summary's histogram."""
    return (np.arange(BINS, dtype=np.uint32) << _BIN_SHIFT).view(np.float32)


class FlowSummariser(Summariser):
    """A flow has no gaps or masks, so NaN means that its member is lost."""

    @staticmethod
    def means(domain: Domain) -> tuple[str, ...]:
        return "energy", "enstrophy"

    @cached_property
    def zonal(self) -> np.ndarray:
        return self._spread(2500)

    @property
    def coordinates(self) -> Arrays:
        return super().coordinates | {
            "ky": self.grid.ky[:, 0],
            "kx": self.grid.kx[0],
            "bin": np.arange(BINS),
            "zonal_snapshot": self.zonal,
        }

    def failed(self, series: Arrays) -> np.ndarray:
        return ~np.isfinite(series["energy"])

    def finish(self, summary: Arrays) -> Arrays:
        means = {name: summary[name] / self.snapshots for name in ("time_mean", "power")}
        return self._finished(summary, **means)

    def _own_layout(self) -> Layout:
        return {
            "power": (("field", "ky", "kx"), "time mean of the squared Fourier amplitude"),
            "histogram": (("field", "bin"), "count of values in evenly spaced snapshots"),
            "zonal_u": (("zonal_snapshot", "y"), "mean of u along x"),
        }

    def _add_own(self, summary: Arrays, given: Fields, first: int) -> tuple[Fields, Arrays]:
        fields, power = complete(given)
        count = len(fields["u"])
        summary["power"] += power
        binned = self._due(self._spread(512), first, count)[1]
        for index, name in enumerate(FIELDS):
            summary["time_mean"][index] += fields[name].sum(0)
            if len(binned):
                bins = fields[name][binned].view(np.uint32) >> _BIN_SHIFT
                summary["histogram"][index] += np.bincount(bins.ravel(), minlength=BINS)
        places, rows = self._due(self.zonal, first, count)
        summary["zonal_u"][places] = fields["u"][rows].mean(-1)
        return fields, variances(fields)
