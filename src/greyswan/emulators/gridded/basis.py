"""A record's own modes, and their linear memory."""

import math

import torch
from torch import Tensor, nn

_COUPLED = 256  # The most modes whose effects on each other are fitted.
_BLUR = 0.1
_STABLE = 0.998


class Basis(nn.Module):
    """Products of the principal components across variables, along y and along x.

    They are orthonormal and complete, and a short record pins them down. On a homogeneous periodic
    axis they are its Fourier modes. Fields and coefficients are (..., variable, y, x).
    """

    across: Tensor
    along_y: Tensor
    along_x: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, size in zip(("across", "along_y", "along_x"), shape, strict=True):
            self.register_buffer(name, torch.eye(size))
        self.register_buffer("deviation", torch.ones(shape))

    def measure(self, anomalies: Tensor) -> None:
        for axis, vectors in enumerate((self.across, self.along_y, self.along_x), start=1):
            lines = anomalies.movedim(axis, -1).flatten(0, -2)
            vectors.copy_(torch.linalg.eigh((lines.T @ lines).double())[1])
        deviation = self.to_modes(anomalies).square().mean(0).sqrt()
        self.deviation = deviation.clamp(min=1e-4 * float(deviation.max()) + 1e-12)

    def to_modes(self, fields: Tensor) -> Tensor:
        return _turned(fields, self.across.T, self.along_y.T, self.along_x)

    def to_fields(self, modes: Tensor) -> Tensor:
        return _turned(modes, self.across, self.along_y, self.along_x.T)


def _turned(values: Tensor, across: Tensor, along_y: Tensor, along_x: Tensor) -> Tensor:
    planes = along_y @ (values @ along_x)
    return (across @ planes.flatten(-2)).view_as(planes) if len(across) > 1 else planes * across


class Memory(nn.Module):
    """The least-squares forecast one snapshot ahead, which never grows.

    The strongest modes act on each other, and each of the rest only fades.
    """

    fading: Tensor
    leading: Tensor
    coupling: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.basis, count = Basis(shape), min(_COUPLED, math.prod(shape))
        self.register_buffer("fading", torch.zeros(math.prod(shape)))
        self.register_buffer("leading", torch.arange(count))
        self.register_buffer("coupling", torch.zeros(count, count))

    def measure(self, before: Tensor, after: Tensor) -> None:
        self.basis.measure(before)
        past, present = self._whitened(before), self._whitened(after)
        self.fading = (past * present).mean(0).clamp(-_STABLE, _STABLE)
        self.leading = self.basis.deviation.flatten().topk(len(self.leading)).indices
        count = min(len(self.leading), max(1, len(past) // 20))
        chosen = self.leading[:count]
        past, present = past[:, chosen].double(), present[:, chosen].double()
        # Drawn departures are only roughly right in the weakest modes, so the forecast must not
        # lean on those. It is fitted as if the fields were seen through white noise.
        variances = self.basis.deviation.flatten().square()
        ridge = (len(past) * _BLUR**2 * variances.mean() / variances[chosen]).diag()
        matrix = torch.linalg.solve(past.T @ past + ridge, past.T @ present)
        matrix /= max(1, float(torch.linalg.eigvals(matrix).abs().max()) / _STABLE)
        self.fading[chosen] = 0
        self.coupling.zero_()[:count, :count] = matrix

    def forward(self, before: Tensor) -> Tensor:
        past = self._whitened(before)
        present = past * self.fading
        present[:, self.leading] += past[:, self.leading] @ self.coupling
        return self.basis.to_fields(present.view_as(before) * self.basis.deviation)

    def _whitened(self, fields: Tensor) -> Tensor:
        return (self.basis.to_modes(fields) / self.basis.deviation).flatten(1)
