"""A training record in memory, split into a part to learn from and a held-out stretch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from greyswan.errors import GreyswanError

HELD_OUT = 0.1


def held_out_from(count: int) -> int:
    """The first of `count` snapshots that is held out. The stretch runs to the record's end."""
    return count - max(6, round(HELD_OUT * count))


@dataclass(frozen=True)
class Examples:
    """Snapshots of all members, end to end.

    Attributes:
        snapshots: A flow's spectra of vorticity, (snapshot, ky, kx); or rows of other fields.
        follows: Whether each snapshot comes one spacing after the one before it, in one member.
    """

    snapshots: Tensor
    follows: np.ndarray

    @classmethod
    def of_windows(cls, windows: Tensor) -> "Examples":
        """From (window, span, ...), with a break after each window."""
        count, span = windows.shape[:2]
        return cls(windows.flatten(0, 1), np.tile(np.arange(span) > 0, count))

    def split(self) -> tuple["Examples", "Examples"]:
        cut = held_out_from(len(self.snapshots))
        return (
            Examples(self.snapshots[:cut], self.follows[:cut]),
            Examples(self.snapshots[cut:], self.follows[cut:]),
        )

    def starts(self, span: int) -> np.ndarray:
        """Where `span` snapshots in a row begin, with no gap or change of member among them."""
        breaks = np.cumsum(~self.follows)
        starts = np.flatnonzero(breaks[span - 1 :] == breaks[: len(breaks) - span + 1])
        if not len(starts):
            raise GreyswanError(
                f"a dynamic emulator needs runs of {span} snapshots one spacing apart, in the "
                "record's last tenth and before it; give a record with fewer gaps, "
                "or use --kind static"
            )
        return starts

    @property
    def longest_run(self) -> int:
        return int(np.bincount(np.cumsum(~self.follows)).max())

    def runs(self, span: int, most: int) -> "Examples":
        """The windows of `evenly`, end to end."""
        return Examples.of_windows(self.evenly(span, most))

    def first(self, count: int, span: int) -> "Examples":
        """Up to `count` snapshots, from the first run that has `span` of them."""
        part = slice(begin := self.starts(span)[0], begin + count)
        return Examples(self.snapshots[part], self.follows[part])

    def evenly(self, span: int, most: int) -> Tensor:
        """Up to `most` windows, evenly spread."""
        starts = self.starts(span)
        return self.windows(starts[:: -(-len(starts) // most)], span)

    def windows(self, starts: np.ndarray, span: int) -> Tensor:
        """Snapshots of shape (window, span, ...)."""
        return self.snapshots[torch.as_tensor(starts[:, None] + np.arange(span))]
