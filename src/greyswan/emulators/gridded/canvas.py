"""The periodic network on a grid of any size, whose axes need not be periodic."""

import math

import torch
from torch import Tensor, nn

from greyswan.emulators.compact_network import CompactNetwork
from greyswan.fields.domain import Domain


class Canvas(nn.Module):
    """Gives the grid a margin, up to a size that the network can halve.

    The margin repeats the other end of a periodic axis, and the edge of any other.
    """

    rows: Tensor
    columns: Tensor

    def __init__(
        self, domain: Domain, shifts: tuple[int, int], inputs: int, outputs: int, width: int
    ) -> None:
        super().__init__()
        self.shape = domain.grid.shape
        levels = 1 + (max(self.shape) > 2) + (max(self.shape) > 16)
        multiple, self.corner, period = 2**levels, [], []
        axes = zip(("rows", "columns"), self.shape, domain.periodic, shifts, strict=True)
        for name, side, is_periodic, count in axes:
            margin = 4 * (side % multiple > 0) if is_periodic else 2 * (side > 8)
            size = math.ceil((side + margin) / multiple) * multiple
            cells = torch.arange(size) - (size - side) // 2
            cells = cells % side if is_periodic else cells.clamp(0, side - 1)
            self.register_buffer(name, cells, persistent=False)
            self.corner.append((size - side) // 2)
            period.append(size // math.gcd(count, size // 2) if size == side else size)
        self.cells = len(self.rows) * len(self.columns)
        self.network = CompactNetwork(
            inputs,
            outputs,
            widths=(width, width * 3 // 2, width * 2)[:levels],
            depth=2 if levels > 1 else 3,
            period=(period[0], period[1]),
            conditioned=True,
        )

    def forward(self, fields: Tensor, level: Tensor) -> Tensor:
        wide = self.network(fields[..., self.rows, :][..., self.columns], level)
        (top, left), (ny, nx) = self.corner, self.shape
        return wide[..., top : top + ny, left : left + nx]
