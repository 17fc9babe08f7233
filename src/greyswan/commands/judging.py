"""From records to the numbers of a report."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import complete
from greyswan.records import reading, replaying
from greyswan.records.copying import open_summarised
from greyswan.records.portraying import portray
from greyswan.stats import artefacts, comparison
from greyswan.stats.comparison import Numbers
from greyswan.stats.novelty import NearestSnapshot
from greyswan.stats.portrait import Portrait
from greyswan.stats.return_periods import require_scorable
from greyswan.stats.verdict import cannot_know, verdict

_NOVELTY_SAMPLES, _OWN_SAMPLES = 256, 16


class Subject:
    """A record under evaluation."""

    def __init__(self, data: reading.Data, *, anomalies: bool = False) -> None:
        self.record = open_summarised(data)
        self.name = reading.name_of(data)
        self._anomalies = anomalies
        self.has_fields = bool(reading.field_names(self.record))

    @cached_property
    def portrait(self) -> Portrait:
        return portray(
            self.record, self.name, replaying.anomalies(self.record) if self._anomalies else None
        )


def judge(
    emulations: Sequence[Subject],
    truth: Subject | None = None,
    training: Subject | None = None,
    *,
    period: int | None = None,
    forecast: bool = False,
) -> Numbers:
    references = [subject for subject in (truth, training) if subject]
    require_comparable([*references, *emulations])
    for reference in references:
        if not reference.portrait.survives or not reference.portrait.sigma["vorticity"]:
            raise GreyswanError(
                f"{reference.name} has no whole member that varies; give another reference"
            )
    if period and truth:
        for subject, role in ((truth, "truth"), *((e, e.portrait.kind) for e in emulations)):
            sizes = subject.record.sizes
            require_scorable(subject.name, period, role, sizes["member"], sizes["time"])
    portraits = [subject.portrait if subject else None for subject in (truth, training)]
    described = [comparison.describe(portrait) if portrait else None for portrait in portraits]
    replay, results = _replay_by(references), []
    for emulation, novelty in zip(emulations, _novelty(emulations, truth, training), strict=True):
        found = comparison.compare(emulation.portrait, *portraits, period=period, replay=replay)
        found["novelty"] = novelty
        found["forecast"] = _forecast(emulation, truth, training) if forecast else None
        results.append({"name": found["name"], "verdict": verdict(found, *described), **found})
    numbers = {"emulations": results, "truth": described[0], "training": described[1]}
    return for_json({**numbers, "cannot_know": cannot_know(results, *described)})


def for_json(numbers: Any) -> Any:
    """JSON has no infinity or NaN, so they become None."""
    return json.loads(json.dumps(numbers), parse_constant=lambda name: None)


def require_comparable(subjects: Sequence[Subject]) -> None:
    (first, ours), *others = ((s.name, reading.declaration_of(s.record)) for s in subjects)
    for name, theirs in others:
        if theirs.grid != ours.grid:
            raise GreyswanError(
                f"{name} is on a grid of {theirs.grid.shape} and {first} of {ours.grid.shape}, "
                "and extremes depend on the grid; give records of one grid (simulate has --observe)"
            )
        if not math.isclose(theirs.spacing, ours.spacing, rel_tol=1e-3):
            raise GreyswanError(
                f"snapshots are {theirs.spacing:g} apart in {name} and "
                f"{ours.spacing:g} in {first}; "
                "give records of one spacing"
            )


def _novelty(
    emulations: Sequence[Subject], truth: Subject | None, training: Subject | None
) -> list[Numbers | None]:
    if training is None or not training.has_fields:
        return [None] * len(emulations)
    known, searches = training.portrait, {}
    for subject in (*emulations, truth):
        if subject and subject.portrait.survives:
            samples = subject.portrait.examples["vorticity"].reshape(-1, *known.grid.shape)
            samples = samples[:: math.ceil(len(samples) / _NOVELTY_SAMPLES)]
            searches[subject] = NearestSnapshot(known.grid, known.symmetries, samples)
    # The record's own end, against all but its last fifth, shows how near new states of its
    # climate come. The truth's cannot if the record is not typical of it.
    own, seen = NearestSnapshot(known.grid, known.symmetries, _last_tenth(training)), 0
    for _, _, given in reading.blocks(training.record):
        vorticity = complete(given)[0]["vorticity"]
        for search in searches.values():
            search.add(vorticity)
        own.add(vorticity[: max(0, int(0.8 * known.snapshots) - seen)])
        seen += len(vorticity)
    real = searches[truth].distances if truth else None
    sigma = known.sigma["vorticity"]
    return [
        comparison.novelty(searches[e].distances, real, own.distances, sigma)
        if e in searches
        else None
        for e in emulations
    ]


def _last_tenth(training: Subject) -> np.ndarray:
    """Vorticity at even intervals through the end of a record, with its members end to end."""
    ends = np.cumsum([0, *reading.valid_lengths(training.record)])
    fields = []
    for place in np.unique(np.linspace(0.9 * ends[-1], ends[-1] - 1, _OWN_SAMPLES).astype(int)):
        member = int(np.searchsorted(ends, place, side="right")) - 1
        first = int(place - ends[member])
        given = reading.read_fields(training.record, member, slice(first, first + 1))
        fields.append(complete(given)[0]["vorticity"][0])
    return np.array(fields)


def _replay_by(references: Sequence[Subject]) -> artefacts.Replay | None:
    run = replaying.solver_of(references[0].record) if references else None
    return None if run is None else lambda vorticity, snapshots: run(vorticity, snapshots)[-1]


def _forecast(
    emulation: Subject, truth: Subject | None, training: Subject | None
) -> Numbers | None:
    from greyswan.commands.forecasting import forecast_skill

    if not emulation.portrait.sequential:
        return None
    real = next((subject for subject in (truth, training) if subject and subject.has_fields), None)
    if real is None:
        raise GreyswanError(
            "forecasts need real fields to start from; give --training, or a truth with fields"
        )
    return forecast_skill(
        replaying.model_of(emulation.record), real.record, is_training=real is training
    )
