"""The code that a GPU runs, on PyTorch's `meta` device. That holds no values, so it refuses any
tensor that is left on the CPU, and any attempt to read a result back.
"""

import dataclasses

import numpy as np
import pytest
import torch

from greyswan.emulators.emulator import Noise
from greyswan.emulators.saved import build
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import Domain
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

META, GRID = torch.device("meta"), Grid(16, 16)
FLOW = Declaration(grid=GRID, spacing=1, symmetries=Symmetries.of_forcing(4, 4))
FIELDS = dataclasses.replace(
    FLOW,
    symmetries=Symmetries(),
    fields=Domain(
        variables=("u", "v"),
        units=("", ""),
        y=tuple(GRID.y),
        x=tuple(GRID.x),
        periodic=(True, True),
    ),
)


def moved(value):
    if isinstance(value, torch.Tensor):
        return value.to(META)
    if dataclasses.is_dataclass(value):
        return type(value)(**{name: moved(part) for name, part in vars(value).items()})
    return type(value)(map(moved, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("model", "declared"), [("compact", FLOW), ("paper", FLOW), ("compact", FIELDS)]
)
@torch.no_grad()
def test_a_rollout_never_waits_for_the_host(model, declared, kind, monkeypatch):
    emulator = build(model, kind, declared, width=8).eval()
    emulator.use_sampler("few-step", 2)
    for name, flag in emulator.state_dict().items():  # Take every branch.
        if name.endswith(("miss", "solenoidal", "floored", "mask", "head.weight")):
            flag.fill_(1)
    generators = [np.random.default_rng(0)] * 3
    snapshots = torch.ones(3, 2 * 16 * 16 + 2) if declared.fields else torch.ones(3, 16, 9) + 0j
    state = emulator.encode(snapshots) if kind == "dynamic" else None
    emulator.draw(state, Noise(generators, emulator.device))
    for module in emulator.to(META).modules():  # What the first step worked out once and for all.
        module._fixed = {key: moved(value) for key, value in vars(module).get("_fixed", {}).items()}
    monkeypatch.setattr("greyswan.emulators.emulator._seeded", lambda *_: None)
    fields = emulator.decode(emulator.draw(moved(state), Noise(generators, META)))
    assert fields.is_meta and fields.shape == (3, len(emulator.given), 16, 16)
