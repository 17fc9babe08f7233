"""From records to the numbers of a report."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from greyswan.commands.novelty import novelty
from greyswan.errors import GreyswanError
from greyswan.fields.observables import Observable, Wanted
from greyswan.records import reading, replaying
from greyswan.records.conforming import conform
from greyswan.records.copying import observables_in, summarised
from greyswan.records.portraying import observed_tails, portray
from greyswan.stats import artefacts, audit, comparison
from greyswan.stats.comparison import Numbers
from greyswan.stats.portrait import Portrait
from greyswan.stats.return_periods import require_scorable
from greyswan.stats.verdict import cannot_know, verdict


class Subject:
    """A record under evaluation. Nothing but its description is read until it is needed."""

    def __init__(
        self, data: reading.Data, *, anomalies: bool = False, observable: Wanted = None
    ) -> None:
        self.opened, self.name = reading.open_record(data), reading.name_of(data)
        self._anomalies, self._wanted = anomalies, observable
        self._is_in_memory = isinstance(data, xr.Dataset)
        self.has_fields = bool(reading.field_names(self.opened))

    @cached_property
    def observables(self) -> tuple[Observable, ...]:
        return observables_in(self.opened, self._wanted)

    @cached_property
    def record(self) -> xr.Dataset:
        return summarised(self.opened, afresh=self._is_in_memory, observables=self.observables)

    @cached_property
    def portrait(self) -> Portrait:
        observed = observed_tails(self.record, self.observables)
        anomalies = replaying.anomalies(self.record) if self._anomalies else None
        return portray(self.record, self.name, anomalies, observed)


def judge(
    emulations: Sequence[Subject],
    truth: Subject | None = None,
    training: Subject | None = None,
    *,
    period: int | None = None,
    forecast: bool = False,
) -> Numbers:
    references = [subject for subject in (truth, training) if subject]
    make_comparable([*references, *emulations])
    if period and truth:
        for subject in (truth, *emulations):
            kind = "dynamic" if reading.declaration_of(subject.opened).sequential else "static"
            sizes = subject.opened.sizes.get("member", 1), subject.opened.sizes["time"]
            require_scorable(subject.name, period, "truth" if subject is truth else kind, *sizes)
    for reference in references:
        if not reference.portrait.survives or not any(reference.portrait.sigma.values()):
            raise GreyswanError(
                f"{reference.name} is constant or has no whole member; give one that varies"
            )
    _require_one_mask([subject.portrait for subject in (*references, *emulations)])
    true, known = (subject.portrait if subject else None for subject in (truth, training))
    described = [comparison.describe(portrait) if portrait else None for portrait in (true, known)]
    portraits = [emulation.portrait for emulation in emulations]
    distances = novelty(portraits, true, known, training.record) if training and known else None
    tails = known.audited if known and not true else {}
    fits = {name: audit.extrapolate(name, tail) for name, tail in tails.items()}
    replay, results = _replay_by(references), []
    for index, emulation in enumerate(emulations):
        found = comparison.compare(emulation.portrait, true, known, period=period, replay=replay)
        found["novelty"], found["back_test"] = distances and distances[index], None
        found["outside_extrapolation"] = audit.outside(found["intervals"], fits)
        found["forecast"] = _forecast(emulation, truth, training) if forecast else None
        results.append({"name": found["name"], "verdict": verdict(found, *described), **found})
    first = true or known or portraits[0]
    return for_json(
        {
            "emulations": results,
            "truth": described[0],
            "training": described[1],
            "error_unit": "relative" if first.is_flow else "sigma",
            "extrapolation": fits or None,
            "spread": audit.spread([p.all_tails for p in portraits], list(first.audited))
            if len(portraits) > 1
            else None,
            "cannot_know": cannot_know(results, *described),
        }
    )


def for_json(numbers: Any) -> Any:
    """JSON has no infinity or NaN, so they become None."""
    return json.loads(json.dumps(numbers), parse_constant=lambda name: None)


def make_comparable(subjects: Sequence[Subject]) -> None:
    """Conform them all to the first of those that say most of themselves."""

    def says(subject: Subject) -> tuple[Any, ...]:
        attributes = subject.opened.attrs
        return bool(attributes["incompressible"]), bool(attributes.get("spacing_known", True))

    first = max(subjects, key=says)
    wanted = reading.declaration_of(first.opened)
    for subject in subjects:
        if subject is not first:
            subject.opened = conform(subject.opened, wanted, first.name)


def _require_one_mask(portraits: Sequence[Portrait]) -> None:
    whole = [portrait for portrait in portraits if portrait.survives]
    masks = [np.isnan(portrait.summaries["time_mean"]).all(0) for portrait in whole]
    for portrait, mask in zip(whole, masks, strict=True):
        if (mask != masks[0]).any():
            raise GreyswanError(
                f"{portrait.name} and {whole[0].name} mask different cells, and extremes depend on "
                "which; give them one mask"
            )


def _replay_by(references: Sequence[Subject]) -> artefacts.Replay | None:
    run = replaying.solver_of(references[0].record) if references else None
    return None if run is None else lambda vorticity, snapshots: run(vorticity, snapshots)[-1]


def _forecast(
    emulation: Subject, truth: Subject | None, training: Subject | None
) -> Numbers | None:
    from greyswan.commands.forecasting import forecast_skill

    if not emulation.portrait.sequential:
        return None
    if not emulation.portrait.is_flow:
        raise GreyswanError("forecasts are scored for flows only; drop --forecast")
    real = next((subject for subject in (truth, training) if subject and subject.has_fields), None)
    if real is None:
        raise GreyswanError(
            "forecasts need real fields to start from; give --training, or a truth with fields"
        )
    return forecast_skill(
        replaying.model_of(emulation.record), real.record, is_training=real is training
    )
