"""Diffusion over a record's own modes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.emulator import Emulator, Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.gridded.basis import Basis, Memory
from greyswan.emulators.gridded.canvas import Canvas
from greyswan.emulators.gridded.filler import Filler
from greyswan.emulators.gridded.marginals import Marginals
from greyswan.emulators.modes import fixed_once_trained
from greyswan.emulators.muon import compact_phase
from greyswan.emulators.samplers import SAMPLERS
from greyswan.errors import GreyswanError
from greyswan.fields.domain import SOLENOIDAL, Domain
from greyswan.flow.symmetries import Symmetries

MOST_SIDE = 1024
_MEASURED = 1 << 24  # The most values that modes are measured from.
_LAST = 0.1  # The level of the noise that the last step removes.
_CAUTIONS = 0.0, 0.4, 0.8, 1.2
_TRIAL = 60  # Snapshots in a trial run.
_COMPARED = 0.5, 0.9, 0.99  # Quantiles of its peaks.
_IDLE = 0.03  # A slope below this cannot move the climate.
_CYCLES = [1, 2, 7, 8]  # The terms that the network sees: the year's and the day's first harmonic.


class GriddedEmulator(Emulator):
    """Static or dynamic. Its state is a row: the fields as they are, then the two clock phases.

    What is drawn is the standardised anomaly, less a linear forecast if the emulator is dynamic.
    As in `ModalDiffusion`, its Gaussian part is exact and a network learns the rest. If the
    network does no better than that part on held-out data, it is left out.

    A rollout's errors build on each other. So the network also learns from past snapshots that are
    disturbed, and is told by how much, which teaches it to return to the record's climate.

    Attributes:
        span: The least and greatest log σ of the noise.
        solenoidal: Whether u and v are kept without divergence, as the record's are.
        caution: The disturbance, in typical departures, that it is told of in a rollout.
    """

    span: Tensor
    solenoidal: Tensor
    caution: Tensor

    def __init__(
        self, domain: Domain, symmetries: Symmetries, kind: str, *, width: int = 32
    ) -> None:
        super().__init__(domain.grid, symmetries, kind, {"width": width})
        if max(domain.grid.shape) > MOST_SIDE:
            raise GreyswanError(
                f"an emulator takes up to {MOST_SIDE} cells a side; coarsen the grid"
            )
        self.domain, self.given, count = domain, domain.variables, len(domain.variables)
        self.shape = count, *self.grid.shape
        along_y, along_x = map(math.gcd, symmetries.repeats, self.grid.shape)
        self.sampler, self.steps = "multistep", 14
        self.starts = torch.zeros(len(self.starts), math.prod(self.shape) + 2)
        self.marginals, self.basis = (
            Marginals(count, self.grid, (along_y, along_x)),
            Basis(self.shape),
        )
        self.filler = Filler(self.shape)
        self.memory = Memory(self.shape) if kind == "dynamic" else None
        inputs = (2 + (kind == "dynamic")) * count + len(_CYCLES) + 2
        self.canvas = Canvas(domain, (along_y, along_x), inputs, 2 * count, width)
        self.register_buffer("span", torch.tensor([-1.0, 1.0]))
        self.register_buffer("caution", torch.zeros(()))
        self.register_buffer("solenoidal", torch.tensor(False))

    @property
    def batch(self) -> int:
        """As many snapshots as keep a core busy."""
        return int(np.clip((1 << 13) // self.canvas.cells, 8, 256))

    @fixed_once_trained
    def is_gaussian(self) -> bool:
        return not self.canvas.network.head.weight.any()

    def default_steps(self, snapshots: int) -> int:
        return int(np.clip(80 * snapshots // self.batch, 200, 4000))

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        self.sampler, self.steps = sampler or self.sampler, steps or self.steps
        return self.sampler, self.steps

    def findings(self, spacing: float) -> dict[str, str | float]:
        marginals = self.marginals
        floors = zip(
            self.given, marginals.floored.flatten(), marginals.floor.flatten(), strict=True
        )
        return {
            "floors": ", ".join(f"{name} ≥ {floor:.6g}" for name, has, floor in floors if has),
            "seasons": bool(marginals.used[_CYCLES[0]]),
            "time_of_day": bool(marginals.used[_CYCLES[2]]),
            "incompressible": bool(self.solenoidal),
            "network": not self.is_gaussian(),
            "caution": float(self.caution),
        }

    def phases(self) -> list[Phase]:
        options = {"share": 1, "span": 1 + (self.kind == "dynamic"), "batch": self.batch}
        return [
            compact_phase(
                "denoiser", self.canvas, self._loss, prepare=self._prepare, optional=True, **options
            )
        ]

    @torch.no_grad()
    def finish(self, training: Examples) -> None:
        """Keep the caution, or the lack of a network, whose peaks are most like the record's."""
        super().finish(training)
        head = self.canvas.network.head.weight
        if head.square().sum(1).mean().sqrt() < _IDLE:
            return
        rows = training.evenly(1, max(64, _MEASURED // math.prod(self.shape)))[:, 0].to(self.device)
        real, generator = self._peaks(rows), np.random.default_rng(0)
        shares = real.new_tensor(_COMPARED)

        def misfit(caution: float) -> float:
            self.caution.fill_(caution)
            state, peaks = None, []
            for step in range(_TRIAL):
                if state is None or self.memory is None:  # Each member stays in one season.
                    places = (np.arange(self.batch) + generator.random()) / self.batch * len(rows)
                    state = rows[places.astype(int)]
                noise = Noise([generator] * len(state), self.device, state[:, -2:].cpu().numpy())
                state = self.draw(state, noise)
                peaks += [self._peaks(state)] * (self.memory is None or step >= _TRIAL // 2)
            errors = torch.cat(peaks).quantile(shares, dim=0) - real.quantile(shares, dim=0)
            return float((errors.abs() / real.std(0).clamp(min=1e-6)).mean().nan_to_num(math.inf))

        cautions = _CAUTIONS if self.memory else _CAUTIONS[:1]
        misfits, learned = [misfit(caution) for caution in cautions], head.clone()
        head.zero_()
        if min(misfits) < misfit(0):
            head.copy_(learned)
            self.caution.fill_(cautions[int(np.argmin(misfits))])

    def _peaks(self, rows: Tensor) -> Tensor:
        """Each variable's largest and smallest anomaly, turned so that larger is rarer."""
        anomalies = self.marginals.standardise(self.decode(rows), rows[:, -2:])
        lowest = -anomalies.amin((2, 3))[:, ~self.marginals.floored.flatten()]
        return torch.cat([anomalies.amax((2, 3)), lowest], dim=1)

    def encode(self, snapshots: Tensor) -> Tensor:
        return snapshots

    def decode(self, state: Tensor) -> Tensor:
        return state[:, :-2].unflatten(1, self.shape)

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        phases = noise.phases()
        expected, context = self._forecast(previous, phases, noise)

        def white() -> Tensor:
            return noise.normal(*self.shape)

        if self.is_gaussian():
            modes = self.basis.to_modes(white())
        else:
            levels = torch.linspace(1, _LAST, self.steps, device=self.device)
            angles = torch.cat([self._angles(levels), torch.zeros_like(self.basis.deviation)[None]])
            modes = SAMPLERS[self.sampler](
                lambda y, step: self._slope(y, levels[step, None], angles[step, None], context),
                angles,
                lambda: self.basis.to_modes(white()),
            )
        anomalies = expected + self.basis.to_fields(modes * self.basis.deviation)
        fields = self.marginals.restore(anomalies, phases)
        return torch.cat([self._projected(fields).flatten(1), phases], dim=1)

    def _prepare(self, training: Examples) -> None:
        fields, generator = self.decode(training.snapshots), np.random.default_rng(0)
        if self.marginals.shifts != (1, 1) and fields[0].isnan().any():
            raise GreyswanError(
                "masked fields have no shifts that leave them alone; drop --symmetries"
            )
        self.marginals.measure(fields, training.snapshots[:, -2:])
        most = max(64, _MEASURED // fields[0].numel())
        windows = training.evenly(1 + (self.kind == "dynamic"), most).to(self.device)
        windows, noise = (
            self._shifted(windows, generator),
            Noise([generator] * len(windows), self.device),
        )
        if self.marginals.has_floor():
            self.filler.measure(*self._unfilled(windows[:, 0], noise))
        anomalies = [self._anomalies(rows, noise) for rows in windows.unbind(1)]
        if self.memory is not None:
            self.memory.measure(*anomalies)
        self.basis.measure(anomalies[-1] - (self.memory(anomalies[0]) if self.memory else 0))
        logs = self.basis.deviation.log().flatten()
        low = logs.sort().values[len(logs) // 10].maximum(logs.max() - 7)
        self.span = torch.stack([low - 2, logs.max() + 1.5])
        if {"u", "v"} <= set(self.given) and all(self.domain.periodic):
            u, v = (fields[:: 1 + len(fields) // 64, self.given.index(name)] for name in "uv")
            self.solenoidal.fill_(self.domain.divergence(u.numpy(), v.numpy()) <= SOLENOIDAL)

    def _loss(self, windows: Tensor, generator: np.random.Generator, _: float) -> Tensor:
        """The squared error of the slope, in the modes that are taking shape at each level."""
        count = len(windows)
        windows, noise = self._shifted(windows, generator), Noise([generator] * count, self.device)
        previous = windows[:, 0] if self.memory else None
        sizes = self.span.new_tensor(generator.uniform(-0.4, 1.5, (count, 1, 1, 1)).clip(0))
        expected, context = self._forecast(previous, windows[:, -1, -2:], noise, sizes)
        departures = self._anomalies(windows[:, -1], noise) - expected
        clean = self.basis.to_modes(departures) / self.basis.deviation
        levels = self.span.new_tensor((np.arange(count) + generator.random(count)) / count)
        angles, white = self._angles(levels), self.basis.to_modes(noise.normal(*self.shape))
        cos, sin = angles.cos(), angles.sin()
        slope = self._slope(cos * clean + sin * white, levels, angles, context)
        errors, weights = (slope - (cos * white - sin * clean)).square(), (cos * sin).square()
        return ((errors * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3))).mean()

    def _slope(self, y: Tensor, levels: Tensor, angles: Tensor, context: Tensor) -> Tensor:
        """The network sees the Gaussian estimate and the band that is now taking shape."""
        cos, sin, deviation = angles.cos(), angles.sin(), self.basis.deviation
        inward, outward = (torch.stack([deviation * f, cos * sin], dim=1) for f in (cos, sin))
        outward = outward * (0.5 * _size(cos * sin)[:, None] / _size(outward * cos[:, None]))
        fields = self.basis.to_fields(inward / _size(inward) * y[:, None]).flatten(1, 2)
        learned = self.canvas(torch.cat([fields, context], dim=1), 4 * levels - 2)
        return (self.basis.to_modes(learned.unflatten(1, (2, -1))) * outward).sum(1)

    def _forecast(
        self, previous: Tensor | None, phases: Tensor, noise: Noise, disturbed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The linear forecast of the anomalies, and the fields that the network is given."""
        shape = len(phases), -1, *self.grid.shape
        terms = self.marginals.terms(phases)
        cycles = torch.stack([terms[:, term] for term in _CYCLES], 1)[..., None, None].expand(shape)
        context = [cycles, self.marginals.mask.float().mean(0).expand(shape[0], 1, -1, -1)]
        told = self.caution if disturbed is None or previous is None else disturbed
        context.append(told.expand(shape[0], 1, *self.grid.shape))
        if previous is None or self.memory is None:
            return phases.new_zeros(()), torch.cat(context, dim=1)
        before = self._anomalies(previous, noise)
        if disturbed is not None:
            before = before + disturbed * self.basis.to_fields(
                self.basis.deviation * noise.normal(*self.shape)
            )
        return self.memory(before), torch.cat([*context, before], dim=1)

    def _anomalies(self, rows: Tensor, noise: Noise) -> Tensor:
        if self.marginals.has_floor():
            return self.filler(*self._unfilled(rows, noise))
        return self.marginals.standardise(self.decode(rows), rows[:, -2:])

    def _unfilled(self, rows: Tensor, noise: Noise) -> tuple[Tensor, Tensor, Callable[[], Tensor]]:
        given, white = (self.decode(rows), rows[:, -2:]), partial(noise.normal, *self.shape)
        return self.marginals.standardise(*given), self.marginals.ceilings(*given), white

    def _angles(self, levels: Tensor) -> Tensor:
        sigma = (self.span[0] + levels * (self.span[1] - self.span[0])).exp()
        return torch.atan2(sigma[:, None, None, None], self.basis.deviation)

    def _shifted(self, windows: Tensor, generator: np.random.Generator) -> Tensor:
        """Each window moved by a random one of the declared shifts."""
        if self.marginals.shifts == (1, 1):
            return windows
        counts, fields = np.array(self.marginals.shifts), windows[..., :-2].unflatten(2, self.shape)
        moves = generator.integers(counts, size=(len(windows), 2)) * (self.grid.shape // counts)
        moved = [own.roll(move, (-2, -1)) for own, move in zip(fields, moves.tolist(), strict=True)]
        return torch.cat([torch.stack(moved).flatten(2), windows[..., -2:]], dim=2)

    @fixed_once_trained
    def _projection(self) -> tuple[Tensor, Tensor] | None:
        """If the velocity has no divergence: where v and u are, and the wavenumbers."""
        if not self.solenoidal:
            return None
        pair = torch.tensor([self.given.index(name) for name in "vu"], device=self.device)
        return pair, self.span.new_tensor(np.array(self.domain.wavenumbers))

    def _projected(self, fields: Tensor) -> Tensor:
        if not (projection := self._projection()):
            return fields
        pair, k = projection
        spectra = torch.fft.rfft2(fields[:, pair])
        spectra -= k * (k * spectra).sum(1, keepdim=True) / k.square().sum(0).clamp(min=1e-37)
        fields[:, pair] = torch.fft.irfft2(spectra, s=self.grid.shape)
        return fields


def _size(modes: Tensor) -> Tensor:
    return modes.square().mean((-3, -2, -1), keepdim=True).sqrt().clamp(min=1e-12)
