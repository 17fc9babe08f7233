"""What each part of the dynamic emulators is worth, at R = 1,000. Prints a Markdown table.

    python benchmarks/ablation.py WORK

WORK is the folder of return_periods.py, whose truths are used. The records are those that the
models were tuned on, and the training is under half the default.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from return_periods import FLOWS, Run

import greyswan
from greyswan.emulators import forecaster, identification, restoring
from greyswan.outputs import read_toml

SEEDS = {"jets": 901, "observed": 901, "paper": 902}
COMPACT, HYBRID = {"kind": "dynamic", "steps": 3000}, {"model": "hybrid", "steps": 3000}
VARIANTS = [
    ("paper", "compact", COMPACT, nullcontext()),
    ("paper", "no restoring term", COMPACT, patch.object(restoring, "_STRENGTH", 0)),
    ("jets", "compact", COMPACT, nullcontext()),
    ("jets", "one training step", COMPACT | {"steps": 1}, nullcontext()),
    ("jets", "straight paths", COMPACT, patch.object(forecaster, "bend", lambda shift: shift)),
    ("observed", "hybrid, no hidden modes", HYBRID, patch.object(identification, "_FINEST", 0)),
]


def main(work):
    print("| flow | model | miss | tail error | worst tail | noise floor | energy | lost |")
    print("|---" * 8 + "|")
    for flow, name, options, change in VARIANTS:
        folder = work / "ablation"
        record = greyswan.simulate(folder / f"{flow}.zarr", seed=SEEDS[flow], **FLOWS[flow])
        model, out = folder / f"{flow} {name}", folder / f"{flow} {name}.zarr"
        with change:
            greyswan.train(record, model, **options)
            greyswan.sample(model, out, members=8, snapshots=6250, extremes_only=True)
        truth = Run(flow, "dynamic", 0).truth(work)
        (found,) = greyswan.evaluate(out, truth=truth)["emulations"]
        score, climate = found["tail_error"], found["climate_error"]
        cells = [flow, name, f"{read_toml(model / 'model.toml')['findings']['miss']:.2%}"]
        is_scored = score and score["return_period"] == 1000
        cells += [
            f"{score[key]:.1%}" if is_scored else "" for key in ("mean", "worst", "noise_floor")
        ]
        cells += [f"{climate['energy']:+.1%}" if climate else "", f"{found['lost_members']} of 8"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
