"""Splitting on `jets` beside brute force, and what its kick does to the climate.

python benchmarks/rare_flow.py WORK

It takes about two hours of one core, and keeps what is finished in WORK.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import greyswan
from greyswan.commands.rare_sources import system_of
from greyswan.flow.diagnostics import complete, variances
from greyswan.rare_events.branching import NOISE

EVENTS = ("v", "max", 9.15), ("vorticity", "max", 44.5), ("u", "min", -7.95)
RUNS = [
    *(("jets", seed, event, {}) for seed in (100, 101) for event in EVENTS),
    ("jets-dynamic", 100, EVENTS[0], {"members": 256, "snapshots": 50_000}),
]
REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "jets_levels.csv"
SIGNS = {"max": 1, "min": -1}
BLOCK = 2000  # Snapshots, far longer than a cluster of events.


def kept(path, make):
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def timed(model, **options):
    began = time.process_time()
    found = greyswan.rare(model, **options)
    return {**found, "examples": None, "seconds": time.process_time() - began}


def counted(peaks, level):
    """Brute force's probability, its relative error, and the snapshots that are worth one event."""
    counts = (peaks > level).reshape(-1, BLOCK).sum(1)
    cluster = counts.var() / counts.mean()
    return counts.mean() / BLOCK, (cluster / counts.sum()) ** 0.5, cluster


def on_curve(found, level):
    """The probability at a level and its interval, between the two nearest of the curve."""
    curve, sign = found["curve"], SIGNS[found["tail"]]
    return [
        np.exp(-np.interp(level, sign * np.array(curve["level"]), np.log(curve[key])))
        for key in ("return_period", "upper", "lower")
    ]


def split(work, model, seed, event, sizes):
    """A run, and what direct sampling takes for a snapshot."""
    options = dict(zip(("variable", "tail", "level"), event, strict=True), seed=seed, **sizes)
    found = kept(
        work / f"{model}-{event[0]}-{event[1]}-{seed}.json", lambda: timed(model, **options)
    )
    sizes = {"members": 1, "snapshots": 20_000} if model == "jets" else {"snapshots": 1000}
    direct = kept(
        work / f"{model}-direct-{seed}.json",
        lambda: timed(model, variable="v", level=7, method="direct", **sizes),
    )
    return {**found, "seed": seed, "direct": direct["seconds"] / direct["snapshots"]}


def beside_brute_force(runs, truth):
    reference = pd.read_csv(REFERENCE).set_index(["variable", "tail", "return_period"])
    print("| Tail | Level | Independent solver | Brute force | Splitting, by seed |")
    for variable, tail, _ in EVENTS:
        name = f"{variable}_{tail}"
        own = [run for run in runs if (run["name"], run["curve_of"]) == ("jets", name)]
        for period in (10_000, 100_000):
            level = reference.level[variable, tail, period]
            true, error, _ = counted(SIGNS[tail] * truth[name].values, abs(level))
            found = ("{:.1e} ({:.1e} to {:.1e})".format(*on_curve(run, abs(level))) for run in own)
            print(
                f"| {variable} {tail} | {level:.2f} | {1 / period:.0e} | "
                f"{true:.1e} ± {2 * error:.0%} | {' | '.join(found)} |"
            )


def beside_direct(runs, truth):
    print(
        "\n| Model | Event | Seed | Probability | Error | Seconds | Cluster | Direct, s | Ratio |"
        " At 1e-6 |"
    )
    for run in runs:
        peaks = SIGNS[run["tail"]] * truth[run["curve_of"]].values
        cluster, worth = (
            counted(peaks, np.quantile(peaks, 1 - 1e-5))[2],
            run["effective_sample_size"],
        )
        seconds = run["direct"] * cluster * worth / run["probability"]
        ratio = seconds / run["seconds"]
        print(
            f"| {run['name']} | {run['curve_of']} {run['level']} | {run['seed']} | "
            f"{run['probability']:.1e} | {worth**-0.5:.0%} | {run['seconds']:.0f} | "
            f"{cluster:.1f} | {seconds:,.0f} | {ratio:.1f} | "
            f"{ratio * run['probability'] / 1e-6:.1f} |"
        )


def kicked_run(seed, snapshots=100_000, stride=20):
    runs, generator = system_of("jets", None, "cpu").runs, np.random.default_rng(seed)
    state, rows = runs.start(generator), []
    for _ in range(snapshots // stride):
        given = runs.advance(state, generator.standard_normal((1, stride, NOISE), np.float32))
        fields = complete({"vorticity": given["vorticity"][0]})[0]
        rows.append(variances(fields))
        for name, values in fields.items():
            rows[-1] |= {f"{name}_max": values.max((1, 2)), f"{name}_min": values.min((1, 2))}
    return climate_of({name: np.concatenate([row[name] for row in rows]) for name in rows[0]})


def climate_of(series):
    found = {name: float(series[name].mean(dtype=float)) for name in ("energy", "enstrophy")}
    for name in (name for name in series if name.endswith(("_max", "_min"))):
        for period in (10, 1000):
            level = np.quantile(SIGNS[name[-3:]] * series[name], 1 - 1 / period)
            found[f"{name}, R = {period}"] = float(level)
    return found


def kick_beside_none(work, truth):
    kicked = pd.DataFrame(
        kept(work / f"kicked-{seed}.json", lambda seed=seed: kicked_run(seed)) for seed in range(16)
    )
    series = {name: truth[name].values for name in truth if truth[name].dims == ("member", "time")}
    plain = pd.DataFrame(
        climate_of({name: values.reshape(-1, 100_000)[row] for name, values in series.items()})
        for row in range(truth.energy.size // 100_000)
    )
    error = np.hypot(kicked.sem(), plain.sem())
    print("\n| Kicked against not | Difference | Standard error |\n|---|---|---|")
    for name, mean in plain.mean().items():
        print(f"| {name} | {kicked[name].mean() / mean - 1:+.2%} | {error[name] / mean:.2%} |")


def main(work):
    work.mkdir(exist_ok=True)
    runs = [split(work, *run) for run in RUNS]
    size = {"members": 16, "snapshots": 400_000, "extremes_only": True}
    truth = greyswan.simulate(work / "brute.zarr", seed=71, **size)
    beside_brute_force(runs, truth)
    beside_direct(runs, truth)
    kick_beside_none(work, truth)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
