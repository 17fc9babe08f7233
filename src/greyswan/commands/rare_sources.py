"""What `rare` may be asked about: a model, a flow, or a user's own object."""

import os
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr

from greyswan.commands.sample import load_model, own_model
from greyswan.emulators.emulator import Noise
from greyswan.emulators.saved import DESCRIPTION, SHIPPED, Model
from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.flow.diagnostics import Fields
from greyswan.flow.presets import Flow
from greyswan.rare_events.branching import Runs
from greyswan.rare_events.guiding import Guided
from greyswan.records import reading
from greyswan.records.driven import KickedSolver, SeededEmulator
from greyswan.records.emulator_source import BURN_IN, EmulatorSource
from greyswan.records.populations import Event
from greyswan.records.solver_source import SolverSource
from greyswan.tasks import side_by_side

_MOST_NOISE = 1 << 18  # Values in one sample's noise, all of which guiding must hold.


@dataclass(frozen=True, kw_only=True)
class System:
    """Whatever makes the snapshots.

    Attributes:
        source: Makes one with a given seed.
        model: Set if it is one of ours.
    """

    declared: Declaration
    source: Callable[[int], Any]
    spin_up: int
    is_solver: bool = False
    model: Model | None = None
    device: str = "cpu"

    @property
    def method(self) -> str:
        """The best that suits it."""
        return "splitting" if self.declared.sequential else "guided" if self.model else "direct"

    @property
    def runs(self) -> Runs | None:
        """If it is one of our own flows that step in time, its members."""
        if self.is_solver:
            return KickedSolver(self.source, self.spin_up)
        is_stepped_flow = self.model and self.declared.sequential and self.declared.is_flow
        return SeededEmulator(self.source, self.spin_up) if is_stepped_flow else None

    def each(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run tasks, in turn if the model is a user's, which may not be safe in threads."""
        is_ours = self.is_solver or self.model
        return side_by_side(tasks, device=self.device) if is_ours else [task() for task in tasks]

    def guided(self, event: Event, chains: int) -> Guided:
        model = self.model
        assert model is not None

        @torch.no_grad()
        def draw(values: np.ndarray, noise: _Held | None = None) -> tuple[np.ndarray, Fields]:
            made = model.emulator.decode(model.emulator.draw(None, noise or _Held(values, model)))
            fields = (field.contiguous().cpu().numpy() for field in made.unbind(1))
            given = dict(zip(model.emulator.given, fields, strict=True))
            return event.measure(given)[0], given

        trial = _Held(np.zeros((1, _MOST_NOISE), np.float32), model)
        draw(trial.values, trial)
        return Guided(draw, trial.used, chains)


class _Held(Noise):
    """Hands out given numbers, (sample, size), in place of random ones."""

    def __init__(self, values: np.ndarray, model: Model) -> None:
        super().__init__([], model.emulator.device)
        self.values, self.model, self.used = values, model, 0

    def normal(self, *shape: int) -> torch.Tensor:
        part = slice(self.used, self.used + int(np.prod(shape)))
        if part.stop > self.values.shape[1]:
            raise GreyswanError(
                f"a sample of this model takes over {_MOST_NOISE:,} random numbers, too many to "
                "steer; use --method direct"
            )
        self.used = part.stop
        return torch.from_numpy(self.values[:, part]).reshape(-1, *shape).to(self.device)

    def coins(self) -> torch.Tensor:
        return self.normal() > 0

    def phases(self) -> torch.Tensor:
        """Those of a snapshot taken evenly from the model's first year."""
        declared, share = self.model.declaration, ndtr(self.normal().cpu().numpy())
        times = self.model.start + np.floor(share * declared.cycle) * declared.spacing
        return torch.tensor(declared.clock.phases(times), dtype=torch.float32, device=self.device)


def system_of(given: Any, initial: reading.Data | None, device: str) -> System:
    if not isinstance(given, str | os.PathLike):
        own = own_model(given, initial, 0)
        return System(
            declared=replace(own.declared, sequential=own.is_dynamic),
            source=lambda seed: own_model(given, initial, seed),
            spin_up=BURN_IN * own.is_dynamic,
        )
    if initial is not None:
        raise GreyswanError("initial is for your own model; drop it")
    path = Path(given)
    if str(given) in ("jets", "paper") and not path.exists():
        return _of_flow(Flow(name=str(given)))
    if (path / "zarr.json").is_file() and "flow" in (record := reading.open_record(path)).attrs:
        flow = Flow.of(tomllib.loads(record.attrs["flow"]))
        return _of_flow(flow, observe=record.sizes["x"])
    if not (path / DESCRIPTION).is_file() and str(given) not in SHIPPED:
        raise GreyswanError(
            f"{given} is neither a model nor a flow; give a model, jets, paper, or a record that "
            "simulate made"
        )
    model = load_model(given, device)
    is_dynamic, (_, steps) = (
        model.emulator.kind == "dynamic",
        model.emulator.use_sampler(None, None),
    )
    return System(
        declared=replace(model.declaration, sequential=is_dynamic),
        source=lambda seed: EmulatorSource(model, seed=seed, steps=steps, start=model.start),
        spin_up=BURN_IN * is_dynamic,
        model=model,
        device=device,
    )


def _of_flow(flow: Flow, observe: int | None = None) -> System:
    cold, side = not flow.has_spun_up_states, observe or flow.grid

    def source(seed: int) -> SolverSource:
        return SolverSource(flow, seed=seed, observe=side, cold=cold)

    declared = Declaration(
        grid=source(0).observed, spacing=flow.spacing, symmetries=flow.symmetries
    )
    return System(declared=declared, source=source, spin_up=flow.spin_up(cold=cold), is_solver=True)
