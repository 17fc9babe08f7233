"""The processes that train one model together under `torchrun`."""

import atexit
import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls in the same order. Alone, they do nothing."""

    rank: int = 0
    size: int = 1

    @classmethod
    def of_torchrun(cls) -> "Team":
        if not distributed.is_available() or not distributed.is_torchelastic_launched():
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def own(self, device: torch.device) -> torch.device:
        """Each process on a machine takes a GPU of its own."""
        is_shared = self.size > 1 and device.type == "cuda"
        return torch.device("cuda", int(os.environ["LOCAL_RANK"])) if is_shared else device

    def share(self, batch: int) -> int:
        return -(-batch // self.size)

    def join(self, device: torch.device) -> None:
        """Once for the life of the process: leaving and joining again can hang."""
        if self.size == 1 or distributed.is_initialized():
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)

    def leaders(self, value: Any) -> Any:
        """The value that the first process gives."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def average_gradients(self, module: nn.Module) -> None:
        if self.size == 1:
            return
        gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
        total = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(total)
        parts = (total / self.size).split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view_as(gradient))


ALONE = Team()
