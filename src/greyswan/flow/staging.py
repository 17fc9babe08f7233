"""What every kernel that steps in time does with a tendency, and how it picks its step."""

from collections.abc import Sequence

import numba
import numpy as np

from greyswan.flow.lanes import Complex, Complexes, Index, Reals
from greyswan.flow.runge_kutta import Stage


def apply_stage(
    stages: Sequence[Stage],
    stage: Index,
    mode: Index,
    tendency: Complex,
    registers: Sequence[Complexes],
    coefficients: Reals,
) -> None:
    """Update one vector of modes in the three registers: omega, memory and probe."""
    for number, update in enumerate(stages):
        with stage.equals(number):
            real, imag, b = (coefficients[3 * mode + i] for i in range(3))
            old = registers[0][mode], registers[1][mode]
            new = update(*old, tendency, Complex(real, imag), b)
            for register, value, was in zip(registers, new, (*old, None), strict=True):
                if value is not was:
                    register[mode] = value


@numba.njit(inline="always")
def rung_for(speeds: np.ndarray, limits: np.ndarray) -> int:
    """The first limit that no speed passes, or their number if there is none or a speed is NaN."""
    rung = 0
    for speed in speeds:
        while rung < len(limits) and not speed <= limits[rung]:
            rung += 1
    return rung
