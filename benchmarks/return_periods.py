"""The table of tail errors from records of 2,500 snapshots, and the README's figure.

    python benchmarks/return_periods.py WORK [--only 'jets hybrid' 'paper static 2' ...]

Each run trains with default settings on a fresh record, samples, and is scored against a truth of
1.25 million snapshots. Work is kept in the folder WORK, so the command carries on after a kill.
Scores go into return_periods.json beside this file, and the table is printed from there.
"""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
from return_period_report import baseline, figure, table

import greyswan
from greyswan.commands.judging import Subject
from greyswan.outputs import is_finished, read_toml
from greyswan.stats.return_periods import USUAL_PERIOD, Tail, noise_floor, tail_error
from greyswan.tasks import cores

SCORES = Path(__file__).with_suffix(".json")
FLOWS = {"paper": {"flow": "paper"}, "jets": {}, "observed": {"observe": 32}}
EMULATORS = {
    "static": {"kind": "static"},
    "dynamic": {"kind": "dynamic"},
    "hybrid": {"model": "hybrid"},
}
ROWS = [
    *((flow, emulator) for emulator in ("dynamic", "static") for flow in ("paper", "jets")),
    ("jets", "hybrid"),
    ("observed", "hybrid"),
]
SEEDS = {"jets": 4100, "observed": 4200, "paper": 4300}  # Plus the record's number.
LONG, SCORED = 250_000, 500_000
B_SPIN_UP = 150_000  # B's waves are still growing. This is about as long as the solver's take.


@dataclass(frozen=True)
class Run:
    flow: str
    emulator: str
    number: int

    @property
    def name(self):
        return f"{self.flow} {self.emulator} {self.number}"

    @property
    def size(self):
        """A first record has five long rollouts, whose starts are scored.

        The compact model on the observed flow is there only to be set beside the hybrid.
        """
        if self.emulator == "static":
            return {"members": 2, "snapshots": 50_000}
        if self.flow == "B":
            return {"members": 2, "snapshots": LONG, "spin_up": B_SPIN_UP}
        if self.number == 1 and (self.flow, self.emulator) != ("observed", "dynamic"):
            return {"members": 5, "snapshots": LONG}
        return {"members": 16, "snapshots": SCORED // 16}

    def truth(self, work):
        if self.flow in ("paper", "B"):
            return greyswan.dataset("truth", work / "records/paper-truth.zarr")
        size = {"members": 16, "snapshots": 78_125, "extremes_only": True}
        out = work / f"records/{self.flow}-truth.zarr"
        return greyswan.simulate(out, seed=7, **size, **FLOWS[self.flow])

    def record(self, work):
        out = work / f"records/{self.flow}-{self.number}.zarr"
        if self.flow == "B":
            return greyswan.dataset("B", out)
        return greyswan.simulate(out, seed=SEEDS[self.flow] + self.number, **FLOWS[self.flow])

    def model(self, work):
        return work / "models" / self.name.replace(" ", "-")

    def emulation(self, work):
        return self.model(work).with_suffix(".zarr")

    def score(self, work):
        truth, record, model = self.truth(work), self.record(work), self.model(work)
        options = EMULATORS[self.emulator] | {"seed": self.number}
        training = _timed(model, lambda: greyswan.train(record, model, **options))
        out, size = self.emulation(work), self.size
        sampling = _timed(
            out, lambda: greyswan.sample(model, out, seed=self.number, extremes_only=True, **size)
        )
        whole, reference = Subject(out).portrait, Subject(truth).portrait
        found = greyswan.evaluate(out, truth=truth, return_period=USUAL_PERIOD)["emulations"][0]
        made = size["members"] * (size["snapshots"] + size.get("spin_up", 0))
        return {
            **_tail_scores(whole, reference),
            "lost_members": found["lost_members"],
            "climate_error": found["climate_error"],
            "gpd": _baseline(Subject(record).portrait, reference),
            "findings": read_toml(model / "model.toml")["findings"],
            "training_core_seconds": training,
            "core_seconds_per_snapshot": sampling and sampling / made,
            "hardware": f"{_processor()}, {cores()} core(s)",
        }


NUMBERS = {"static": (2, 3, 4)}  # Record 1 shaped the static model, so it is not fresh for it.
RUNS = [Run(*row, number) for row in ROWS for number in NUMBERS.get(row[1], (1, 2, 3))]
RUNS += [Run("observed", "dynamic", 1), Run("B", "hybrid", 1)]


def _timed(out, work):
    """The processor time of making `out`, or None if it had been begun before."""
    note, is_fresh, began = (
        out.with_name(out.name + ".seconds"),
        not out.exists(),
        time.process_time(),
    )
    work()
    if is_fresh:
        note.write_text(str(time.process_time() - began))
    return float(note.read_text()) if note.exists() and is_finished(out) else None


def _tail_scores(emulation, truth):
    length = SCORED // len(emulation.lengths)
    tails = {
        name: Tail([peaks[:length] for peaks in tail.members])
        for name, tail in emulation.tails.items()
    }
    score = tail_error(tails, truth.tails, USUAL_PERIOD)
    count = len(tails["u_max"].ranked)
    return {
        "snapshots": count,
        **{key: score[key] for key in ("mean", "worst", "worst_ratio")},
        "errors": {name: tail["error"] for name, tail in score["tails"].items()},
        "noise_floor": noise_floor(truth.tails, USUAL_PERIOD, count),
    }


def _baseline(record, truth):
    """The tail error of a GPD fitted to each tail of the training record."""
    errors = [
        baseline(tail).level(USUAL_PERIOD) / truth.tails[name].level(USUAL_PERIOD) - 1
        for name, tail in record.tails.items()
    ]
    return float(np.mean(np.abs(errors)))


def _processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line.split(": ")[1] for line in lines if line.startswith("model name"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", help="The starts of the names of the runs to make.")
    arguments = parser.parse_args()
    for start in [""] if arguments.only is None else arguments.only:
        for run in (run for run in RUNS if run.name.startswith(start)):
            score = run.score(arguments.work)
            with filelock.FileLock(arguments.work / "scores.lock"):
                scores = json.loads(SCORES.read_text()) if SCORES.exists() else {}
                scores = dict(sorted({**scores, run.name: score}.items()))
                SCORES.write_text(json.dumps(scores, indent=1, ensure_ascii=False) + "\n")
    print(table(json.loads(SCORES.read_text())))
    shown = {emulator: Run("paper", emulator, 2) for emulator in ("dynamic", "static")}
    if all(is_finished(run.emulation(arguments.work)) for run in shown.values()):
        work, run = arguments.work, shown["dynamic"]
        emulations = {name: run.emulation(work) for name, run in shown.items()}
        figure(emulations, run.truth(work), run.record(work))


if __name__ == "__main__":
    main()
