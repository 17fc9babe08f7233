"""`train`: fit an emulator to a record."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import xarray as xr

from greyswan.commands.arguments import BestOf, Count, Location, Positive, Whole, Width, checked
from greyswan.commands.selection import validation_error
from greyswan.emulators.emulator import Emulator
from greyswan.emulators.examples import Examples, held_out_from
from greyswan.emulators.hardware import choose_device
from greyswan.emulators.saved import DESCRIPTION, Model, build
from greyswan.emulators.timing import seconds_per_step
from greyswan.emulators.training import Budget, fit
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import complete, variances
from greyswan.outputs import UNFINISHED, produce, read_toml
from greyswan.progress import log, track, warn_if_long
from greyswan.records import reading

FEWEST_SNAPSHOTS = 64
_WORTH_TIMING = 20  # Steps.
MOST_VALUES = 1 << 30  # Snapshots times grid points: 4 GiB in memory.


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
    record, hardware = reading.open_record(data), choose_device(device)
    declared = reading.declaration_of(record)
    if kind == "dynamic" and not declared.sequential:
        raise GreyswanError(
            f"the snapshots of {reading.name_of(data)} have no order in time; use --kind static"
        )
    emulator = build(model, kind, declared, seed=seed, width=width).to(hardware)
    examples, largest = read_examples(record)
    learned = held_out_from(len(examples.spectra))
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

    def candidate(folder: Path, seed: int) -> None:
        emulator = build(model, kind, declared, seed=seed, width=width).to(hardware)
        checkpoint = folder / UNFINISHED / "checkpoint.safetensors"
        label = f"train {Path(out).name}" + (f", seed {seed}" if best_of > 1 else "")
        with track(label, 1) as progress:
            history = fit(
                emulator,
                examples,
                budget,
                seed=seed,
                checkpoint=checkpoint,
                report=progress.reach,
                learning_rate=learning_rate,
            )
        sizes = {"snapshots": len(examples.spectra), "held_out_from": learned}
        training = {"data": settings["data"], **sizes, "seed": seed, **history}
        Model(
            name=model, emulator=emulator, declaration=declared, largest=largest, training=training
        ).save(folder)

    def work(folder: Path) -> None:
        if model == "paper" and (budget.steps or math.inf) > _WORTH_TIMING:
            seconds = budget.steps * seconds_per_step(emulator) if budget.steps else budget.seconds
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

    produce(Path(out), settings, work, overwrite=overwrite)
    if model == "hybrid":
        found = read_toml(Path(out) / DESCRIPTION)["findings"]
        log.info("%s", found["equation"])
        log.info("One snapshot ahead, it misses %.2g%% of the field", 100 * found["miss"])
    return Path(out)


def kind_of(model: str, kind: Literal["static", "dynamic"] | None) -> Literal["static", "dynamic"]:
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


def read_examples(record: xr.Dataset) -> tuple[Examples, dict[str, float]]:
    """A record's snapshots in memory, and its largest energy and enstrophy."""
    reading.require_fields(record, "training")
    declared = reading.declaration_of(record)
    name = reading.name_of(record)
    count = int(reading.valid_lengths(record).sum())
    grid = declared.grid
    if count < FEWEST_SNAPSHOTS:
        raise GreyswanError(
            f"{name} has {count} snapshots; training needs {FEWEST_SNAPSHOTS} or more"
        )
    if count > (most := MOST_VALUES // (grid.ny * grid.nx)):
        raise GreyswanError(
            f"{name} has {count:,} snapshots and training holds {most:,} on this grid; "
            "give part of it"
        )
    follows = reading.follows(record)
    examples = Examples(
        torch.empty(count, *grid.modal_shape, dtype=torch.complex64), np.empty(count, bool)
    )
    largest, done = {"energy": 0.0, "enstrophy": 0.0}, 0
    for _, first, given in reading.blocks(record):
        fields = complete(given)[0]
        size = len(fields["u"])
        examples.spectra[done : done + size] = torch.from_numpy(grid.to_modal(fields["vorticity"]))
        examples.follows[done : done + size] = follows[first : first + size]
        largest = {
            key: max(largest[key], float(values.max())) for key, values in variances(fields).items()
        }
        done += size
    if (examples.spectra == examples.spectra[0]).all():
        raise GreyswanError(
            f"{name} never changes, so there is nothing to learn; give a record that varies"
        )
    return examples, largest
