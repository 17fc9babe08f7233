"""`train`: fit an emulator to a record."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

from greyswan.arguments import (
    BestOf,
    Count,
    Location,
    Positive,
    Whole,
    Width,
    check_options,
    checked,
)
from greyswan.commands.examples import emulated_declaration, read_examples
from greyswan.commands.selection import validation_error
from greyswan.emulators.emulator import Emulator
from greyswan.emulators.examples import Examples, held_out_from
from greyswan.emulators.saved import DESCRIPTION, Model, build
from greyswan.emulators.team import Team
from greyswan.emulators.timing import seconds_per_step
from greyswan.emulators.training import Budget, fit
from greyswan.errors import GreyswanError
from greyswan.hardware import choose_device
from greyswan.outputs import UNFINISHED, produce, read_toml, require_space
from greyswan.progress import log, track, warn_if_long
from greyswan.records import own_source, reading
from greyswan.stats.dependence import trend

_WORTH_TIMING = 20  # Steps.
_COPIES = 8  # Of the weights: two checkpoints, with the best so far and two moments.


@checked
def train(
    data: reading.Data,
    out: Location,
    *,
    kind: Literal["static", "dynamic"] | None = None,
    model: Literal["compact", "paper", "hybrid"] = "compact",
    minutes: Positive | None = None,
    epochs: Positive | None = None,
    steps: Count | None = None,
    seed: Whole = 0,
    best_of: BestOf = 1,
    width: Width = 32,
    learning_rate: Positive | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Path:
    """Train an emulator on a record, holding out its last tenth, and return the model's folder.

    Args:
        kind: A static emulator draws independent snapshots; a dynamic one steps in time.
            By default static, unless the model is `hybrid`.
        model: `compact` trains in minutes on a CPU; `paper` is that of Jakhar et al. (2025);
            `hybrid` learns an equation from a library of terms, and prints it.
        minutes: Train for up to this long. The result then depends on the machine's speed.
        epochs: Train for this many passes over the record.
        steps: Train for this many batches. With no budget, `paper` takes 800 epochs and the
            others up to 9,000 steps.
        best_of: Train this many seeds, each with the whole budget, and keep the one whose
            samples best match the held-out stretch. The paper takes 4.
        width: Channels at the network's first level.
        learning_rate: Its peak; by default 3e-4 for `paper` and 0.015 for the others.
        overwrite: Replace an output that was made with other settings.
    """
    if sum(limit is not None for limit in (minutes, epochs, steps)) > 1:
        raise GreyswanError(
            "--minutes, --epochs and --steps are ways to set one budget; give one of them"
        )
    kind = kind_of(model, kind)
    team = Team.of_torchrun()
    if team.size > 1 and model != "paper":
        raise GreyswanError("only the paper's model trains under torchrun; add --model paper")
    record, hardware = reading.open_record(data), team.own(choose_device(device))
    declared = emulated_declaration(record)
    if kind == "dynamic" and not declared.sequential:
        raise GreyswanError(
            f"the snapshots of {reading.name_of(data)} have no order in time; use --kind static"
        )
    emulator = build(model, kind, declared, seed=seed, width=width).to(hardware)
    examples, largest = read_examples(record)
    if not declared.is_flow:
        _remark_on(record, emulator, examples)
    learned = held_out_from(len(examples.snapshots))
    budget = budget_for(emulator, learned, minutes=minutes, epochs=epochs, steps=steps)
    for part in examples.split():  # Refuse a record of gaps before anything is written.
        part.starts(max(phase.span for phase in emulator.phases()))
    settings = {
        "greyswan": "train",
        "data": reading.fingerprint(record),
        "kind": kind,
        "model": model,
        "width": width,
        "learning_rate": learning_rate,
        "minutes": minutes,
        "steps": budget.steps,
        "seed": seed,
        "best_of": best_of,
    }

    def learn(folder: Path, seed: int, report: Callable[[float], None]) -> tuple[Emulator, Any]:
        emulator = build(model, kind, declared, seed=seed, width=width).to(hardware)
        checkpoint = folder / UNFINISHED / "checkpoint.safetensors"
        options: Any = {"seed": seed, "learning_rate": learning_rate, "team": team}
        return emulator, fit(
            emulator, examples, budget, checkpoint=checkpoint, report=report, **options
        )

    def candidate(folder: Path, seed: int) -> None:
        label = f"train {Path(out).name}" + (f", seed {seed}" if best_of > 1 else "")
        with track(label, 1) as progress:
            team.leaders((folder, seed))
            emulator, history = learn(folder, seed, progress.reach)
        sizes = {"snapshots": len(examples.snapshots), "held_out_from": learned}
        training = {"data": settings["data"], **sizes, "seed": seed, **history}
        Model(
            name=model,
            emulator=emulator,
            declaration=declared,
            largest=largest,
            training=training,
            start=float(reading.times(record)[0]) * declared.clock.is_dated,
        ).save(folder)

    def work(folder: Path) -> None:
        if model == "paper" and (budget.steps or math.inf) > _WORTH_TIMING:
            seconds = budget.steps * seconds_per_step(emulator) if budget.steps else budget.seconds
            seconds /= team.size if budget.steps else 1
            warn_if_long(
                "Training", best_of * seconds, "the paper's model needs a GPU for its full training"
            )
        if best_of == 1:
            return candidate(folder, seed)
        models = []
        for own in range(seed, seed + best_of):
            path = folder / UNFINISHED / f"seed-{own}"
            produce(path, settings, partial(candidate, seed=own), overwrite=False)
            models.append(Model.load(path, hardware))
        errors = [validation_error(trained, examples) for trained in models]
        best = models[int(np.argmin(errors))]
        training = {**best.training, "validation_error_of_each_seed": errors}
        replace(best, training=training).save(folder)

    weights = sum(tensor.nbytes for tensor in emulator.state_dict().values())
    check = partial(require_space, size=(_COPIES + best_of) * weights)
    team.join(hardware)
    if team.leads:
        produce(Path(out), settings, work, overwrite=overwrite, check=check)
        team.leaders(None)
    else:
        while order := team.leaders(None):
            learn(order[0], order[1], lambda done: None)
    if model == "hybrid":
        found = read_toml(Path(out) / DESCRIPTION)["findings"]
        log.info("%s", found["equation"])
        log.info("One snapshot ahead, it misses %.2g%% of the field", 100 * found["miss"])
    return Path(out)


def kind_of(model: Any, kind: str | None) -> Any:
    if not isinstance(model, str):
        return own_source.kind_of(model)
    return kind or ("dynamic" if model == "hybrid" else "static")


def budget_for(
    emulator: Emulator,
    snapshots: int,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
) -> Budget:
    if minutes is not None:
        return Budget(seconds=60 * minutes)
    if epochs is not None:
        batch = sum(phase.share * phase.batch for phase in emulator.phases())
        return Budget(math.ceil(epochs * snapshots / batch))
    return Budget(steps or emulator.default_steps(snapshots))


def refit(model: Any, data: xr.Dataset, out: Path, **options: Any) -> Any:
    """A model that has learned `data` alone: one of ours in `out`, or a copy of a user's own."""
    if isinstance(model, str):
        return train(data, out, model=model, **options)  # type: ignore[arg-type]
    fresh = copy.deepcopy(model)
    fitted = fresh.fit(data)
    return fitted if hasattr(fitted, "fit") else fresh


def require_trainable(model: Any) -> None:
    if isinstance(model, str):
        check_options(train, {"model": model})
    elif own_source.kind_of(model) and not hasattr(model, "fit"):
        raise GreyswanError("the model must be retrained here; give it a method fit(record)")


def _remark_on(record: xr.Dataset, emulator: Emulator, examples: Examples) -> None:
    """Say what fields have that their emulator will not."""
    declared, name = reading.declaration_of(record), reading.name_of(record)
    if declared != emulated_declaration(record):
        log.warning("%s misses part of the year, so its emulations have no dates or seasons", name)
    fields = emulator.decode(examples.snapshots).numpy()
    for index, variable in enumerate(declared.domain.variables):
        means = [
            declared.domain.mean(part[:, index])
            for part in np.array_split(fields, 1 + fields.size // 2**22)
        ]
        members = np.array_split(np.concatenate(means), record.sizes.get("member", 1))
        if declared.sequential and (change := trend(members, reading.cycle(record))):
            log.warning(
                "%s in %s has a clear trend, of %+.3g from start to end, so its emulator will mix "
                "those climates; state a period with convert --period",
                variable,
                name,
                change,
            )
