"""Samplers shared by every model.

Data z of unit variance and noise ε are mixed by an angle, y = cos θ·z + sin θ·ε, so θ = π/2 is
pure noise and θ = 0 is clean. A model estimates the slope dy/dθ = cos θ·ε − sin θ·z. Angles may
differ between Fourier modes. Each sampler goes from angles[0] to a last angle of 0, with
one call of the model per step, and nothing is ever clipped.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from greyswan.errors import GreyswanError

Slope = Callable[[Tensor, int], Tensor]
"""The model's estimate, given y and the number of the step."""


def few_step(
    slope: Slope,
    angles: Tensor,
    noise: Callable[[], Tensor],
    *,
    reach: float = 2,
    memory: float = 0,
) -> Tensor:
    """Follow the probability flow `reach` times as far as the step, and add noise to return.

    Distance is in log tan θ. The slope of Gaussian data is zero, so its variance comes out right
    however few the steps. Fresh noise lets each step repair the last.

    Args:
        memory: The share of the slope's last change that is expected again. For even steps, ½
            makes the method one of second order (Adams-Bashforth).
    """
    y, tangents, last = noise(), angles.sin() / angles.cos().clamp(min=1e-6), None
    for step in range(len(angles) - 2):
        here, following = tangents[step : step + 2]
        beyond, present = here * (following / here) ** reach, slope(y, step)
        expected = present if last is None else present + memory * (present - last)
        y, last = y + (beyond.atan() - angles[step]) * expected, present
        kept = ((1 + beyond**2) / (1 + following**2)).clamp(max=1)
        y = kept.sqrt() * y + (1 - kept).sqrt() * noise()
    return y - angles[-2] * slope(y, len(angles) - 2)


def ancestral(slope: Slope, angles: Tensor, noise: Callable[[], Tensor]) -> Tensor:
    """Draw each step from the posterior of Ho et al. (2020), with the posterior's own variance."""
    y, cosines, sines = noise(), angles.cos().clamp(min=1e-12), angles.sin()
    for step in range(len(angles) - 1):
        (cos, next_cos), (sin, next_sin) = cosines[step : step + 2], sines[step : step + 2]
        present = slope(y, step)
        clean, error = cos * y - sin * present, sin * y + cos * present
        kept = (next_sin * cos / (sin * next_cos)).clamp(max=1)
        y = next_cos * clean + next_sin * (kept * error + (1 - kept**2).sqrt() * noise())
    return y


SAMPLERS: dict[str, Callable[[Slope, Tensor, Callable[[], Tensor]], Tensor]] = {
    "few-step": few_step,
    "multistep": partial(few_step, reach=1.25, memory=0.5),
    "ancestral": ancestral,
}


def linear_schedule(length: int = 1000) -> Tensor:
    """The angle after each step of DDPM's schedule, in which β rises evenly from 1e-4 to 0.02."""
    return (
        (1 - torch.linspace(1e-4, 0.02, length, dtype=torch.float64))
        .cumprod(0)
        .sqrt()
        .acos()
        .float()
    )


def subsequence(schedule: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Places in a schedule for `steps` calls, from its top, and their angles with 0 at the end.

    The places are even in log tan θ, as far as the schedule's own spacing allows.
    """
    if not 1 <= steps <= len(schedule):
        raise GreyswanError(f"the schedule has no {steps} steps; ask for 1 to {len(schedule)}")
    logs, rank = schedule.tan().log(), torch.arange(steps, device=schedule.device)
    wanted = torch.linspace(float(logs[-1]), float(logs[0]), steps, device=schedule.device).flip(0)
    slack = (torch.searchsorted(logs, wanted) - rank).cummax(0).values
    places = (rank + slack.clamp(max=len(schedule) - steps)).flip(0)
    return places, torch.cat([schedule[places], schedule.new_zeros(1)])
