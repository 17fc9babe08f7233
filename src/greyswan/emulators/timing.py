"""How long an emulator takes on this machine, measured before a long run is begun."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from greyswan.emulators.emulator import STARTING_STATES, Emulator, Noise, Phase

_BATCH = 4
_TIMED_WHOLE = 12  # Sampling steps.


def seconds_per_step(emulator: Emulator) -> float:
    """Of training, averaged over the phases. The weights are left as they were."""

    def step(phase: Phase) -> torch.Tensor:
        windows = emulator.starts.new_ones(phase.batch, phase.span, *emulator.starts.shape[1:])
        loss = phase.loss(windows, np.random.default_rng(0), 1.0)
        loss.backward()
        emulator.zero_grad()
        return loss.detach()

    return sum(phase.share * _seconds(partial(step, phase)) for phase in emulator.phases())


@torch.no_grad()
def seconds_per_snapshot(emulator: Emulator) -> float:
    """Of sampling as the emulator is set to, from a few of its steps."""
    sampler, steps = emulator.use_sampler(None, None)
    _, timed = emulator.use_sampler(sampler, steps if steps <= _TIMED_WHOLE else 2)
    batch = _BATCH if emulator.device.type == "cpu" else STARTING_STATES
    previous = emulator.encode(emulator.starts[:batch]) if emulator.kind == "dynamic" else None
    seconds = _seconds(
        lambda: emulator.draw(previous, Noise([np.random.default_rng(0)] * batch, emulator.device))
    )
    emulator.use_sampler(sampler, steps)
    return seconds / batch * steps / timed


def _seconds(work: Callable[[], torch.Tensor]) -> float:
    """The best of up to three runs: a quick first one is mostly libraries setting up."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 2:
        began = time.perf_counter()
        work().cpu()
        times.append(time.perf_counter() - began)
    return min(times)
