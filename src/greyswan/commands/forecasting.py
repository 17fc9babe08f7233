"""A dynamic emulator's skill against lead time, from snapshots that it never trained on."""

from typing import Any

import numpy as np
import xarray as xr

from greyswan.emulators.examples import held_out_from
from greyswan.emulators.saved import Model
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import complete
from greyswan.records import reading
from greyswan.records.emulator_source import EmulatorSource
from greyswan.stats.forecasts import ensemble_scores

LEADS, STARTS, MEMBERS = 40, 8, 8


def forecast_skill(model: Model, record: xr.Dataset, *, is_training: bool) -> dict[str, Any]:
    """Error, spread and CRPS of vorticity in its standard deviations, along the last member."""
    lengths, declared = reading.valid_lengths(record), reading.declaration_of(record)
    member, end = len(lengths) - 1, int(lengths[-1])
    begin = max(0, end - (lengths.sum() - held_out_from(int(lengths.sum())))) if is_training else 0
    leads, time = min(LEADS, (end - begin) // 2), reading.times(record)
    firsts = np.unique(np.linspace(begin, end - leads - 1, STARTS).astype(int))
    firsts = firsts[
        np.isclose(time[firsts + leads] - time[firsts], leads * declared.spacing, rtol=1e-3)
    ]
    if leads < 1 or not len(firsts) or not declared.sequential:
        raise GreyswanError(
            f"{reading.name_of(record)} has no unbroken stretch to forecast; drop --forecast"
        )
    _, steps = model.emulator.use_sampler(None, None)
    observed, forecasts = [], []
    for number, first in enumerate(firsts):
        real = complete(reading.read_fields(record, member, slice(first, first + leads + 1)))[0][
            "vorticity"
        ]
        source = EmulatorSource(
            model, seed=number, steps=steps, initial=declared.grid.to_modal(real[:1])
        )
        given = source.advance(source.start(range(MEMBERS)), range(MEMBERS), 0, leads)
        members = [
            complete({name: values[m] for name, values in given.items()})[0] for m in range(MEMBERS)
        ]
        observed.append(real[1:])
        forecasts.append([fields["vorticity"] for fields in members])
    sigma = float(np.std(observed))
    by_lead = zip(
        np.transpose(forecasts, (2, 1, 0, 3, 4)), np.swapaxes(observed, 0, 1), strict=True
    )
    with np.errstate(all="ignore"):  # A forecast may blow up.
        scores = [ensemble_scores(ensemble / sigma, real / sigma) for ensemble, real in by_lead]
    return {
        "lead": list(range(1, leads + 1)),
        **{key: [s[key] for s in scores] for key in scores[0]},
    }
