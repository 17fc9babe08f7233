"""Can an emulator foresee the record's own strongest events, when it has not seen them?"""

from pathlib import Path
from typing import Any

import numpy as np

from greyswan.commands.judging import Subject
from greyswan.commands.sample import sample
from greyswan.commands.train import kind_of, refit
from greyswan.errors import GreyswanError
from greyswan.fields.observables import Wanted
from greyswan.outputs import SETTINGS, read_toml
from greyswan.records import pooling, reading, replaying
from greyswan.stats import intervals
from greyswan.stats.comparison import Numbers
from greyswan.stats.intervals import Counts
from greyswan.stats.summary import sign

_MOST_HELD_OUT = 0.15  # Of the record, over all its tails.
_TIMES = 10  # The emulation's length over the record's.
_REPEATED = "kind", "model", "width", "learning_rate", "minutes", "steps", "seed", "best_of"


def recipe_of(emulation: Subject) -> dict[str, Any]:
    """The options of `train` that made an emulation's model."""
    try:
        settings = read_toml(replaying.model_folder(emulation.opened) / SETTINGS)
    except (GreyswanError, OSError):
        raise GreyswanError(
            f"the back-test retrains the model that made {emulation.name}, which is not at hand; "
            "name one with --model, or in Python give your own"
        ) from None
    return {key: settings[key] for key in _REPEATED if key in settings}


def back_test(training: Subject, folder: Path, recipe: dict[str, Any], wanted: Wanted) -> Numbers:
    """Remove every snapshot beyond a level in each tail, retrain, and count those that come back.

    The level is the rarest whose frequency the record knows. The ratio is the emulation's return
    period there over the record's.
    """
    reading.require_fields(training.opened, "the back-test")
    record, tails = training.record, training.portrait.audited
    observables = training.observables
    options = dict(recipe)
    model = options.pop("model")
    is_static = kind_of(model, options.get("kind")) == "static"
    if is_static and any(one.window > 1 for one in observables):
        raise GreyswanError("a static model has no running mean; drop the observable's window")
    series = replaying.observe(record, observables)
    least = len(tails) / _MOST_HELD_OUT
    periods = {name: max(least, intervals.claimed(tail)) for name, tail in tails.items()}
    levels = {name: tails[name].level([period]) for name, period in periods.items()}
    if np.isnan(list(levels.values())).any():
        raise GreyswanError(f"{training.name} is too short for a back-test; give a longer record")
    is_strong = np.zeros((record.sizes["member"], record.sizes["time"]), bool)
    for name, level in levels.items():
        observable = next((one for one in observables if name.rpartition("_")[0] == one.name), None)
        values = record[name].values if name in record else series[observable.name]  # type: ignore[union-attr]
        for lag in range(observable.window if observable and name not in record else 1):
            is_strong |= np.roll(sign(name) * values > level, -lag, axis=1)
    lengths = reading.valid_lengths(record)
    is_kept = ~np.concatenate(
        [row[:length] for row, length in zip(is_strong, lengths, strict=True)]
    )
    censored = pooling.flatten(record, 0).isel(time=is_kept)
    fitted, is_own = refit(model, censored, folder / "model", **options), not isinstance(model, str)
    sample(
        fitted,
        folder / "emulation.zarr",
        members=_TIMES,
        snapshots=int(lengths.sum()),
        initial=censored if is_own else None,
        extremes_only=True,
        observable=wanted,
        overwrite=is_own,
    )
    emulated = Subject(folder / "emulation.zarr", observable=wanted).portrait
    found = {}
    for name, tail in tails.items():
        ours, theirs = (Counts.of(t, levels[name]) for t in (emulated.all_tails[name], tail))
        ratio, lower, upper = intervals.ratio_intervals(ours, theirs)[:, 0].tolist()
        found[name] = {
            "level": sign(name) * float(levels[name][0]),
            "return_period": round(periods[name]),
            "held_out": int(theirs.beyond[0]),
            "predicted": float(ours.beyond[0] / max(ours.total, 1) * theirs.total),
            "ratio": ratio,
            "lower": lower,
            "upper": upper,
            "consistent": bool(lower <= 1 <= upper),
        }
    return {
        "held_out": int((~is_kept).sum()),
        "lost_members": int((emulated.lost_at >= 0).sum()),
        "tails": found,
    }
