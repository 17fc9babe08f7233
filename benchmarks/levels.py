"""`levels` on the series of Coles (2001), and its speed beside pyextremes on one core.

    python benchmarks/levels.py FOLDER --peer PYTHON

FOLDER holds portpirie.csv, rain.csv and wooster.csv, as Extremes.jl ships them. PYTHON is an
interpreter that has pyextremes. Each program fits the same values and gives intervals for two
return periods: ours by profile likelihood, and pyextremes' by its default of 100 bootstrap fits.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import run

import greyswan

PUBLISHED = {
    "portpirie": ({}, "μ 3.8747, σ 0.1980, ξ −0.0501; 4.688 in [4.49, 5.26]"),
    "rain": ({"threshold": 30}, "152 exceedances, σ 7.44, ξ 0.184; 106.3"),
    "wooster": ({"threshold": 10, "tail": "min"}, "85 exceedances, σ 10.64, ξ −0.280"),
}
SCRIPT = """
import json, sys, time, pandas as pd
{}
series = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True).squeeze()
threshold, times = json.loads(sys.argv[2]), []
for _ in range(int(sys.argv[3])):
    began = time.perf_counter()
    {}
    times.append(time.perf_counter() - began)
print(min(times))
"""
OURS = SCRIPT.format(
    "from greyswan import levels",
    "levels(series, method='gpd' if threshold else 'gev', threshold=threshold, "
    "run_length=1 if threshold else None, return_periods=[10, 100])",
)
THEIRS = SCRIPT.format(
    "from pyextremes import EVA",
    "model = EVA(series); "
    "model.get_extremes(**{'method': 'POT', 'threshold': threshold, 'r': '24h'} "
    "if threshold else {'method': 'BM'}); "
    "model.fit_model(distribution='genpareto' if threshold else 'genextreme'); "
    "model.get_summary([10, 100], alpha=0.95)",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", required=True)
    arguments = parser.parse_args()
    print("| Series | Published, with the 100-year level | greyswan |\n|---|---|---|")
    for name, (options, published) in PUBLISHED.items():
        found = greyswan.levels(arguments.folder / f"{name}.csv", return_periods=[100], **options)
        (level,), (location, scale, shape) = found["levels"], found["parameters"].values()
        first = f"{found['exceedances']} exceedances" if options else f"μ {location:.4f}"
        print(
            f"| {name} | {published} | {first}, σ {scale:.4f}, ξ {shape:.4f}; "
            f"{level['level']:.3f} in [{level['lower']:.2f}, {level['upper']:.2f}] |"
        )
    print(
        "\n| Series | greyswan, s | pyextremes, s | ratio | as programs, s | ratio |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        rain, long = arguments.folder / "rain.csv", Path(folder) / "long.csv"
        values = np.random.default_rng(0).gamma(0.5, 4, 180_000).round(2)
        pd.Series(values, pd.date_range("1700-01-01", periods=len(values))).rename(
            "rain"
        ).rename_axis("date").to_csv(long)
        for name, file, threshold in [
            ("rain, GEV", rain, None),
            ("rain, GPD over 30", rain, 30),
            ("500 made-up years, GEV", long, None),
            ("500 made-up years, GPD", long, 12),
        ]:
            calls, programs = [], []
            for python, script in ((sys.executable, OURS), (arguments.peer, THEIRS)):
                command = python, "-c", script, file, json.dumps(threshold)
                calls.append(float(run(*command, 2, one_core=True)[2]))
                programs.append(run(*command, 1, one_core=True)[0])
            print(
                f"| {name} | {calls[0]:.3f} | {calls[1]:.2f} | {calls[1] / calls[0]:.0f} | "
                f"{programs[0]:.1f} and {programs[1]:.1f} | {programs[1] / programs[0]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
