"""Muon (Jordan et al., 2024): momentum whose matrix updates are made orthogonal.

PyTorch's own works one matrix at a time and always in bfloat16, which many CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from greyswan.emulators.compact_network import hidden_matrices
from greyswan.emulators.emulator import Phase
from greyswan.emulators.hardware import working_precision


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push each matrix's singular values toward 1, by a quintic Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    x = x.to(working_precision(x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], *, lr: float, momentum: float = 0.9) -> None:
        super().__init__(matrices, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            average = self.state[matrix].setdefault("average", torch.zeros_like(matrix))
            average.lerp_(matrix.grad, 1 - group["momentum"])
            by_shape[matrix.shape].append((matrix, matrix.grad.lerp(average, group["momentum"])))
        for (rows, columns), pairs in by_shape.items():
            matrices, updates = zip(*pairs, strict=True)
            rate = group["lr"] * max(1, rows / columns) ** 0.5
            for matrix, update in zip(matrices, orthogonalise(torch.stack(updates)), strict=True):
                matrix.sub_(update, alpha=rate)


def compact_phase(name: str, learner: nn.Module, loss: Callable[..., Tensor], **rest: Any) -> Phase:
    """Train `learner` with Muon for its hidden matrices, and Adam for the rest."""

    def optimisers() -> list[torch.optim.Optimizer]:
        hidden = hidden_matrices(learner)
        others = [w for w in learner.parameters() if all(w is not h for h in hidden)]
        return [
            Muon(hidden, lr=0.015),
            torch.optim.Adam(others, lr=0.003, betas=(0.9, 0.99), fused=True),
        ]

    return Phase(
        name=name,
        loss=loss,
        optimisers=optimisers,
        schedule=lambda spent: min(1, (1 - spent) / 0.8),
        **rest,
    )
