"""`collapse`: retrain an emulator on its own output, again and again."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.arguments import BestOf, Count, Location, Positive, Whole, Width, checked
from greyswan.cluster import connect, run
from greyswan.commands.examples import FEWEST_SNAPSHOTS
from greyswan.commands.judging import Subject, for_json, judge, make_comparable
from greyswan.commands.sample import sample
from greyswan.commands.train import kind_of, refit, require_trainable
from greyswan.emulators.examples import held_out_from
from greyswan.emulators.saved import build
from greyswan.outputs import DeadEndError, require_space
from greyswan.progress import log
from greyswan.records import pooling, reading
from greyswan.report import page
from greyswan.report.collapse_figures import write_collapse
from greyswan.stats.collapse import collapse_of, drift
from greyswan.stats.comparison import Numbers
from greyswan.stats.return_periods import require_scorable, size_to_score, tail_error
from greyswan.studies import strategies
from greyswan.studies.strategies import Rule


@checked
def collapse(
    data: reading.Data,
    out: Location,
    *,
    strategy: str | Rule | Sequence[str | Rule] = "all-gen",
    generations: Annotated[int, Field(ge=1, le=100)] = 10,
    truth: reading.Data | None = None,
    return_period: Annotated[int, Field(ge=2)] = 100,
    real_share: Annotated[float, Field(gt=0, lt=1)] = 0.5,
    kind: Literal["static", "dynamic"] | None = None,
    model: Any = "compact",
    minutes: Positive | None = None,
    epochs: Positive | None = None,
    steps: Count | None = None,
    seed: Whole = 0,
    best_of: BestOf = 1,
    width: Width = 32,
    learning_rate: Positive | None = None,
    device: str = "auto",
    cluster: Any = None,
    overwrite: bool = False,
) -> Numbers:
    """Train, sample a set as long as the record, retrain from scratch, and repeat.

    Finished generations are kept in the folder `out`, so a run can be interrupted, or repeated
    with more generations or strategies. The options from `kind` on are those of `train`. With no
    budget, every generation gets the steps that the real record would.

    Args:
        strategy: One or more of `all-gen`, `last-gen`, `real-share`, `anchored`, `verified`,
            `corrected` and `fresh`, or a function `rule(real, samples)` that returns what to train
            on next.
        model: As for `train`, or your own object with `fit(record)`, which is copied each time.
        truth: A long run of the real system, to score each generation's tails against.
        return_period: At which tails are compared. Each generation is sampled enough for it.
        real_share: The share of real snapshots under `real-share`.
        cluster: Where to run instead: a Dask scheduler's address or client, or a [cluster] table or
            a TOML file that has one.

    Returns:
        The numbers of `out/report.html`. `generations` is that of the first strategy.
    """
    require_trainable(model)
    folder, kind, is_ours = Path(out).absolute(), kind_of(model, kind), isinstance(model, str)
    real, reference = Subject(data), None if truth is None else Subject(truth)
    if reference:
        make_comparable([real, reference])
        sizes = reference.opened.sizes.get("member", 1), reference.opened.sizes["time"]
        require_scorable(reference.name, return_period, "truth", *sizes)
    record = real.opened
    reading.require_fields(record, "collapse")
    rules = _rules(strategy, record, kind, real_share)
    page.require_replaceable(folder / "report.html", "report.json")
    if is_ours and minutes is epochs is steps is None:
        emulator = build(model, kind, reading.declaration_of(record), width=width)
        steps = emulator.default_steps(held_out_from(real.portrait.snapshots))
    options = {"kind": kind, "minutes": minutes, "epochs": epochs, "steps": steps}
    options |= {"best_of": best_of, "width": width, "learning_rate": learning_rate}
    both = {"device": device, "overwrite": overwrite}
    lineage = _Lineage(
        folder,
        pooling.flatten(record, 0),
        return_period,
        seed,
        model,
        options | both,
        both if is_ours else {"initial": record, "overwrite": True},
    )

    made_count = 1 + len(rules) * (generations - 1)
    if not (folder / "report.json").exists():
        require_space(folder, made_count * lineage.real.nbytes, "ask for fewer generations, or ")
    with connect(cluster) as workers:

        def run_each(tasks: list[Any]) -> list[Any]:
            in_turn = not is_ours and workers is None
            return [task() for task in tasks] if in_turn else run(tasks, workers, folder, device)

        (first,) = run_each([partial(lineage.make, "", lineage.real, 1)])
        follow = partial(lineage.follow, first, count=generations)
        made = run_each([partial(follow, *pair) for pair in rules.items()])
    everyone = list(dict.fromkeys(each for chain, _ in made for each in chain))
    scored = {each: each.subject() for each in everyone}
    judged = judge(list(scored.values()), reference, real, period=return_period)
    found = {
        each: {**numbers, **each.notes, **_beside(scored[each], scored[first], real, return_period)}
        for each, numbers in zip(everyone, judged["emulations"], strict=True)
    }
    chains, portraits = {}, {}
    for name, (chain, stopped) in zip(rules, made, strict=True):
        own = [found[each] for each in chain]
        chains[name] = {"generations": own, "collapse": collapse_of(own), "stopped": stopped}
        portraits[name] = [scored[each].portrait for each in chain]
    numbers = for_json(
        {
            "generations": next(iter(chains.values()))["generations"],
            "strategies": chains,
            "return_period": return_period,
            **{key: judged[key] for key in ("truth", "training", "error_unit")},
        }
    )
    true = reference.portrait if reference else None
    write_collapse(folder, numbers, portraits, real.portrait, true)
    return numbers


@dataclass(frozen=True)
class _Generation:
    passed_on: Path
    scored: Path
    notes: Numbers = field(compare=False)

    def subject(self) -> Subject:
        subject = Subject(self.scored)
        subject.name = f"generation {self.notes['generation']}"
        return subject


@dataclass(frozen=True)
class _Lineage:
    """Makes generations. The first is trained on the record alone, so all strategies share it."""

    folder: Path
    real: xr.Dataset
    period: int
    seed: int
    model: Any
    training: dict[str, Any]
    sampling: dict[str, Any]

    def follow(
        self, first: _Generation, name: str, rule: Rule, *, count: int
    ) -> tuple[list[_Generation], str | None]:
        """A strategy's generations, and why it stopped early if it did."""
        made, samples = [first], []
        try:
            for number in range(2, count + 1):
                log.info("%s: generation %d of %d", name, number, count)
                passed_on = reading.open_record(made[-1].passed_on)
                if not reading.valid_lengths(passed_on).any():
                    raise DeadEndError("the generation before it lost its whole rollout")
                samples.append(pooling.flatten(passed_on, number - 1))
                made.append(self.make(name, _next_set(rule, self.real, samples), number))
        except DeadEndError as error:
            stopped = f"generation {len(made) + 1} was not trained: {error}"
            log.warning("%s: %s", name, stopped)
            return made, stopped
        return made, None

    def make(self, strategy: str, data: xr.Dataset, number: int) -> _Generation:
        place, length = self.folder / strategy / f"gen-{number}", self.real.sizes["time"]
        seeds = np.random.default_rng([self.seed, number]).integers(2**31, size=2).tolist()
        model = refit(self.model, data, place / "model", seed=seeds[0], **self.training)
        draw: Any = partial(sample, model, **self.sampling)
        passed_on = out = place / "samples.zarr"
        draw(out, members=1, snapshots=length, seed=seeds[1])
        members, snapshots = size_to_score(self.period, self.training["kind"])
        if members * snapshots > length:
            # With the same noise in every generation, less of their difference is chance.
            out = place / f"scored-{self.period}.zarr"
            draw(out, members=members, snapshots=snapshots, seed=self.seed, extremes_only=True)
        notes = {
            "generation": number,
            "training_snapshots": data.sizes["time"],
            "sources": np.unique(data["generation"]).astype(int).tolist(),
        }
        return _Generation(passed_on, out, notes)


def _next_set(rule: Rule, real: xr.Dataset, samples: list[xr.Dataset]) -> xr.Dataset:
    chosen = rule(real, tuple(samples))
    parts = list(chosen) if isinstance(chosen, Sequence) else [chosen]
    return pooling.pool(parts, real, fewest=FEWEST_SNAPSHOTS)


def _rules(strategy: Any, record: xr.Dataset, kind: Any, share: float) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for given in strategies.listed(strategy):
        if callable(given):
            name = "own-" + re.sub(r"\W", "", getattr(given, "__name__", "rule"))
            rules[name + f"-{len(rules) + 1}" * (name in rules)] = given
        else:
            rules[given] = strategies.named(given, record, kind=kind, share=share)
    return rules


def _beside(subject: Subject, first: Subject, real: Subject, period: int) -> Numbers:
    """A generation against the first, and against the real record's own tails."""
    ours, record = subject.portrait, real.portrait
    can_compare = min(ours.snapshots, record.snapshots) >= period
    error = tail_error(ours.tails, record.open_tails, period)["mean"] if can_compare else math.nan
    return {"drift": drift(ours, first.portrait, period), "tail_error_against_record": error}
