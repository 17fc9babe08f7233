"""Between fields in their own units and anomalies of about unit variance in every cell."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.special import ndtr, ndtri

from greyswan.emulators.modes import fixed_once_trained
from greyswan.flow.grid import Grid

# Harmonics of the year and of the day, in the order of the two phases.
_HARMONICS = (0, 1), (0, 2), (0, 3), (1, 1), (1, 2)
_TERMS = 1 + 2 * len(_HARMONICS)
_POWERS = 1, 0.8, 0.65, 0.5, 0.4, 1 / 3, 0.25
_CHUNK = 1 << 22  # Values at a time.


class Marginals(nn.Module):
    """Removes each cell's skew, and its mean and deviation at the time of year and of day.

    A variable with a floor, as rain has at zero, is a power of the positive part of a latent one.
    Where it lies on the floor, the latent value is somewhere in the rest of a normal distribution.
    Masked cells take their neighbours' values, so that a coast is no cliff.

    Attributes:
        used: Which terms of the cycles the training record can pin down.
        wetness: In each cell, the latent normal's mean over its deviation `spread`.
        skew: In each cell, the ε of the transform sinh(δ asinh z − ε), whose δ is `tails`.
            It leaves anomalies z with the mean `centre` and `width` times their deviation.
    """

    mask: Tensor
    nearest: Tensor
    floored: Tensor
    floor: Tensor
    unit: Tensor
    power: Tensor
    spread: Tensor
    wetness: Tensor
    used: Tensor
    mean: Tensor
    variance: Tensor
    skew: Tensor
    tails: Tensor
    centre: Tensor
    width: Tensor

    def __init__(self, variables: int, grid: Grid, shifts: tuple[int, int]) -> None:
        super().__init__()
        self.shifts, shape = shifts, (variables, *grid.shape)
        self.register_buffer("mask", torch.zeros(shape, dtype=torch.bool))
        self.register_buffer("nearest", torch.arange(math.prod(shape)))
        self.register_buffer("floored", torch.zeros(variables, 1, 1, dtype=torch.bool))
        for name in ("floor", "unit", "power", "spread", "tails"):
            self.register_buffer(name, torch.ones(variables, 1, 1))
        for name in ("wetness", "skew", "centre"):
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("width", torch.ones(shape))
        self.register_buffer("used", torch.ones(_TERMS))
        for name in ("mean", "variance"):
            self.register_buffer(name, torch.ones(_TERMS, *shape))

    @fixed_once_trained
    def has_mask(self) -> bool:
        return bool(self.mask.any())

    @fixed_once_trained
    def has_floor(self) -> bool:
        return bool(self.floored.any())

    def terms(self, phases: Tensor) -> Tensor:
        """A constant, then a cosine and a sine for each harmonic, (batch, term)."""
        angles = torch.stack([2 * math.pi * k * phases[:, which] for which, k in _HARMONICS], 1)
        waves = torch.stack([angles.cos(), angles.sin()], 2).flatten(1)
        return torch.cat([torch.ones_like(waves[:, :1]), waves], 1) * self.used

    def standardise(self, fields: Tensor, phases: Tensor) -> Tensor:
        """A value on its floor is given the median of those that it may stand for."""
        anomalies = (
            self._shaped(self._anomalies(fields, phases, phases.new_zeros(()))) - self.centre
        ) / self.width
        if not self.has_mask():
            return anomalies
        anomalies = anomalies.flatten(1)[:, self.nearest].view_as(fields)
        for _ in range(2):
            padded = nn.functional.pad(anomalies, (1, 1, 1, 1), mode="replicate")
            anomalies = torch.where(self.mask, nn.functional.avg_pool2d(padded, 3, 1), anomalies)
        return anomalies

    def ceilings(self, fields: Tensor, phases: Tensor) -> Tensor:
        """Where a field lies on its floor, the highest anomaly that it may stand for; else NaN."""
        mean, deviation = self._moments(phases)
        return torch.where(
            self.floored & (fields <= self.floor), -mean / deviation - self.centre, math.nan
        )

    def restore(self, anomalies: Tensor, phases: Tensor) -> Tensor:
        mean, deviation = self._moments(phases)
        shaped = (self.centre + self.width * anomalies).asinh()
        latent = mean + deviation * ((shaped + self.skew) / self.tails).sinh()
        if self.has_floor():
            latent = torch.where(self.floored, latent.clamp(min=0) ** (1 / self.power), latent)
        return (self.floor + self.unit * latent).masked_fill(self.mask, math.nan)

    def measure(self, fields: Tensor, phases: Tensor) -> None:
        """From training fields (time, variable, y, x), which may lie on the CPU."""
        self.mask = fields[0].isnan().to(self.mask.device)
        cells = np.arange(self.mask.numel()).reshape(self.mask.shape)
        nearest = [
            own[tuple(ndimage.distance_transform_edt(mask, None, False, True))]
            for own, mask in zip(cells, self.mask.cpu().numpy(), strict=True)
        ]
        self.nearest.copy_(torch.from_numpy(np.ravel(nearest)))
        for index in range(fields.shape[1]):
            self._measure_floor(index, fields[:, index])
        phases = phases.to(self.used.device)
        self.used.fill_(1)
        for place, (which, k) in enumerate(_HARMONICS):
            # A harmonic can be told from the others if the phases are spread evenly enough.
            turns = 2j * math.pi * phases[:, which, None] * torch.arange(1, 2 * k + 1).to(phases)
            is_used = turns.exp().mean(0).abs().max() < 0.35 and len(phases) >= 16 * k
            self.used[1 + 2 * place : 3 + 2 * place] = float(is_used)
        terms, generator = self.terms(phases).double(), torch.Generator().manual_seed(0)
        size = max(1, _CHUNK // self.mask.numel())

        def regress(squared: bool) -> Tensor:
            total = torch.zeros_like(self.mean, dtype=torch.float64)
            for part, own in zip(fields.split(size), terms.split(size), strict=True):
                noise = torch.randn(part.shape, generator=generator)
                latent = self._latent(part.to(total.device), noise.to(total.device)).double()
                if squared:
                    latent = (latent - torch.tensordot(own, self.mean.double(), 1)) ** 2
                total += torch.tensordot(own.T, latent.nan_to_num(), 1)
            return self._pooled(torch.tensordot((terms.T @ terms).pinverse(), total, 1).float())

        self.mean = regress(squared=False)
        self.variance = regress(squared=True) * len(fields) / (len(fields) - self.used.sum())
        self.variance[1:] *= len(fields) / (len(fields) + 200)  # A variance's cycle is noisy.
        some = slice(None, None, max(1, fields.numel() // (4 * _CHUNK)))
        noise = torch.randn(fields[some].shape, generator=generator).to(phases)
        self._measure_shape(self._anomalies(fields[some].to(phases), phases[some], noise))

    def _measure_shape(self, anomalies: Tensor) -> None:
        """Remove skewness and kurtosis. A cell's own skew is noisy, so it is drawn to the mean."""
        anomalies, count, is_free = anomalies.nan_to_num(), len(anomalies), ~self.floored

        def overall(values: Tensor) -> Tensor:
            return (values * ~self.mask).sum((1, 2), True) / (~self.mask).sum((1, 2), True)

        self.skew.zero_()
        self.tails.fill_(1)
        for _ in range(8):
            shaped = self._shaped(anomalies)
            shaped = (shaped - shaped.mean(0)) / shaped.std(0).clamp(min=1e-6)
            third, fourth = self._pooled(shaped.pow(3).mean(0)), shaped.pow(4).mean(0)
            self.skew = (self.skew + 0.6 * third.clamp(-1, 1) * is_free).clamp(-1, 1)
            excess = overall((fourth - 3).clamp(-1, 2) * (fourth > 0.5))
            self.tails = (self.tails - 0.2 * excess * is_free).clamp(0.75, 1.1)
        common = overall(self.skew) * count / (count + 100)
        self.skew = common + (self.skew - common) * count / (count + 3000)
        self.tails = 1 + (self.tails - 1) * count / (count + 500)
        shaped = self._shaped(anomalies)
        self.centre = self._pooled(shaped.mean(0))
        after, before = (self._pooled(v.var(0)).clamp(min=1e-12) for v in (shaped, anomalies))
        self.width = (after / before).sqrt()

    def _shaped(self, anomalies: Tensor) -> Tensor:
        return (self.tails * anomalies.asinh() - self.skew).sinh()

    def _anomalies(self, fields: Tensor, phases: Tensor, noise: Tensor) -> Tensor:
        mean, deviation = self._moments(phases)
        return (self._latent(fields, noise) - mean) / deviation

    def _moments(self, phases: Tensor) -> tuple[Tensor, Tensor]:
        terms = self.terms(phases)
        variance = torch.tensordot(terms, self.variance, 1).maximum(0.1 * self.variance[0])
        return torch.tensordot(terms, self.mean, 1), variance.clamp(min=1e-10).sqrt()

    def _latent(self, fields: Tensor, noise: Tensor) -> Tensor:
        scaled = (fields - self.floor) / self.unit
        if not self.has_floor():
            return scaled
        chance = (ndtr(noise) * ndtr(-self.wetness)).clamp(min=1e-9)
        dry = self.spread * (self.wetness + ndtri(chance))
        return torch.where(self.floored, torch.where(scaled > 0, scaled**self.power, dry), scaled)

    def _measure_floor(self, index: int, field: Tensor) -> None:
        """A floor is a least value that is common, or that a skewed variable presses against."""
        lowest = float(field.nan_to_num(math.inf).min())
        some = field[:: max(1, field.numel() // _CHUNK)].double().numpy()
        values = some[:, ~np.isnan(some[0])]
        anomalies = values - values.mean(0)
        size = max(float(anomalies.std()), float(np.finfo(np.float32).tiny))
        is_pressed = np.quantile(values, 0.01) - lowest < 0.25 * size
        is_common = (values == lowest).sum() >= max(3, 0.01 * values.size)
        is_skewed = ((anomalies / size) ** 3).mean() > 0.4 + 5 / math.sqrt(len(values))
        is_floored = bool((is_common or (is_pressed and is_skewed)) and values.max() > lowest)
        self.floored[index], self.unit[index] = is_floored, size
        self.floor[index] = lowest if is_floored else values.mean()
        if not is_floored:
            return
        wet = (values[values > lowest] - lowest) / size
        share = min(len(wet) / values.size, 0.999)
        ranks = torch.tensor([0.5, 1 - max(1e-3, min(0.1, 10 / len(wet)))], dtype=torch.float64)
        middle, top = ndtri(1 - share * (1 - ranks)) - (edge := ndtri(torch.tensor(1 - share)))
        stretch = np.log(np.divide(*np.quantile(wet, ranks.numpy()[::-1])))
        misfits = abs(np.multiply(_POWERS, stretch) - math.log(top / middle))
        power = float(_POWERS[int(misfits.argmin())])
        above = (-(edge**2) / 2).exp() / math.sqrt(2 * math.pi) / share - edge
        self.power[index], self.spread[index] = power, (wet**power).mean() / above
        shares = ((field > lowest).sum(0) + share) / (len(field) + 1)
        self.wetness[index] = ndtri(self._pooled(shares).clamp(1e-5, 0.999))

    def _pooled(self, maps: Tensor) -> Tensor:
        """The mean over the declared shifts."""
        (along_y, along_x), (*rest, ny, nx) = self.shifts, maps.shape
        tiles = maps.reshape(*rest, along_y, ny // along_y, along_x, nx // along_x)
        return tiles.mean((-4, -2), keepdim=True).expand_as(tiles).reshape(maps.shape)
