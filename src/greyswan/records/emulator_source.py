"""An emulator as a source of snapshots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from greyswan.emulators.emulator import Noise
from greyswan.emulators.saved import Model
from greyswan.flow.diagnostics import Fields
from greyswan.hardware import sharing_threads
from greyswan.records.streaming import block_for, groups_of
from greyswan.stats.summary import Arrays
from greyswan.tasks import cores

BURN_IN = 200  # Snapshots after which a rollout has forgotten the training state it began from.
_GPU_BATCH = 256


class EmulatorSource:
    """Members of a dynamic emulator step together; a static member's snapshots are drawn together.

    Args:
        initial: Snapshots from which the members start in turn. By default each starts from a
            random symmetric image of a training state.
        start: The time of the first snapshot.
    """

    def __init__(
        self,
        model: Model,
        *,
        seed: int,
        steps: int,
        initial: np.ndarray | None = None,
        start: float = 0.0,
    ) -> None:
        self.emulator = model.emulator
        self.largest = model.largest
        self.seed = seed
        self.initial = initial
        self.batch = self.emulator.batch if self.emulator.device.type == "cpu" else _GPU_BATCH
        self.declared, self.first_time = model.declaration, start
        self.is_dynamic = self.emulator.kind == "dynamic"
        # A block is the least work between checkpoints, so slow samplers get short ones.
        length = max(1, min(block_for(self.emulator.grid), 1024 // steps))
        self.group = self.batch if self.is_dynamic else 1
        self.block = (
            length
            if self.is_dynamic
            else max(length, self.batch, 4 * self.batch * (not self.declared.is_flow))
        )

    @contextmanager
    def sharing_cores(self, members: int) -> Iterator[int]:
        """Yield how many groups to run at once, with PyTorch's threads on any other cores."""
        is_cpu = self.emulator.device.type == "cpu"
        workers = min(cores(), len(groups_of(self, members))) if is_cpu else 1
        with sharing_threads(workers):
            yield workers

    def start(self, members: range) -> Arrays:
        if not self.is_dynamic:
            return {}
        snapshots = np.concatenate([self._first_snapshot(member) for member in members])
        state = self.emulator.encode(torch.from_numpy(snapshots).to(self.emulator.starts))
        return {"state": state.cpu().numpy()}

    @torch.no_grad()
    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        emulator = self.emulator
        generators = [
            np.random.default_rng([self.seed, member, 1 + (first < 0), abs(first)])
            for member in members
        ]
        times = self.first_time + (first + np.arange(count)) * self.declared.spacing
        phases = self.declared.clock.phases(times)
        if self.is_dynamic:
            rows = (np.tile(now, (len(members), 1)) for now in phases)
            return self.roll(state, [Noise(generators, emulator.device, own) for own in rows])
        parts = np.split(phases, range(4 * self.batch, count, 4 * self.batch))
        batches = [Noise(generators * len(part), emulator.device, part) for part in parts]
        drawn = [emulator.decode(emulator.draw(None, noise)) for noise in batches]
        return self._named(torch.cat(drawn)[None])

    @torch.no_grad()
    def roll(self, state: Arrays, noises: Sequence[Noise]) -> Fields:
        """Step on, given each snapshot's noise. Nothing leaves the device until the end."""
        emulator = self.emulator
        present, frames = torch.tensor(state["state"], device=emulator.device), []
        for noise in noises:
            present = emulator.draw(present, noise)
            frames.append(emulator.decode(present))
        state["state"] = present.cpu().numpy()
        return self._named(torch.stack(frames, dim=1))

    def _named(self, fields: torch.Tensor) -> Fields:
        return {
            name: fields[:, :, index].contiguous().cpu().numpy()
            for index, name in enumerate(self.emulator.given)
        }

    def _first_snapshot(self, member: int) -> np.ndarray:
        if self.initial is not None:
            return self.initial[member % len(self.initial)][None]
        starts = self.emulator.starts.cpu().numpy()
        # Members take turns through a shuffled list, so that few share a state even in disguise.
        state = starts[
            np.random.default_rng(self.seed).permutation(len(starts))[member % len(starts)]
        ]
        if not self.declared.is_flow:
            return state[None]
        generator = np.random.default_rng([self.seed, member, 0, 1])
        return self.emulator.symmetries.random_images(self.emulator.grid, state[None], generator)
