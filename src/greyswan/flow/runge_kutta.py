"""Fourth-order Runge-Kutta with an integrating factor, as stages of the kind in `schemes`.

Its coefficients are `half`, the exact factor of the linear terms over half a step, and the step.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Registers = tuple[Any, Any, Any]
Stage = Callable[[Any, Any, Any, Any, Any], Registers]

# Radians per step. RK4 is stable for oscillations up to 2√2; waves get far less, for accuracy.
_ADVECTIVE_PHASE = 2 * math.sqrt(2)
_WAVE_PHASE = 0.3


def start(omega: Any, memory: Any, tendency: Any, a: Any, b: Any) -> Registers:
    # Remembering the present tendency turns the first Adams-Bashforth step into Euler's.
    return omega, tendency, omega


def _first(omega: Any, memory: Any, tendency: Any, half: Any, dt: Any) -> Registers:
    omega, change = half * omega, half * tendency * dt
    return omega, omega + change * (1 / 6), omega + change * 0.5


def _second(omega: Any, memory: Any, tendency: Any, half: Any, dt: Any) -> Registers:
    change = tendency * dt
    return omega, memory + change * (1 / 3), omega + change * 0.5


def _third(omega: Any, memory: Any, tendency: Any, half: Any, dt: Any) -> Registers:
    change = tendency * dt
    return omega, half * (memory + change * (1 / 3)), half * (omega + change)


def _fourth(omega: Any, memory: Any, tendency: Any, half: Any, dt: Any) -> Registers:
    omega = memory + tendency * dt * (1 / 6)
    return omega, memory, omega


STAGES = start, _first, _second, _third, _fourth


def ladder(wave: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """The choices of steps per snapshot, and the radians by which each lets advection turn a mode.

    Args:
        wave: Radians by which the fastest linear wave turns in a snapshot.
        most: The radians of advection that the last choice must allow.
    """
    counts = [max(1, math.ceil(wave / _WAVE_PHASE))]
    while counts[-1] * _ADVECTIVE_PHASE < most:
        counts.append(counts[-1] + max(1, counts[-1] // 7))
    steps = np.array(counts)
    return steps, steps * _ADVECTIVE_PHASE
