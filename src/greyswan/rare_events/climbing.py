"""Reaching an event through a ladder of ever rarer ones.

A sample is a function of its noise. Samples beyond one level are kept, and each one's noise is
nudged, by a move that leaves the noise's distribution unchanged, for as long as the sample stays
beyond that level. Each such sample carries the exact weight of its path: the product of the shares
that passed the levels so far. This is sequential Monte Carlo over nested events. It needs no
gradient, so it takes any observable.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import Fields
from greyswan.rare_events.estimates import Estimate, Examples

CHAIN = 8  # Samples from each one that is kept. A level is passed by one in this many.
_RAREST = 1e-15
_ACCEPTED = 0.35
_USUAL_RUNGS = 5  # What the pilot's progress is measured against.

Causes = dict[str, np.ndarray]
"""All that some samples depend on. Each array has the sample first."""
Batches = Iterator[tuple[Causes, np.ndarray]]


class Sampler(Protocol):
    """A sample is one snapshot, or a few in a row. It passes a level if any of them does.

    Attributes:
        first_move: A size of move to begin with.
        costs: The snapshots that `fresh` makes in all, and that `draw` makes for each sample.
    """

    @property
    def first_move(self) -> float: ...
    @property
    def costs(self) -> tuple[int, int]: ...

    def fresh(self, generator: np.random.Generator) -> Batches:
        """Ordinary samples, with the observable in each, (sample, time)."""

    def nudge(self, causes: Causes, move: float, generator: np.random.Generator) -> Causes:
        """A reversible move, of a size up to 1, after which ordinary samples are still ordinary."""

    def draw(self, causes: Causes) -> tuple[np.ndarray, Fields]:
        """The observable, (sample, time), and the fields, (sample, time, y, x)."""


@dataclass(frozen=True)
class _Ladder:
    """Levels that ordinary samples reach, the rungs beyond them, and the move from each rung."""

    common: list[float]
    rungs: list[float]
    moves: list[float]


def climb(
    sampler: Sampler,
    level: float,
    examples: Sequence[Examples],
    *,
    chains: int,
    each: Callable[[Sequence[Callable[[], Any]]], list[Any]],
    report: Callable[[float], None],
) -> Estimate:
    """A pilot run fixes the levels and the sizes of the moves, so the repeats are unbiased.

    Args:
        examples: For each repeat, where its example goes. Its generator is the repeat's too.
        chains: Samples that are kept at each level.
        each: Runs the repeats.
        report: Called with each share of the work as it is done.
    """
    runs, (ordinary, one) = len(examples) + 1, sampler.costs

    def climber(generator: np.random.Generator, rungs: int) -> _Climber:
        cost = ordinary + rungs * chains * CHAIN * one
        return _Climber(sampler, generator, chains, lambda made: report(made / cost / runs))

    ladder = _pilot(climber(examples[0].generator.spawn(1)[0], _USUAL_RUNGS), level)
    count = len(ladder.rungs)
    found = each(
        [partial(_repeat, climber(own.generator, count), ladder, level, own) for own in examples]
    )
    levels = np.array([*ladder.common, *ladder.rungs, level])
    made = runs * (ordinary + count * chains * CHAIN * one)
    return Estimate.of_repeats(levels, np.array(found), made)


def _pilot(climber: "_Climber", level: float) -> _Ladder:
    climber.begin(np.inf)
    periods = 2.0 * CHAIN ** np.arange(12)
    common = np.quantile(climber.values, 1 - 1 / periods)
    rungs, moves, move = list[float](), list[float](), climber.sampler.first_move
    while 2 * np.count_nonzero((peaks := np.sort(climber.values.max(1))) > level) < climber.chains:
        rung = float(peaks[max(0, len(peaks) - climber.chains - 1)])
        if not climber.probability(rung) > _RAREST:
            raise GreyswanError(
                f"the model passes {rung:.6g} less than once in {1 / _RAREST:.0e} snapshots, "
                "or never; choose a less extreme --level"
            )
        rungs.append(rung)
        moves.append(move)
        accepted = climber.rise(rung, move, np.inf)
        move = float(np.clip(move * np.exp(1.5 * (accepted - _ACCEPTED)), 0.01, 1))
    return _Ladder(np.unique(common[common < [*rungs, level][0]]).tolist(), rungs, moves)


def _repeat(climber: "_Climber", ladder: _Ladder, level: float, examples: Examples) -> list[float]:
    levels = [*ladder.rungs, level]
    climber.begin(levels[0])
    found = [climber.probability(one) for one in (*ladder.common, levels[0])]
    for rung, move, following in zip(ladder.rungs, ladder.moves, levels[1:], strict=True):
        if found[-1]:
            climber.rise(rung, move, following)
        found.append(climber.probability(following))
    if found[-1]:
        climber.offer(level, examples)
    return found


@dataclass
class _Climber:
    """Samples that lie beyond the last level, whose chance is `mass`.

    It holds the values of them all, but the causes of only as many as go on to the next level: a
    random choice among those beyond it, or while it is not yet known, the strongest.
    """

    sampler: Sampler
    generator: np.random.Generator
    chains: int
    report: Callable[[float], None]
    mass: float = 1.0

    def probability(self, level: float) -> float:
        """That one snapshot is beyond a level."""
        return self.mass * float((self.values > level).mean())

    def begin(self, following: float) -> None:
        self._keep(self.sampler.fresh(self.generator), following, cost=None)

    def rise(self, level: float, move: float, following: float) -> float:
        """Resample from those beyond a level, and move them. Returns the share of moves kept."""
        self.mass *= float((self.values.max(1) > level).mean())
        accepted = []

        def walk(causes: Causes, values: np.ndarray) -> Batches:
            for _ in range(CHAIN):
                moved = self.sampler.nudge(causes, move, self.generator)
                found = self.sampler.draw(moved)[0]
                accepted.append(is_kept := found.max(1) > level)
                causes = {name: _where(is_kept, moved[name], causes[name]) for name in causes}
                yield causes, (values := _where(is_kept, found, values))

        self._keep(walk(*self._beyond(level, self.chains)), following, self.sampler.costs[1])
        return float(np.mean(accepted))

    def offer(self, level: float, examples: Examples) -> None:
        """Offer one event, so that the examples come from different repeats."""
        values, fields = self.sampler.draw(self._beyond(level, CHAIN)[0])
        if len(passed := np.argwhere(values > level)):
            place = tuple(self.generator.choice(passed, 1).T)
            chosen = {name: array[place] for name, array in fields.items()}
            examples.offer(values[place], np.array([self.probability(level)]), chosen)

    def _beyond(self, level: float, count: int) -> tuple[Causes, np.ndarray]:
        passed = [pair for pair in self.kept if pair[1].max() > level]
        causes, values = zip(*(passed[row % len(passed)] for row in range(count)), strict=True)
        stacked = {name: np.stack([own[name] for own in causes]) for name in causes[0]}
        return stacked, np.stack(values)

    def _keep(self, batches: Batches, following: float, cost: int | None) -> None:
        every = []

        def samples() -> Iterator[tuple[Causes, np.ndarray]]:
            for causes, values in batches:
                every.append(values)
                self.report(len(values) * (cost or values.shape[1]))
                for row, own in enumerate(values):
                    yield {name: array[row].copy() for name, array in causes.items()}, own

        def rank(sample: tuple[Causes, np.ndarray]) -> tuple[bool, float, float]:
            peak = float(sample[1].max())
            return peak > following, min(peak, following), self.generator.random()

        self.kept = heapq.nlargest(self.chains, samples(), key=rank)
        self.values = np.concatenate(every)


def _where(rows: np.ndarray, chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(rows.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, others)
