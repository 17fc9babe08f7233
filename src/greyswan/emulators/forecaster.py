"""The compact dynamic model's estimate of the next snapshot's mean.

A network that outputs the change in a field must learn to carry each vortex along, and does that
worst for the strongest, which it has seen least. Here the field is moved by a learned displacement,
so a vortex of any strength arrives whole, and the network only corrects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.bending import bend
from greyswan.emulators.modes import Modes, fixed_once_trained, power
from greyswan.emulators.resampling import to_modes, to_points
from greyswan.emulators.warp import prefilter, warp

_STAGES = 2
_CLEAN_SHARE = 0.3  # The first part of training sees true snapshots only.
_COHERENT = 0.9  # The correlation between snapshots from which a mode counts as a wave.
_WORTH_MOVING = 0.9  # The share of the error that a move may leave, to be started from.
_SEARCHED, _FITTED = 16, 256  # Pairs that choose the displacement's size, and start the rest.


@dataclass(frozen=True)
class _Filters:
    """Factors on each mode, worked out from the weights."""

    linear: Tensor
    offset: Tensor
    carry: Tensor
    between: Tensor
    inward: Tensor
    outward: Tensor


class Forecaster(nn.Module):
    """Two stages with the same weights, each a move of the field between two linear maps.

    The displacement is the field's own velocity times a learned factor for each mode, plus two
    outputs of a network on a coarse grid. A third output is added to the field.

    Attributes:
        reach: The factor on the velocity that training starts from.
        turn: The same for the angle by which each mode turns in a snapshot.
        push: The same for what is added to each mode.
        leftover: Each mode's error at that start, which sets the scale of all that is learned.
        correction: A factor on the input, set after training, that leaves no error in step with it.
    """

    reach: Tensor
    turn: Tensor
    push: Tensor
    size: Tensor
    leftover: Tensor
    correction: Tensor
    spline: Tensor
    fine_spline: Tensor
    spilled: Tensor
    steady: Tensor

    def __init__(self, modes: Modes, *, widths: Sequence[int]) -> None:
        super().__init__()
        grid, shape = modes.grid, modes.grid.modal_shape
        self.modes, self.coarse, self.fine = modes, modes.coarsened(), grid.dealiased
        self.network = self.coarse.network(3, 3, widths, 1, conditioned=False)
        self.per_mode = nn.Parameter(torch.zeros(5, *shape))
        self.overall = nn.Parameter(torch.zeros(5))
        self.register_buffer("reach", torch.zeros(()))
        self.register_buffer("turn", torch.zeros(shape))
        for name in ("push", "correction"):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.complex64))
        for name in ("size", "leftover"):
            self.register_buffer(name, torch.ones(shape))
        spline = prefilter(self.fine) * self.fine.kept / np.prod(self.fine.shape)
        tables = {
            "spline": self.fine.resize(spline, grid),
            "fine_spline": spline,
            "spilled": self.fine.kept & ~grid.resize(grid.kept, self.fine),
            "steady": modes.symmetries.invariant_modes(grid) & grid.kept,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table).float(), persistent=False)

    @torch.no_grad()
    def measure(self, pairs: Tensor) -> None:
        """Find where to start training, from consecutive snapshots, (pair, 2, ky, kx)."""
        modes = self.modes
        self.size = modes.deviation(pairs[:, 0])
        self.leftover = 1e-3 * self.size
        few, some = (pairs[:: -(-len(pairs) // count)] for count in (_SEARCHED, _FITTED))

        def error(reach: Tensor) -> float:
            self.reach = reach
            return float(modes.size(self._regress(self(few[:, 0]), few[:, 1])[1]).mean())

        # Waves turn far between snapshots, and their velocity must be taken at the right moment.
        factor, _ = self._regress(some[:, 0], some[:, 1])
        self.turn = factor.angle() * (factor.abs() > _COHERENT)
        one_cell = 1 / modes.size(modes.velocity * self.size).max()
        sizes = np.geomspace(0.01, 3, 12)
        best = min((cells * one_cell for cells in (*sizes, *-sizes)), key=error)
        best = min((share * best for share in np.geomspace(0.75, 1.33, 7)), key=error)
        self.reach = best * (error(best) < _WORTH_MOVING * error(0 * best))
        for _ in range(3):
            expected = self.in_batches(some[:, 0])
            factor, left = self._regress(expected, some[:, 1])
            self.turn = (factor * (1j * self.turn).exp()).angle()
            self.push = self.push + modes.mean(some[:, 1] - expected)
        self.leftover = modes.deviation(left)

    @torch.no_grad()
    def calibrate(self, pairs: Tensor) -> None:
        """Remove the small bias in each mode's growth that a rollout would add up."""
        before, after = pairs.unbind(1)
        self.correction = (
            self.correction + self._regress(before, after - self.in_batches(before))[0]
        )

    def in_batches(self, spectra: Tensor) -> Tensor:
        return torch.cat([self(batch) for batch in spectra.split(16)])

    def forward(self, spectra: Tensor) -> Tensor:
        filters, later = self._filters(), spectra
        for _ in range(_STAGES):
            later = self._stage(later, filters)
        return later + self.correction * spectra

    def loss(self, triples: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
        """The error in the last of three snapshots, forecast from the middle one.

        A rollout feeds the model its own errors, so a quarter of the inputs are its own forecasts.
        """
        inputs, quarter = triples[:, 1].clone(), len(triples) // 4
        if spent > _CLEAN_SHARE:
            with torch.no_grad():
                inputs[:quarter] = self(triples[:quarter, 0])
        # Between counting modes by variance and alike, with more on those that make u and v.
        weight = self.modes.share / self.leftover**0.6 / self.modes.k.sqrt()
        weight = weight / (weight * self.leftover**2).sum()
        return ((power(self(inputs) - triples[:, 2]) * weight).sum((1, 2)) + 1e-12).sqrt().mean()

    def _stage(self, spectra: Tensor, filters: _Filters) -> Tensor:
        grid, coarse, fine = self.modes.grid, self.coarse, self.fine
        spectra = filters.linear * spectra + filters.offset
        seen = coarse.to_fields(filters.inward * grid.resize(spectra, coarse.grid)[:, None])
        added = coarse.grid.resize(coarse.to_spectra(self.network(seen)) * filters.outward, grid)

        def move(spline: Tensor, carrier: Tensor) -> Tensor:
            shift = to_points(filters.carry * carrier[:, None] + added[:, :2], grid, fine)
            return warp(spline, bend(shift))

        halfway = to_modes(move(to_points(spectra * self.spline, grid, fine), spectra), fine, fine)
        # The two moves together then go by the velocity at halfway, which keeps energy.
        carrier = 2 * fine.resize(halfway, grid) - spectra
        moved = to_modes(
            move(to_points(halfway * filters.between, fine, fine), carrier), grid, fine
        )
        return filters.linear * (moved + filters.offset) + added[:, 2]

    @fixed_once_trained
    def _filters(self) -> _Filters:
        modes, coarse, grid = self.modes, self.coarse, self.modes.grid
        *damping, stretch, spill = 3 * self.overall
        growth, turn, reach = modes.symmetries.pool(self.per_mode[:3]) / 3
        unsure, q = self.leftover / self.size, (modes.k / max(grid.highest)) ** 2
        rate = -0.01 * damping[0] - 0.1 * q * (damping[1] + q * damping[2]) + unsure * growth
        push = torch.complex(*self.per_mode[3:]) * self.leftover
        push = self.push + (push + modes.symmetries.reflect(grid, push)) / 2 * self.steady
        size, leftover = (grid.resize(table, coarse.grid) for table in (self.size, self.leftover))
        typical = coarse.size(leftover)
        smooth = 1 / (1 + (coarse.k / (0.8 * max(coarse.grid.highest))) ** 2)
        smooth = smooth * 0.25 / np.sqrt(np.prod(coarse.points.shape))  # To a quarter of a cell.
        source = 0.3 * leftover * typical / leftover.hypot(typical)
        cells = self.size.new_tensor([self.fine.nx, self.fine.ny]) / max(self.fine.shape)
        carry = modes.velocity * cells[:, None, None] / np.sqrt(np.prod(modes.points.shape))
        parts = 2 * _STAGES
        return _Filters(
            linear=(torch.complex(rate, self.turn + unsure * turn) / parts).exp() * modes.kept,
            offset=push / parts,
            carry=carry * (self.reach * (1 + 0.1 * stretch + 0.3 * reach)),
            # A flow that is cut off at some wavenumber reflects what a move spills beyond it.
            between=self.fine_spline * (1 + (spill - 2) * self.spilled),
            inward=coarse.colours / coarse.size(coarse.colours * size),
            outward=torch.stack([smooth, smooth, source]) * coarse.kept,
        )

    def _regress(self, cause: Tensor, effect: Tensor) -> tuple[Tensor, Tensor]:
        """Each mode's least-squares factor between two series, and what it leaves over."""
        modes = self.modes
        cause, effect = cause - modes.mean(cause), effect - modes.mean(effect)
        factor = (
            modes.symmetries.pool((effect * cause.conj()).mean(0)) / modes.deviation(cause) ** 2
        )
        return factor, effect - factor * cause
