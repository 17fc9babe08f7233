"""A weak pull toward the training record's amplitudes, in the modes that it shows to be steady.

If a mode's amplitude hardly changes in a record, the record cannot teach what would bring it
back, and a bias of 1e-4 a step is enough to carry a rollout off. So after each step a mode with
power p is scaled by

    exp(rate · (m − log p) / 2),    rate = min(0.2, 1e-5 / s²),

where m and s² are the mean and variance of log p in the training record. A turbulent mode has
s² ≈ 1.6, and is pulled over 160,000 steps: not at all, beside its own dynamics.
"""

import torch
from torch import Tensor, nn

from greyswan.emulators.modes import Modes, power

_STRENGTH, _FASTEST = 1e-5, 0.2


class Restoring(nn.Module):
    centre: Tensor
    rate: Tensor

    def __init__(self, modes: Modes) -> None:
        super().__init__()
        self.modes = modes
        self.register_buffer("centre", torch.zeros(modes.grid.modal_shape))
        self.register_buffer("rate", torch.zeros(modes.grid.modal_shape))

    def measure(self, spectra: Tensor) -> None:
        logs = _log_power(spectra)
        pool = self.modes.symmetries.pool
        self.centre = pool(logs.mean(0))
        self.rate = (_STRENGTH / pool((logs - self.centre).square().mean(0))).clamp(max=_FASTEST)

    def forward(self, spectra: Tensor) -> Tensor:
        return spectra * (self.rate / 2 * (self.centre - _log_power(spectra))).exp()


def _log_power(spectra: Tensor) -> Tensor:
    return (power(spectra) + 1e-30).log()
