"""Latent values for the cells that lie on a floor, as dry cells do."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.special import log_ndtr, ndtr, ndtri

from greyswan.emulators.gridded.basis import Basis

_BLURS = np.geomspace(0.8, 0.1, 6).tolist()
_ROUNDS = 4


class Filler(nn.Module):
    """Redraws cells to lie under their ceilings, and in keeping with the cells around them.

    Each pass draws a Gaussian field given the last one, as seen through ever weaker white noise.
    Drawing each cell alone would put white noise into the fields, and so sharpen their peaks.

    Attributes:
        stretch: For each variable, the power of their ranks that makes the filled values normal.
    """

    stretch: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.prior = Basis(shape)
        self.register_buffer("stretch", torch.ones(shape[0], 1, 1))

    def measure(self, fields: Tensor, ceilings: Tensor, noise: Callable[[], Tensor]) -> None:
        filled = fields
        for _ in range(_ROUNDS):
            self.prior.measure(filled)
            ranks = log_ndtr(self._drawn(fields, ceilings, noise)) - log_ndtr(ceilings)
            # The log of a uniform rank has the mean −1.
            self.stretch = (
                (-1 / ranks.nanmean((0, 2, 3)))[:, None, None].nan_to_num(1).clamp(0.2, 5)
            )
            filled = self(fields, ceilings, noise)

    def forward(self, fields: Tensor, ceilings: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        """Anomalies of unit variance, whose ceilings are NaN wherever they are known."""
        drawn, most = log_ndtr(self._drawn(fields, ceilings, noise)), log_ndtr(ceilings)
        chances = (most + self.stretch * (drawn - most)).exp()
        return torch.where(ceilings.isnan(), fields, _quantile(chances).minimum(ceilings))

    def _drawn(self, fields: Tensor, ceilings: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        prior, is_known = self.prior, ceilings.isnan()
        variance, ceilings = prior.deviation.square(), ceilings.nan_to_num()
        variance = variance / variance.mean()
        for blur in _BLURS:
            gain = variance / (variance + blur**2)
            smooth = prior.to_fields(gain * prior.to_modes(fields) + blur * gain.sqrt() * noise())
            drawn = smooth + blur * _quantile(ndtr(noise()) * ndtr((ceilings - smooth) / blur))
            fields = torch.where(is_known, fields, drawn.minimum(ceilings))
        return fields


def _quantile(chances: Tensor) -> Tensor:
    return ndtri(chances.clamp(1e-9, 1 - 1e-6))
