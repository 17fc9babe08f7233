"""Splitting for a chaotic flow: cloning a run from well before its peak.

Clones of a flow take far longer to part than an extreme takes to build, so no present value says
which to clone. The score is therefore the model's own forecast: a sample is a state, the noise that
it then receives until clones have half parted, and the last fifth of the snapshots that follow.
A clone starts from the same state with some of that noise drawn again.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.fields.observables import running_mean
from greyswan.flow.diagnostics import Fields
from greyswan.rare_events.climbing import Batches, Causes

NOISE = 6  # Normal numbers for each member and snapshot.
_STRIDES = 5  # In the time that clones take to part.
_PARTED = 0.6  # Their mean square distance by then, as a share of that of unrelated snapshots.
_GROWTH = 1.5  # Later noise has less time to grow, so each stride's is moved this much further.
_PAIRS, _APART, _LONGEST = 16, 200, 1000

State = dict[str, np.ndarray]


class Runs(Protocol):
    """Members whose only randomness is the noise that they are given.

    Attributes:
        group: How many advance together.
        spin_up: The snapshots that `start` makes for each.
    """

    @property
    def group(self) -> int: ...
    @property
    def spin_up(self) -> int: ...

    def start(self, generator: np.random.Generator) -> State:
        """Typical states of one group."""

    def advance(self, state: State, noise: np.ndarray) -> Fields:
        """Update a group's state, given noise (member, time, NOISE). Returns its fields."""


@dataclass(frozen=True)
class Branching:
    """A sampler to `climb` with.

    Attributes:
        measure: The observable in fields (snapshot, y, x), before any running mean.
        window: The length of that mean.
        stride: Snapshots in a sample.
        length: Snapshots of ordinary runs for each repeat.
    """

    runs: Runs
    measure: Callable[[Fields], np.ndarray]
    window: int
    stride: int
    length: int
    first_move = 0.2

    @property
    def costs(self) -> tuple[int, int]:
        lead = self._strides * self.stride
        return self.length + self.runs.group * (self.runs.spin_up + lead), lead

    @property
    def _measured(self) -> int:
        return 1 + -(-(self.window - 1) // self.stride)

    @property
    def _strides(self) -> int:
        return _STRIDES - 1 + self._measured

    def fresh(self, generator: np.random.Generator) -> Batches:
        """Every stride of an ordinary run is a sample, whose lead is the strides before it."""
        runs, state = self.runs, self.runs.start(generator)
        past: deque[tuple[State, np.ndarray, np.ndarray]] = deque(maxlen=self._strides)
        for _ in range(-(-self.length // (runs.group * self.stride)) + self._strides - 1):
            before, noise = dict(state), _noise(generator, runs.group, self.stride)
            past.append((before, noise, self._values(runs.advance(state, noise))))
            if np.isnan(past[-1][2]).any():
                raise GreyswanError("the model loses members in ordinary runs; train it for longer")
            if len(past) == self._strides:
                states, noises, values = zip(*past, strict=True)
                yield {**states[0], "noise": np.stack(noises, 1)}, self._last_stride(values)

    def nudge(self, causes: Causes, move: float, generator: np.random.Generator) -> Causes:
        noise = causes["noise"]
        shares = (move * _GROWTH ** np.arange(self._strides).clip(max=_STRIDES - 1)) ** 2
        is_redrawn = generator.random(noise.shape[:3]) < shares[:, None]
        other = _noise(generator, *noise.shape[:3])
        return {**causes, "noise": np.where(is_redrawn[..., None], other, noise)}

    def draw(self, causes: Causes) -> tuple[np.ndarray, Fields]:
        values, last = [], []
        for first in range(0, len(causes["noise"]), self.runs.group):
            state = {name: array[first : first + self.runs.group] for name, array in causes.items()}
            made = [self.runs.advance(state, noise) for noise in state.pop("noise").swapaxes(0, 1)]
            values.append(self._last_stride(tuple(map(self._values, made[-self._measured :]))))
            last.append(made[-1])
        fields = {name: np.concatenate([own[name] for own in last]) for name in last[0]}
        return np.concatenate(values), fields

    def _values(self, fields: Fields) -> np.ndarray:
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in fields.items()}
        return self.measure(flat).reshape(-1, self.stride)

    def _last_stride(self, values: tuple[np.ndarray, ...]) -> np.ndarray:
        return running_mean(np.concatenate(values, axis=1), self.window)[:, -self.stride :]


def stride_for(runs: Runs, generator: np.random.Generator) -> tuple[int, int]:
    """The stride that suits how fast clones part, and the snapshots that finding it took."""

    def advance(state: State, snapshots: int) -> np.ndarray:
        fields = runs.advance(state, _noise(generator, runs.group, snapshots))
        return np.stack([array[:, -1] for array in fields.values()])

    state, pairs, unrelated = runs.start(generator), [], []
    last = advance(state, 1)
    for _ in range(-(-_PAIRS // runs.group)):
        before, last = last, [advance(state, _APART // 10) for _ in range(10)][-1]
        unrelated.append(np.mean((last - before) ** 2))
        pairs.append((dict(state), dict(state)))
    for stride in count(1):
        distances = [np.mean((advance(a, _STRIDES) - advance(b, _STRIDES)) ** 2) for a, b in pairs]
        if not np.mean(distances) <= _PARTED * np.mean(unrelated):
            break
        if stride * _STRIDES >= _LONGEST:
            raise GreyswanError(
                f"clones of this flow have not parted after {_LONGEST:,} snapshots, so splitting "
                "would not pay; use --method direct"
            )
    return stride, runs.group * (runs.spin_up + len(pairs) * (_APART + 2 * stride * _STRIDES))


def _noise(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return generator.standard_normal((*shape, NOISE), np.float32)
