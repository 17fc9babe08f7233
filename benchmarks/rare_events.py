"""`rare` on problems with exact answers, and guided sampling beside direct sampling.

python benchmarks/rare_events.py WORK
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import norm

import greyswan
from greyswan.emulators.samplers import SAMPLERS
from greyswan.rare_events.branching import Branching, stride_for
from greyswan.rare_events.climbing import climb
from greyswan.rare_events.estimates import Examples
from greyswan.rare_events.guiding import Guided

CELLS, STEPS, MEMORY = 64, 8, 0.95


def gaussian_field(noise):
    """The maximum of a field of independent normals, from the sampler with their exact denoiser."""
    parts = iter(torch.from_numpy(noise).split(CELLS, dim=1))
    angles = torch.linspace(1.5, 0, STEPS + 1)
    field = SAMPLERS["multistep"](lambda y, step: 0 * y, angles, lambda: next(parts)).numpy()
    return field.max(1), {"value": field}


class OrnsteinUhlenbeck:
    def step(self, fields, generator):
        now = fields["value"]
        return MEMORY * now + np.sqrt(1 - MEMORY**2) * generator.normal(size=now.shape)


class DrivenOrnsteinUhlenbeck:
    """The same process, as splitting takes a flow."""

    group, spin_up = 64, 0

    def start(self, generator):
        return {"value": generator.normal(size=self.group)}

    def advance(self, state, noise):
        frames = []
        for shock in noise[..., 0].T:
            state["value"] = MEMORY * state["value"] + np.sqrt(1 - MEMORY**2) * shock
            frames.append(state["value"])
        return {"value": np.stack(frames, 1)}


def climbed(sampler, level, seed):
    examples = [Examples(np.random.default_rng([seed, repeat])) for repeat in range(8)]
    options = {"each": lambda tasks: [task() for task in tasks], "report": lambda share: None}
    found = climb(sampler, level, examples, chains=64, **options)
    return found.probability[-1], found.lower[-1], found.upper[-1]


def guided(chance, seed):
    level = norm.isf(-np.expm1(np.log1p(-chance) / CELLS))
    return climbed(Guided(gaussian_field, STEPS * CELLS, 64), level, seed)


def branched(chance, seed):
    runs = DrivenOrnsteinUhlenbeck()
    stride, _ = stride_for(runs, np.random.default_rng(seed))
    sampler = Branching(runs, lambda fields: fields["value"], 1, stride, 20_000)
    return climbed(sampler, norm.isf(chance), seed)


def split(chance, seed):
    found = greyswan.rare(
        OrnsteinUhlenbeck(), initial=np.zeros(2), level=norm.isf(chance), seed=seed
    )
    return found["probability"], found["lower"], found["upper"]


def exact():
    print("| Problem | Probability | Mean over it | Intervals that cover |\n|---|---|---|---|")
    for name, method, seeds in (
        ("Gaussian field, guided", guided, 40),
        ("OU, weighted ensemble", split, 20),
        ("OU, split as a flow is", branched, 40),
    ):
        for chance in (1e-4, 1e-8):
            found, lower, upper = (
                np.transpose([method(chance, 100 + s) for s in range(seeds)]) / chance
            )
            covered = ((lower <= 1) & (upper >= 1)).sum()
            print(
                f"| {name} | {chance:.0e} | {found.mean():.2f} | {covered} of {seeds} |", flush=True
            )


def beside_direct(work):
    began, size = time.process_time(), {"members": 2, "snapshots": 1000, "extremes_only": True}
    greyswan.sample("jets-static", work / f"timed-{time.time_ns()}.zarr", **size)
    each = (time.process_time() - began) / 2000
    print(
        "\n| Event | Probability | Relative error | Seconds | Direct, s | Ratio |\n"
        + "|---" * 6
        + "|"
    )
    for variable, level in (("vorticity", 41.5), ("v", 9.5)):
        began = time.process_time()
        found = greyswan.rare(
            "jets-static",
            variable=variable,
            level=level,
            seed=100,
            out=work / f"{variable}.nc",
            overwrite=True,
        )
        seconds, worth = time.process_time() - began, found["effective_sample_size"]
        direct = each * worth / found["probability"]
        print(
            f"| {variable} above {level} | {found['probability']:.1e} | {worth**-0.5:.0%} | "
            f"{seconds:.0f} | {direct:,.0f} | {direct / seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    exact()
    beside_direct(Path(sys.argv[1]))
