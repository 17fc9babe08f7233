"""The numbers of a report: each record described, and each emulation set beside its references."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from greyswan.stats import artefacts, audit, climate, field_climate
from greyswan.stats.portrait import Portrait
from greyswan.stats.return_periods import (
    SCORED_PERIODS,
    USUAL_PERIOD,
    Tail,
    can_score,
    noise_floor,
    tail_error,
)
from greyswan.stats.summary import sign

Numbers = dict[str, Any]
SPECTRUM_SHARE = 0.9  # Spectra are compared up to this share of the highest wavenumber.
EVENTS_EXAMINED = 3
_RECORD_NEEDS = 20  # Snapshots of a training record per unit of return period.


def describe(record: Portrait) -> Numbers:
    """What can be said of a record on its own."""
    periods = [period for period in (2, *SCORED_PERIODS) if period <= record.snapshots]

    def level_table(tails: Mapping[str, Tail] | None) -> Numbers | None:
        if tails is None:
            return None
        table = {name: (sign(name) * tail.level(periods)).tolist() for name, tail in tails.items()}
        return {"return_period": periods, **table}

    numbers = {
        "name": record.name,
        "kind": record.kind,
        "members": len(record.lost_at),
        "snapshots": record.snapshots,
        "lost_members": int((record.lost_at >= 0).sum()),
        "lost_at": record.lost_at[record.lost_at >= 0].tolist(),
        "strongest": {
            name: sign(name) * float(tail.ranked[0]) if len(tail.ranked) else None
            for name, tail in record.tails.items()
        },
        "levels": level_table(record.tails),
        "anomaly_levels": level_table(record.anomaly_tails),
        "intervals": {
            name: audit.levels(name, tail, record.spacing) for name, tail in record.audited.items()
        },
        "time_unit": record.clock.unit,
        "climate": None,
    }
    if record.survives and not record.is_flow:
        numbers["climate"] = field_climate.describe(record)
    elif record.survives:
        numbers["climate"] = {
            **{name: record.mean(name) for name in record.series},
            "sigma": record.sigma,
            "divergence": float(record.divergence.max()),
            "drift": {
                name: climate.drift(values[record.lost_at < 0])
                for name, values in record.series.items()
            },
            "energy_spectrum": record.energy_spectrum.tolist(),
        }
    return numbers


def compare(
    emulation: Portrait,
    truth: Portrait | None,
    training: Portrait | None,
    *,
    period: int | None,
    replay: artefacts.Replay | None,
) -> Numbers:
    """Describe an emulation and measure it against whichever references there are.

    Args:
        period: The return period of the headline tail error. By default it is the longest, up
            to 10,000, that the two records' lengths allow.
    """
    numbers = describe(emulation)
    reference = truth or training
    periods = sorted({*SCORED_PERIODS, period or USUAL_PERIOD})
    periods = [p for p in periods if can_score(p, emulation.kind, emulation.lengths)]
    scores, anomalies, against_training = [], None, []
    if truth is not None:
        scores = [
            _signed(tail_error(emulation.tails, truth.open_tails, p))
            | {"noise_floor": noise_floor(truth.open_tails, p, emulation.snapshots)}
            for p in periods
            if can_score(p, "truth", truth.lengths)
        ]
    elif training is not None:
        against_training = [
            _signed(tail_error(emulation.tails, training.open_tails, p))
            for p in periods
            if training.snapshots >= _RECORD_NEEDS * p
        ]
    headline = next(
        (s for s in scores[::-1] if s["return_period"] <= (period or USUAL_PERIOD)), None
    )
    if headline and truth and truth.anomaly_tails and emulation.anomaly_tails:
        tails = emulation.anomaly_tails, truth.anomaly_tails
        anomalies = _signed(tail_error(*tails, headline["return_period"]))
    events = [
        artefacts.examine(emulation.grid, event, _real_events(reference, extreme), replay)
        if emulation.is_flow
        else field_climate.examine(event, reference)
        for extreme in (reference or emulation).open_tails
        for event in emulation.events[extreme][:EVENTS_EXAMINED]
    ]
    audited = None
    if reference is not None:
        audited = audit.audit(emulation.all_tails, reference.audited, events)
        audited["against"] = "truth" if truth else "training"
    return numbers | {
        "audit": audited,
        "trust_horizon": audited["horizon"] if audited and truth else None,
        "tail_error": headline,
        "tail_errors": scores,
        "anomaly_tail_error": anomalies,
        "against_training": against_training,
        "beyond_record": _beyond(emulation, training, truth) if training else None,
        "climate_error": climate_error(emulation, reference)
        if reference and emulation.survives
        else None,
        "events": events,
    }


def _signed(score: Numbers) -> Numbers:
    for name, tail in score["tails"].items():
        tail["level"] *= sign(name)
        tail["reference_level"] *= sign(name)
    return score


def _real_events(reference: Portrait | None, extreme: str) -> list[Any]:
    events = reference.events.values() if reference else ()
    return [event for tail in events for event in tail if event.extreme[:-4] == extreme[:-4]]


def _beyond(emulation: Portrait, training: Portrait, truth: Portrait | None) -> Numbers:
    """Per tail, the snapshots that break the training record's extreme, and how many should."""
    tails = {}
    for name, known in training.open_tails.items():
        tail, record = emulation.tails[name], float(known.ranked[0])
        share = truth.tails[name].count_beyond(record) / truth.snapshots if truth else None
        tails[name] = {
            "record": sign(name) * record,
            "count": tail.count_beyond(record),
            "expected": None if share is None else share * emulation.snapshots,
        }
    return tails


def climate_error(emulation: Portrait, reference: Portrait) -> Numbers:
    if not reference.is_flow:
        return field_climate.error(emulation, reference)
    top = max(1, int(SPECTRUM_SHARE * min(emulation.grid.highest) + 0.5))
    ratio = emulation.relative_spectrum(reference)[:top]
    # A flow may have no u or no v at all, so both are measured against the stronger.
    scales = reference.sigma | dict.fromkeys("uv", max(reference.sigma["u"], reference.sigma["v"]))
    ours, theirs = (record.mean_fields(reference.symmetries) for record in (emulation, reference))
    return {
        **{name: emulation.mean(name) / reference.mean(name) - 1 for name in emulation.series},
        "spectrum_mean": float(abs(ratio - 1).mean()),
        "spectrum_worst": float(abs(ratio - 1).max()),
        "spectrum_up_to": top,
        "mean_field": {
            name: float(np.sqrt(((ours[name] - theirs[name]) ** 2).mean()) / scales[name])
            for name in ours
        },
    }
