"""Each of `rare`'s methods, with its default sizes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from greyswan.commands.rare_sources import System
from greyswan.errors import GreyswanError
from greyswan.rare_events import branching, splitting
from greyswan.rare_events.climbing import CHAIN, Sampler, climb
from greyswan.rare_events.estimates import Estimate, Examples
from greyswan.records.populations import Event, Population

_POINTS = 12  # On the curve.
_ORDINARY = 8192  # Snapshots of ordinary runs that a forecast is fitted to, for each repeat.


@dataclass(frozen=True)
class Search:
    """A search for snapshots in which an event's value is above a level.

    Attributes:
        examples: One for each repeat.
        advance: Called with each share of the work as it is done.
    """

    system: System
    event: Event
    level: float
    examples: list[Examples]
    advance: Callable[[float], None]

    def by(self, method: str) -> Callable[..., Estimate]:
        if method == "splitting":
            return self.branching if self.system.runs else self.weighted_ensemble
        return self.guided if method == "guided" else self.direct

    def guided(self, members: int = 512, snapshots: None = None) -> Estimate:
        if snapshots:
            raise GreyswanError("guided samples are single snapshots; drop --snapshots")
        return self._climb(self.system.guided(self.event, _chains(members)), members)

    def branching(self, members: int = 512, snapshots: int = 150_000) -> Estimate:
        runs, largest = self.system.runs, self.system.source(0).largest
        assert runs is not None
        stride, made = branching.stride_for(runs, self.examples[0].generator.spawn(1)[0])
        sampler = branching.Branching(
            runs,
            lambda given: self.event.measure(given, largest)[0],
            self.event.observable.window,
            stride,
            max(snapshots, members * stride),
        )
        found = self._climb(sampler, members)
        return replace(found, snapshots=found.snapshots + made)

    def weighted_ensemble(self, members: int = 256, snapshots: int = 500) -> Estimate:
        if members < splitting.FEWEST:
            raise GreyswanError(
                f"splitting needs {splitting.FEWEST} members to fill its bins; give more"
            )
        chains = min(members, self.system.source(0).group)

        def method(values: np.ndarray, features: np.ndarray) -> Any:
            forecast = splitting.Forecast.fit(values, features, self.level)
            return partial(splitting.split, forecast=forecast)

        return self._step(
            method, chains, _ORDINARY // chains, members, snapshots, 1 + splitting.SETTLING
        )

    def direct(self, members: int = 8, snapshots: int = 8000) -> Estimate:
        count = partial(splitting.count, block=self.system.source(0).block)
        return self._step(lambda *_: count, members, min(snapshots, 200), members, snapshots, 1)

    def _climb(self, sampler: Sampler, members: int) -> Estimate:
        options: Any = {"chains": _chains(members), "each": self.system.each}
        return climb(sampler, self.level, self.examples, report=self.advance, **options)

    def _step(
        self,
        method: Callable[[np.ndarray, np.ndarray], Any],
        chains: int,
        ordinary: int,
        members: int,
        snapshots: int,
        overrun: float,
    ) -> Estimate:
        """Run `chains` ordinary runs for each repeat, and then `members` from along them.

        Args:
            method: Given those runs' values and features, returns what runs a repeat.
            overrun: The snapshots that it makes for each one that it counts.
        """
        system, cycle = self.system, self.system.declared.cycle
        length = math.ceil(math.ceil(snapshots / cycle) * cycle)
        total = len(self.examples) * (
            chains * (system.spin_up + ordinary) + members * length * overrun
        )

        def report(made: float) -> None:
            self.advance(made / total)

        seeds = (int(own.generator.integers(2**62)) for own in self.examples)
        populations = [Population(system.source(seed), self.event) for seed in seeds]
        sizes = chains, members, system.spin_up, ordinary
        states, *seen = zip(
            *system.each([partial(one.gather, *sizes, report) for one in populations]), strict=True
        )
        values, features = map(np.concatenate, seen)
        if np.isnan(values).any():
            raise GreyswanError("the model loses members in ordinary runs; train it for longer")
        lowest = min(float(np.median(values)), self.level)
        levels = np.unique(np.linspace(lowest, self.level, _POINTS))
        run = partial(method(values, features), levels=levels, length=length, report=report)
        repeats = zip(populations, states, self.examples, strict=True)
        found = system.each([partial(run, *own) for own in repeats])
        return Estimate.of_repeats(levels, np.array(found), round(total))


def _chains(members: int) -> int:
    return max(2, members // CHAIN)
