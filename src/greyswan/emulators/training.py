"""The training loop that every model shares."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.emulator import Emulator, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.team import ALONE, Team
from greyswan.emulators.tensors import load_tensors, save_tensors
from greyswan.outputs import DeadEndError

CHECKPOINT_SECONDS = 10.0
_VALIDATIONS = 8  # Per phase.
_VALIDATION_WINDOWS = 96
_WARM_UP = 20  # Steps.


@dataclass(frozen=True)
class Budget:
    """How long to train: so many steps, or else so many seconds."""

    steps: int | None = None
    seconds: float = 0.0

    def spent(self, phase: Phase, state: "_State") -> float:
        """The share of a phase that is done. Every phase gets at least one step."""
        if self.steps is not None:
            return state.step / math.ceil(self.steps * phase.share)
        return state.seconds / (self.seconds * phase.share) if state.step else 0.0


@dataclass
class _State:
    phase: int = 0
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)
    history: dict[str, dict[str, Any]] = field(default_factory=dict)


def fit(
    emulator: Emulator,
    examples: Examples,
    budget: Budget,
    *,
    seed: int,
    checkpoint: Path,
    report: Callable[[float], None],
    learning_rate: float | None = None,
    team: Team = ALONE,
) -> dict[str, dict[str, Any]]:
    """Train, carrying on from `checkpoint` if it exists, and keep what validates best.

    Each step's randomness comes from the seed and the step's number, so a checkpoint needs no
    generator state and a resumed run equals an unbroken one.

    Args:
        report: Called after each step with the share of all the training that is done.
        learning_rate: The peak rate of each phase's first optimiser. The others keep in step.
        team: Each process draws its own share of a batch. Only the first writes checkpoints.

    Returns:
        Each phase's steps, seconds and validation losses.
    """
    training, validation = examples.split()
    phases = emulator.phases()
    state = _State()
    saved: dict[str, Tensor] = {}
    if checkpoint.exists():
        saved, notes = load_tensors(checkpoint)
        state = _State(**json.loads(notes["state"]))
        emulator.load_state_dict(_under("model", saved))
    for index in range(state.phase, len(phases)):
        phase, optimisers = phases[index], phases[index].optimisers()
        boost = learning_rate / optimisers[0].defaults["lr"] if learning_rate else 1
        best = _under("best", saved)
        if saved:
            _restore(optimisers, saved)
            saved = {}
        else:
            phase.prepare(training)
        if not phase.needed():
            state = _State(phase=index + 1, history=state.history)
            continue
        learned = phase.derive(training)
        starts = learned.starts(phase.span)
        held_out = phase.derive(validation).evenly(
            phase.span, max(_VALIDATION_WINDOWS, 4 * phase.batch)
        )
        if phase.optional and not state.losses:
            state.losses.append(_validate(emulator, phase, held_out))
            best = _weights(emulator)
        clock = last_saved = time.monotonic()
        while (spent := budget.spent(phase, state)) < 1:
            generator = np.random.default_rng([seed, index, state.step, team.rank])
            windows = learned.windows(generator.choice(starts, team.share(phase.batch)), phase.span)
            factor = boost * phase.schedule(spent) * min(1, (state.step + 1) / _WARM_UP)
            phase.loss(windows.to(emulator.device), generator, spent).backward()
            team.average_gradients(emulator)
            _step(optimisers, factor)
            now = time.monotonic()
            seconds = state.seconds + now - clock
            state.seconds = seconds if budget.steps else team.leaders(seconds)
            state.step, clock = state.step + 1, now
            spent = min(1, budget.spent(phase, state))
            if spent == 1 or spent * _VALIDATIONS >= len(state.losses) + 1 - phase.optional:
                state.losses.append(_validate(emulator, phase, held_out))
                if state.losses[-1] == min(state.losses):
                    best = _weights(emulator)
            if team.leads and now - last_saved > CHECKPOINT_SECONDS:
                _save(checkpoint, emulator, best, optimisers, state)
                last_saved = now
            report(sum(earlier.share for earlier in phases[:index]) + spent * phase.share)
        emulator.load_state_dict(best)
        done = {
            "steps": state.step,
            "seconds": round(state.seconds, 1),
            "validation_loss": state.losses,
        }
        state = _State(phase=index + 1, history={**state.history, phase.name: done})
    emulator.finish(training)
    return state.history


def _weights(emulator: Emulator) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in emulator.state_dict().items()}


def _step(optimisers: list[torch.optim.Optimizer], factor: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * factor
        optimiser.step()
        optimiser.zero_grad()


@torch.no_grad()
def _validate(emulator: Emulator, phase: Phase, windows: Tensor) -> float:
    """The loss on held-out snapshots, with the same noise every time."""
    generator = np.random.default_rng(0)
    batches = windows.to(emulator.device).split(phase.batch)
    total = sum(float(phase.loss(batch, generator, 0.0)) * len(batch) for batch in batches)
    loss = total / len(windows)
    if not math.isfinite(loss):
        raise DeadEndError(
            "training diverged; check the record for wild values, or try another --seed"
        )
    return loss


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        key.split("/", 1)[1]: value
        for key, value in tensors.items()
        if key.startswith(f"{prefix}/")
    }


def _save(
    path: Path,
    emulator: Emulator,
    best: dict[str, Tensor],
    optimisers: list[torch.optim.Optimizer],
    state: _State,
) -> None:
    groups = {"model": emulator.state_dict(), "best": best}
    for number, optimiser in enumerate(optimisers):
        groups |= {
            f"{number}/{index}": held for index, held in optimiser.state_dict()["state"].items()
        }
    tensors = {
        f"{group}/{name}": value for group in groups for name, value in groups[group].items()
    }
    save_tensors(path, tensors, {"state": json.dumps(asdict(state))})


def _restore(optimisers: list[torch.optim.Optimizer], saved: dict[str, Tensor]) -> None:
    for number, optimiser in enumerate(optimisers):
        own = _under(str(number), saved)
        states = {int(index): _under(index, own) for index in {key.split("/")[0] for key in own}}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
