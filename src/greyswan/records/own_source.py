"""A user's own emulator as a source of snapshots.

A static one has `sample(count, generator)`, and a dynamic one `step(fields, generator)`. Fields go
in and out as {name: array of (count, y, x)}. A method with a parameter `time` also gets the time of
each snapshot that it is to make.
"""

import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import Domain, plain
from greyswan.flow.diagnostics import Fields
from greyswan.flow.symmetries import Symmetries
from greyswan.outputs import DeadEndError
from greyswan.records.streaming import block_for
from greyswan.stats.summary import Arrays


def kind_of(model: Any) -> str:
    if not hasattr(model, "step") and not hasattr(model, "sample"):
        raise GreyswanError(
            f"a {type(model).__name__} is not a model; give a model's folder, or an object with "
            "sample(count, generator) or step(fields, generator)"
        )
    return "dynamic" if hasattr(model, "step") else "static"


def _call(method: Any, first: Any, generator: np.random.Generator, times: np.ndarray) -> Fields:
    extra = {"time": times} if "time" in inspect.signature(method).parameters else {}
    made = method(first, generator, **extra)
    if isinstance(made, xr.Dataset):
        made = made.transpose(..., "y", "x", missing_dims="ignore")
    fields = made if isinstance(made, Mapping) else {"value": made}
    arrays = {
        plain(name): np.array(np.asarray(values), np.float32) for name, values in fields.items()
    }
    return {name: a[:, None, None] if a.ndim == 1 else a for name, a in arrays.items()}


def declaration_from(model: Any) -> Declaration:
    """All that a static model's samples show of its system."""
    fields = _call(model.sample, 2, np.random.default_rng(0), np.array([1.0, 2.0]))
    y, x = (
        tuple(map(float, range(side))) for side in (1, 1, *next(iter(fields.values())).shape)[-2:]
    )
    domain = Domain(variables=tuple(fields), units=("",) * len(fields), y=y, x=x)
    return Declaration(grid=domain.grid, spacing=1.0, symmetries=Symmetries(), fields=domain)


class OwnSource:
    """Members of a dynamic model step together. One that is no longer finite is lost.

    Args:
        initial: Fields from which the members start in turn. They also show what is masked.
        start: The time of the first snapshot.
    """

    def __init__(
        self, model: Any, declared: Declaration, initial: Fields | None, *, seed: int, start: float
    ) -> None:
        self.model, self.declared, self.initial = model, declared, initial
        self.seed, self.first_time, self.is_dynamic = seed, start, kind_of(model) == "dynamic"
        self.given = tuple(initial) if initial else declared.domain.variables
        self.group, self.block = 64 if self.is_dynamic else 1, min(block_for(declared.grid), 512)
        self.largest: dict[str, float] = {}

    @property
    def identity(self) -> str:
        """A digest of its first snapshots, which tells one model from another."""
        fields = self.advance(self.start(range(1)), range(1), 0, 2)
        return hashlib.sha256(np.array(list(fields.values())).tobytes()).hexdigest()[:16]

    def start(self, members: range) -> Arrays:
        initial = self.initial if self.is_dynamic and self.initial else {}
        return {name: values[np.array(members) % len(values)] for name, values in initial.items()}

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        generator = np.random.default_rng([self.seed, members.start, first < 0, abs(first)])
        times = self.first_time + (first + np.arange(count)) * self.declared.spacing
        if not self.is_dynamic:
            drawn = self._checked(_call(self.model.sample, count, generator, times), count)
            return {name: values[None] for name, values in drawn.items()}
        frames = []
        for time in times:
            given = {name: values.copy() for name, values in state.items()}
            with np.errstate(all="ignore"):  # A member that is being lost may overflow.
                made = _call(self.model.step, given, generator, np.full(len(members), time))
            state.update(self._checked(made, len(members)))
            frames.append(dict(state))
        return {name: np.stack([frame[name] for frame in frames], axis=1) for name in self.given}

    def _checked(self, fields: Fields, count: int) -> Fields:
        if len(fields) == len(self.given) == 1:
            fields = {self.given[0]: next(iter(fields.values()))}
        shape = count, *self.declared.grid.shape
        if any(name not in fields or fields[name].shape != shape for name in self.given):
            raise DeadEndError(
                f"the model returned { ({name: a.shape for name, a in fields.items()}) }; "
                f"return {', '.join(self.given)}, each of shape {shape}"
            )
        for name in self.given:
            mask = (
                np.isnan(self.initial[name][0] if self.initial else fields[name])
                .reshape(-1, *shape[1:])
                .all(0)
            )
            fields[name][:, mask] = np.nan
            fields[name][~np.isfinite(fields[name][:, ~mask]).all(1) | mask.all()] = np.inf
        return {name: fields[name] for name in self.given}
