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
from greyswan.hardware import working_precision

_SMALL = 1 << 14  # Values.


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push each matrix's singular values toward 1, by a quintic Newton-Schulz iteration.

    It is quickest with fewer rows than columns.
    """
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
        matrices = group["params"]
        gradients = [matrix.grad for matrix in matrices]
        averages = [self.state[m].setdefault("average", torch.zeros_like(m)) for m in matrices]
        torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
        torch._foreach_lerp_(gradients, averages, group["momentum"])
        batches = defaultdict(list)
        for matrix in matrices:
            wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
            # Zeros pass through unchanged, so the small ones are padded into one batch.
            batches[wide.shape if wide.numel() > _SMALL else None].append(matrix)
        for batch in batches.values():
            pairs = [(m, m.grad) if m.shape[0] <= m.shape[1] else (m.T, m.grad.T) for m in batch]
            sides = map(max, zip(*(wide.shape for wide, _ in pairs), strict=True))
            updates = batch[0].new_zeros(len(batch), *sides)
            for update, (wide, gradient) in zip(updates, pairs, strict=True):
                update[: wide.shape[0], : wide.shape[1]] = gradient
            for matrix, (wide, _), update in zip(batch, pairs, orthogonalise(updates), strict=True):
                rate = group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
                wide.sub_(update[: wide.shape[0], : wide.shape[1]], alpha=rate)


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
