"""Steering a static sampler toward an event, through its noise.

A sample is a function of the Gaussian noise of all its steps. Samples beyond one level are kept,
and each one's noise is nudged, by a move that leaves the Gaussian unchanged, for as long as the
sample stays beyond that level. Each such sample carries the exact weight of its path: the product
of the shares that passed the levels so far. This is sequential Monte Carlo over nested events. It
needs no gradient, so it takes any observable.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import Fields
from greyswan.rare_events.estimates import Estimate, Examples

CHAIN = 8  # Samples from each one that is kept. A level is passed by one in this many.
_RAREST = 1e-15
_ACCEPTED = 0.35


@dataclass(frozen=True)
class Sampler:
    """`draw` turns noise, (sample, size), into the observable's values and the fields."""

    draw: Callable[[np.ndarray], tuple[np.ndarray, Fields]]
    size: int


def guide(
    sampler: Sampler,
    level: float,
    examples: Examples,
    *,
    members: int,
    repeats: int,
    seed: int,
    report: Callable[[float], None],
) -> Estimate:
    """A pilot run fixes the levels and the sizes of the moves, so the repeats are unbiased.

    Args:
        members: Samples at each level of each repeat.
    """
    chains, ladder = max(2, members // CHAIN), list[tuple[float, float]]()
    climb = _Climb(sampler, np.random.default_rng([seed, 0]), chains)
    move = 0.6
    while (rung := float(np.quantile(climb.values, 1 - 1 / CHAIN))) < level:
        if CHAIN ** -len(ladder) < _RAREST or not (climb.values > rung).any():
            raise GreyswanError(
                f"the model passes {rung:.6g} less than once in {CHAIN ** len(ladder):.0e} "
                "samples, or never; choose a less extreme --level"
            )
        ladder.append((rung, move))
        accepted = climb.rise(rung, move)
        move = float(np.clip(move * np.exp(1.5 * (accepted - _ACCEPTED)), 0.01, 1))
    found = np.zeros((repeats, len(ladder) + 1))
    for repeat, row in enumerate(found, start=1):
        report(repeat / (repeats + 1))
        climb = _Climb(sampler, np.random.default_rng([seed, repeat]), chains)
        for place, (rung, move) in enumerate(ladder):
            row[place] = climb.probability(rung)
            if not row[place]:
                break
            climb.rise(rung, move)
        row[-1] = climb.probability(level)
        climb.offer(level, examples)
    levels = np.array([*(rung for rung, _ in ladder), level])
    return Estimate.of_repeats(levels, found, (repeats + 1) * len(levels) * chains * CHAIN)


class _Climb:
    """Samples of the model, given that they lie beyond the last level, whose chance is `mass`."""

    def __init__(self, sampler: Sampler, generator: np.random.Generator, chains: int) -> None:
        self.sampler, self.generator, self.chains, self.mass = sampler, generator, chains, 1.0
        fresh = (self._normal() for _ in range(CHAIN))
        self._keep((noise, sampler.draw(noise)[0]) for noise in fresh)

    def probability(self, level: float) -> float:
        return self.mass * float((self.values > level).mean())

    def rise(self, level: float, move: float) -> float:
        """Resample from those beyond a level, and move them. Returns the share of moves kept."""
        self.mass, passed = self.probability(level), np.flatnonzero(self.values > level)
        chosen = np.resize(self.generator.permutation(passed), self.chains)
        accepted = []

        def walk(noise: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for _ in range(CHAIN):
                moved = (1 - move**2) ** 0.5 * noise + move * self._normal()
                found = self.sampler.draw(moved)[0]
                accepted.append(is_kept := found > level)
                noise = np.where(is_kept[:, None], moved, noise)
                yield noise, (values := np.where(is_kept, found, values))

        self._keep(walk(self.noise[chosen], self.values[chosen]))
        return float(np.mean(accepted))

    def offer(self, level: float, examples: Examples) -> None:
        """Offer one event, so that the examples come from different repeats."""
        if len(passed := np.flatnonzero(self.values > level)):
            values, fields = self.sampler.draw(self.noise[self.generator.choice(passed, 1)])
            examples.offer(values, np.array([self.probability(level)]), fields)

    def _normal(self) -> np.ndarray:
        return self.generator.standard_normal((self.chains, self.sampler.size), np.float32)

    def _keep(self, batches: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        self.noise, self.values = map(np.concatenate, zip(*batches, strict=True))
