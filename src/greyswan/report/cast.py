"""The records of a report, each with its label and colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from greyswan.report import style
from greyswan.stats.portrait import Portrait


@dataclass(frozen=True)
class Actor:
    record: Portrait
    label: str
    colour: str
    faint: bool = False

    @property
    def line(self) -> dict[str, Any]:
        """Options for plotting it. `style.legend` finds its label by the gid."""
        weight = {"linewidth": 0.8, "alpha": 0.6} if self.faint else {}
        return {"color": self.colour, "gid": self.label, **weight}


class Cast:
    def __init__(
        self,
        emulations: Sequence[Portrait],
        truth: Portrait | None,
        training: Portrait | None,
        *,
        colours: Sequence[str] = style.EMULATIONS,
    ) -> None:
        self.truth = Actor(truth, "truth", style.TRUTH) if truth else None
        self.training = Actor(training, "training record", style.TRAINING) if training else None
        self.emulations = [
            Actor(record, style.short(record.name), colour)
            for record, colour in zip(emulations, cycle(colours))
        ]
        self.all = [actor for actor in (self.truth, self.training, *self.emulations) if actor]
        # Only these have means, spectra and events. The first is the reference for the rest.
        self.whole = [actor for actor in self.all if actor.record.survives]
