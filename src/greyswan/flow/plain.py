"""The plain solver: PyTorch, on any device, in float32 or float64."""

import numpy as np
import torch

from greyswan.flow import equation
from greyswan.flow.grid import Grid, velocity
from greyswan.flow.schemes import SCHEMES, Problem

State = dict[str, np.ndarray]


class PlainSolver:
    """Advances `batch` members together, each with a step of its own.

    A short batch is filled up with copies, since libraries round differently for different
    shapes and a member's result must not depend on how many others there are.
    """

    def __init__(
        self,
        problem: Problem,
        observed: Grid,
        *,
        device: str = "cpu",
        precision: str = "float32",
        batch: int = 1,
    ) -> None:
        self.problem, self.observed, self.device, self.batch = problem, observed, device, batch
        self._real = np.dtype(precision)
        self._dealiased = problem.grid.dealiased
        self._operators = self._tensor(problem.equation.operators(problem.grid))
        rungs = [problem.coefficients(steps) for steps in problem.ladder[0]]
        self._a, self._b = (self._tensor(np.stack(column)) for column in zip(*rungs, strict=True))

    def start(self, omega_hat: np.ndarray) -> State:
        """The state of members with these spectra, shape (member, ky, kx)."""
        members = len(omega_hat)
        omega = self._tensor(self._filled(omega_hat))
        tendency, speed = self.tendency(omega)
        first = SCHEMES[self.problem.scheme].stages[0]
        omega, memory, _ = first(omega, omega, tendency, self._a[0], self._b[0])
        return _state(members, omega=omega, memory=memory, speed=speed)

    def advance(self, state: State, snapshots: int) -> np.ndarray:
        """Update the state and return vorticity, (member, time, y, x); NaN after a blow-up."""
        members, (steps, limits) = len(state["omega"]), self.problem.ladder
        omega, memory, speed = (
            self._tensor(self._filled(state[name])) for name in ("omega", "memory", "speed")
        )
        out = speed.new_full((self.batch, snapshots, *self.observed.shape), torch.nan)
        for snapshot in range(snapshots):
            rungs = np.searchsorted(limits, speed.cpu().numpy())
            if rungs.max() == len(limits):
                break
            for rung in np.unique(rungs):
                chosen = torch.as_tensor(rungs == rung, device=self.device)
                later = self._integrate(omega, memory, steps[rung], self._a[rung], self._b[rung])
                omega = torch.where(chosen[:, None, None], later[0], omega)
                memory = torch.where(chosen[:, None, None], later[1], memory)
                speed = torch.where(chosen, later[2], speed)
            out[:, snapshot] = self._to_nodal(omega, self.observed)
        state.update(_state(members, omega=omega, memory=memory, speed=speed))
        return out[:members].cpu().numpy()

    def tendency(self, omega_hat: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Forcing less advection for each member, and each member's top speed."""
        spectra = torch.stack(velocity(omega_hat, *self._operators[:2]))
        u, v = self._to_nodal(spectra, self._dealiased)
        products = torch.fft.rfft2(torch.stack(equation.stresses(u, v)), norm="forward")
        normal, shear = self._dealiased.resize(products, self.problem.grid)
        top_speed = equation.speed(u, v).amax((-2, -1))
        return equation.tendency(normal, shear, *self._operators[2:]), top_speed

    def _integrate(
        self, omega: torch.Tensor, memory: torch.Tensor, steps: int, *coefficients: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        probe = omega
        for stage in SCHEMES[self.problem.scheme].stages[1:] * int(steps):
            tendency, speed = self.tendency(probe)
            omega, memory, probe = stage(omega, memory, tendency, *coefficients)
        return omega, memory, speed

    def _to_nodal(self, spectrum: torch.Tensor, grid: Grid) -> torch.Tensor:
        resized = self.problem.grid.resize(spectrum, grid)
        return torch.fft.irfft2(resized, s=grid.shape, norm="forward")

    def _filled(self, array: np.ndarray) -> np.ndarray:
        return array[np.arange(self.batch) % len(array)]

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        kind = np.result_type(self._real, np.complex64) if np.iscomplexobj(array) else self._real
        return torch.as_tensor(array.astype(kind), device=self.device)


def _state(members: int, **tensors: torch.Tensor) -> State:
    return {name: tensor[:members].cpu().numpy() for name, tensor in tensors.items()}
