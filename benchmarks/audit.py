"""The audit's two proofs: its intervals cover, and it tells faulty output from sound.

python benchmarks/audit.py WORK
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import signal, stats

import greyswan
from greyswan.commands.judging import Subject
from greyswan.stats import audit, intervals
from greyswan.stats.extreme_values import GEV, GPD
from greyswan.stats.intervals import Counts
from greyswan.stats.return_periods import Tail

RECORDS, LENGTH, BLOCK = 200, 2500, 50


def coverage(records, level_of):
    """For each kind of interval and return period, whether each record's holds the truth."""
    hits = defaultdict(list)
    for tail, other in zip(records, [*records[1:], records[0]], strict=True):
        periods = audit.PERIODS[intervals.claimed(tail) >= audit.PERIODS]
        own, true = tail.level(periods), level_of(periods)
        lower, upper = intervals.level_intervals(tail, periods)
        _, least, most = intervals.ratio_intervals(Counts.of(other, own), Counts.of(tail, own))
        for place, period in enumerate(periods):
            hits["level", period].append(lower[place] <= true[place] <= upper[place])
            hits["ratio", period].append(least[place] <= 1 <= most[place])
        fit = GPD(tail)
        for period in (100, 1000, 10_000):
            lower, upper = fit.interval(period)
            hits["GPD", period].append(lower <= level_of(period) <= upper)
    return hits


def row(name, *found):
    cells = []
    for kind in ("level", "ratio", "GPD", "GEV"):
        groups = [hits for own in found for (key, _), hits in own.items() if key == kind]
        each = [np.mean(hits) for hits in groups if len(hits) >= RECORDS / 2]
        span = f" ({min(each):.0%} to {max(each):.0%})" if len(each) > 1 else ""
        cells.append(f"{np.mean(np.concatenate(groups)):.1%}{span}" if groups else "")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def red_noise(generator, memory, count):
    noise = generator.normal(size=(count, LENGTH + 200))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, 200:]


def prove_coverage(work, truth):
    print("| Records | Level | Ratio | GPD | GEV |\n|---|---|---|---|---|")
    generator = np.random.default_rng(6003)
    for memory in (0, 0.7, 0.95):
        series = red_noise(generator, memory, 2 * RECORDS)
        hits = coverage([Tail([one]) for one in series], lambda period: stats.norm.isf(1 / period))
        true = np.quantile(red_noise(generator, memory, 4000).reshape(-1, BLOCK).max(1), 0.99)
        ends = [GEV(one.reshape(-1, BLOCK).max(1)).interval(100) for one in series]
        hits["GEV", 100] = [lower <= true <= upper for lower, upper in ends]
        row(f"AR(1), memory {memory}", hits)
    size = {"members": RECORDS, "snapshots": LENGTH, "extremes_only": True}
    runs = greyswan.simulate(work / "records/jets-many.zarr", seed=6001, **size)
    records = [Subject(runs.isel(member=[member])).portrait.tails for member in range(RECORDS)]
    true = Subject(truth).portrait.tails
    row(
        "`jets`, six tails",
        *(coverage([r[name] for r in records], true[name].level) for name in true),
    )


def prove_faults(work, truth):
    run = greyswan.simulate(
        work / "records/jets-second.zarr", members=8, snapshots=12_500, seed=6002
    )
    clean, peaks = run.vorticity.values, run.vorticity_max.values
    sigma, fields = clean[:, ::50].std(), np.empty_like(clean)

    def in_tails(factor):
        return lambda f: f * (1 + (factor - 1) * np.minimum(1, (f / (3 * sigma)) ** 2))

    def spiked(member):
        member = member.copy()
        member[6000, 5, 9] = 1.1 * peaks.max()
        return member

    limit = np.quantile(peaks, 0.999)
    spoils = {
        "none: a second solver run": lambda f: f,
        "all values shrunk by 5%": lambda f: 0.95 * f,
        "all values stretched by 5%": lambda f: 1.05 * f,
        "shrunk by 5% from 3 σ on, less below": in_tails(0.95),
        "stretched likewise": in_tails(1.05),
        "clipped at R = 1,000": lambda f: f.clip(-limit, limit),
        "one cell spiked in 8 snapshots": spiked,
    }
    print("\n| Fault in vorticity | Passes | Trust horizon | Cause named |\n|---|---|---|---|")
    for name, spoil in spoils.items():
        for member, own in enumerate(clean):
            fields[member] = spoil(own)
        spoiled = run[["vorticity"]].copy(data={"vorticity": fields})
        found = greyswan.evaluate(spoiled, truth=truth)["emulations"][0]["audit"]
        causes = defaultdict(list)
        for fault in found["faults"]:
            causes[fault["cause"]].append(fault["tail"])
        named = "; ".join(f"{cause} in {len(tails)} tails" for cause, tails in causes.items())
        print(
            f"| {name} | {'yes' if found['passed'] else 'no'} | {found['horizon']} | {named} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    work, size = parser.parse_args().work, {"members": 16, "snapshots": 78_125}
    truth = work / "records/jets-truth.zarr"
    greyswan.simulate(truth, seed=7, extremes_only=True, **size)
    prove_coverage(work, truth)
    prove_faults(work, truth)


if __name__ == "__main__":
    main()
