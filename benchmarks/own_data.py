"""The compact emulator on data that is no periodic flow, against long truths.

    python benchmarks/own_data.py WORK [--seed 3] [--only 'weather static' ...]

`weather` is ten years of made-up daily temperature and rain on 9 x 13 cells, with seasons, a
skewed cold tail, drifting systems and a masked corner. `window` is 2,500 snapshots of 19 x 13 cells
cut from a small jets flow, so neither axis is periodic.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage

import greyswan
from greyswan.commands.judging import Subject
from greyswan.stats.extreme_values import GPD

PERIOD, TRUTH = 1000, 365_000
SIZES = {"static": (4, 5110), "dynamic": (32, 1825)}


def weather(work, seed, days):
    generator, red = np.random.default_rng(seed), np.empty((days, 2, 9, 13), "f4")
    state = np.zeros((2, 16, 24))
    for first in range(-365, days, 365):
        kicks = ndimage.gaussian_filter(
            generator.normal(size=(365, *state.shape)), (0, 0, 2, 2), mode="wrap"
        )
        for day, kick in enumerate(kicks, start=first):
            state = 0.8 * np.roll(state, 1, axis=-1) + 0.6 * 7.1 * kick
            red[max(day, 0)] = state[:, :9, :13]
    warm, wet = red.swapaxes(0, 1)
    summer = -np.cos(2 * np.pi * np.arange(days, dtype="f4") / 365)[:, None, None]
    tas = 283 + 10 * summer + (3 - summer) * (warm - 0.12 * np.minimum(warm, 0) ** 2)
    pr = 4 * (0.8 * wet + 0.6 * warm - 0.6 - 0.3 * summer).clip(0) ** 1.5
    clock = {"units": "days since 2001-01-01", "calendar": "noleap"}
    data = xr.Dataset(
        {"tas": (("time", "y", "x"), tas), "pr": (("time", "y", "x"), pr)},
        {"time": ("time", np.arange(days), clock)},
    )
    return data.where(data.x + data.y > 3)


def window(work, seed, snapshots):
    options = {"grid": 32, "reynolds": 100, "snapshots": snapshots, "seed": seed}
    flow = greyswan.simulate(work / f"flow-{seed}.zarr", **options)
    return flow.vorticity.isel(y=slice(19), x=slice(13))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[""])
    arguments = parser.parse_args()
    work, seed = arguments.work, arguments.seed
    print(
        "| Data | Emulator | Tail error | Worst ratio | Noise floor | "
        "GPD | Trust horizon | Faults | Training |"
    )
    print("|---" * 9 + "|")
    for make, length in ((weather, 3650), (window, 2500)):
        for kind, (members, snapshots) in SIZES.items():
            name = make.__name__
            if not f"{name} {kind}".startswith(tuple(arguments.only)):
                continue
            truth, model = work / f"{name}-truth.zarr", work / f"{name}-{kind}-{seed}"
            if not truth.exists():
                greyswan.convert(make(work, 1000, TRUTH), truth, extremes_only=True)
            record, began = make(work, seed, length), time.process_time()
            greyswan.train(record, model, kind=kind, seed=seed)
            seconds, out = time.process_time() - began, model.with_suffix(".zarr")
            greyswan.sample(
                model, out, members=members, snapshots=snapshots, seed=seed, extremes_only=True
            )
            (found,) = greyswan.evaluate(out, truth=truth, return_period=PERIOD)["emulations"]
            score, known = found["tail_error"], Subject(record).portrait.tails
            fitted = [
                abs(GPD(known[key]).level(PERIOD) - tail.level(PERIOD)) / tail.unit(None)
                for key, tail in Subject(truth).portrait.open_tails.items()
            ]
            faults = ", ".join(f"{f['tail']} {f['cause']}" for f in found["audit"]["faults"])
            print(
                f"| {name} | {kind} | {score['mean']:.2f} σ | "
                f"{score['worst_ratio'] or np.inf:.1f} | {score['noise_floor']:.2f} σ | "
                f"{np.mean(fitted):.2f} σ | {found['trust_horizon']} | "
                f"{faults or 'none'} | {seconds:.0f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
