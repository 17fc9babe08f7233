"""Plain answers on the three requirements of Jakhar et al. (2025), from an emulation's numbers."""

import math

from greyswan.fields.domain import SOLENOIDAL
from greyswan.stats.comparison import Numbers

QUESTIONS = {
    "stable_and_physical": "Stable and physical?",
    "beyond_the_record": "Goes beyond the record?",
    "right_frequency": "At the right frequency?",
}
LIMITS = {
    "variance": 0.10,  # Error in mean energy, and in mean enstrophy.
    "spectrum": 0.20,  # Mean error over wavenumbers.
    "mean_field": 0.15,  # Root-mean-square error, in standard deviations.
    "divergence": SOLENOIDAL,  # Relative to vorticity.
    "deviation": 0.10,  # Error in the standard deviation of a field that is no flow's.
    "novelty": 0.9,  # Median distance to the training record, relative to new states'.
    "copy": 0.25,  # The same without a truth, when only the record's own end shows those.
}
_PASSED = {"yes": True, "partly": False, "no": False, "unknown": None}


def tail_name(extreme: str) -> str:
    return extreme.replace("vorticity", "ω").replace("_", " ")


def verdict(emulation: Numbers, truth: Numbers | None, training: Numbers | None) -> Numbers:
    """For each requirement: `answer` (yes, partly, no or unknown), `passed` and `reason`."""
    answers = (
        _physical(emulation, "the truth" if truth else "the training record"),
        _beyond(emulation),
        _frequency(emulation, truth, training),
    )
    return {
        key: {"answer": answer, "passed": _PASSED[answer], "reason": reason}
        for key, (answer, reason) in zip(QUESTIONS, answers, strict=True)
    }


def _physical(emulation: Numbers, reference: str) -> tuple[str, str]:
    if lost := emulation["lost_members"]:
        first = min(emulation["lost_at"])
        return (
            "no",
            f"{lost} of {emulation['members']} members were lost, the first at snapshot {first:,}.",
        )
    divergence, errors = emulation["climate"].get("divergence", 0), emulation["climate_error"]
    faults = []
    if errors and "deviation" in errors:
        return _field_climate(errors, reference)
    if not divergence <= LIMITS["divergence"]:
        faults.append(f"its divergence reaches {divergence:.1%} of its vorticity")
    if errors is not None:
        for name in ("energy", "enstrophy"):
            if not abs(errors[name]) <= LIMITS["variance"]:
                faults.append(f"its {name} is {errors[name]:+.0%} from that of {reference}")
        if not errors["spectrum_mean"] <= LIMITS["spectrum"]:
            faults.append(f"its spectrum is off by {errors['spectrum_mean']:.0%} on average")
        if not (worst := max(errors["mean_field"].values())) <= LIMITS["mean_field"]:
            faults.append(f"a mean field is off by {worst:.2f} standard deviations")
    if faults:
        return "no", f"No member was lost, but {' and '.join(faults)}."
    if errors is None:
        return (
            "unknown",
            "No member was lost, but there is no truth or training record to compare with.",
        )
    return "yes", (
        f"No member was lost. Against {reference}, energy is {errors['energy']:+.1%}, enstrophy "
        f"{errors['enstrophy']:+.1%}, "
        f"and the spectrum within {errors['spectrum_mean']:.0%} on average."
    )


def _field_climate(errors: Numbers, reference: str) -> tuple[str, str]:
    faults, chance = [], errors["chance"]
    for name, error in errors["deviation"].items():
        if not abs(error) <= LIMITS["deviation"] + chance / 2:
            faults.append(f"the deviation of {name} is {error:+.0%} from that in {reference}")
        if not (bias := errors["mean_field"][name]) <= LIMITS["mean_field"] + chance:
            faults.append(f"the mean of {name} is off by {bias:.2f} standard deviations")
    if faults:
        return "no", f"No member was lost, but {' and '.join(faults)}."
    return "yes", (
        f"No member was lost. Against {reference}, means are within "
        f"{max(errors['mean_field'].values()):.2f} σ, and σ is within "
        f"{max(map(abs, errors['deviation'].values())):.1%}."
    )


def _beyond(emulation: Numbers) -> tuple[str, str]:
    tails, novelty = emulation["beyond_record"], emulation["novelty"]
    if tails is None:
        return "unknown", "The training record was not given."
    if novelty is not None:
        floor = LIMITS["copy"] * novelty["own_end"]["median"]
        if novelty["truth"]:
            floor = LIMITS["novelty"] * min(novelty[key]["median"] for key in ("truth", "own_end"))
        if novelty["median"] < floor:
            return "no", (
                f"Its samples lie {novelty['median']:.2f} standard deviations from "
                "training snapshots, "
                f"under the {floor:.2f} that new states would keep: it is copying them."
            )
    broken = [name for name, tail in tails.items() if tail["count"]]
    if not broken:
        return "no", "It never passed the training record's extreme, in any tail."
    rough = {e["extreme"] for e in emulation["events"] if e["looks_physical"] is False} & set(
        broken
    )
    if rough:
        names = ", ".join(map(tail_name, sorted(rough)))
        return (
            "partly",
            f"It broke the record in {len(broken)} of {len(tails)} tails, "
            f"but in {names} with what looks like grid noise.",
        )
    if missed := [tail_name(name) for name in tails if name not in broken]:
        return (
            "partly",
            f"It broke the training record's extreme in {len(broken)} of {len(tails)} tails, "
            f"but not in {', '.join(missed)}.",
        )
    counts = [tail["count"] for tail in tails.values()]
    return (
        "yes",
        f"It broke the training record's extreme in every tail, "
        f"in {min(counts):,} to {max(counts):,} snapshots each.",
    )


def _frequency(
    emulation: Numbers, truth: Numbers | None, training: Numbers | None
) -> tuple[str, str]:
    audit, score = emulation["audit"], emulation["tail_error"]
    scored = f" {_in_words(score)}" if score else ""
    if audit and audit["faults"]:
        against = "" if truth else "It contradicts the training record. "
        return "no", against + _faults(
            audit["faults"], "energy" in (truth or training or {})["climate"]
        ) + scored
    if truth is None:
        reason = "Without a truth, the frequency of events rarer than the record cannot be known."
        if audit and audit["horizon"]:
            reason += (
                " The record confirms its return periods, within a factor of 2, up to "
                f"R = {audit['horizon']:,}."
            )
        if outside := emulation.get("outside_extrapolation"):
            names = ", ".join(map(tail_name, outside))
            reason += f" Its levels leave the interval of the record's own GPD in {names}."
        return "unknown", reason
    horizon = audit["horizon"]
    if horizon is None:
        return "unknown", (
            "The records are too short to show any return period within a factor of 2, or to "
            "show a fault." + scored
        )
    reason = f"The trust horizon is R = {horizon:,}, and no fault shows beyond it." + scored
    if emulation["lost_members"]:
        return "partly", reason + " This leaves out the last stretch of each lost member."
    reach = max(horizon, score["return_period"] if score else 0)
    if training is not None and reach < training["snapshots"]:
        return "partly", reason + " Events rarer than the training record were not scored."
    return "yes", reason


def _faults(faults: list[Numbers], is_relative: bool) -> str:
    sentences = []
    for cause in ("grid noise", "clipped", "too weak", "too strong"):
        found = [fault for fault in faults if fault["cause"] == cause]
        names = ", ".join(tail_name(fault["tail"]) for fault in found)
        if found and cause == "grid noise":
            sentences.append(f"The strongest events look like grid noise in {names}.")
        elif found and cause == "clipped":
            sentences.append(f"Tails are clipped: {names}, the first at {found[0]['level']:.4g}.")
        elif found:
            first = min(found, key=lambda fault: fault["return_period"])
            factor = max(first["ratio"], 1 / first["ratio"])
            often = "too seldom" if cause == "too weak" else "too often"
            often = f"{factor:.1f} times {often}" if factor < math.inf else "never"
            error = first["error"]
            size = f"is {size_of(error, is_relative, '+')} off, and the real one " * math.isfinite(
                error
            )
            sentences.append(
                f"Tails are {cause}: {names}. At R = {first['return_period']:,}, the level of "
                f"{tail_name(first['tail'])} {size}comes {often}."
            )
    return " ".join(sentences)


def size_of(error: float, is_relative: bool, sign: str = "") -> str:
    return f"{error:{sign}.1%}" if is_relative else f"{error:{sign}.2f} σ"


def _in_words(score: Numbers) -> str:
    ratio = score["worst_ratio"]
    periods = (
        f"return periods differ by a factor of up to {ratio:.1f}"
        if ratio < math.inf
        else "one tail never reaches the truth's level"
    )
    mean, worst, floor = (
        size_of(score[key], score["relative"]) for key in ("mean", "worst", "noise_floor")
    )
    return (
        f"At R = {score['return_period']:,} the tail error is {mean} (worst tail {worst}, "
        f"noise floor {floor}), and {periods}."
    )


def cannot_know(
    emulations: list[Numbers], truth: Numbers | None, training: Numbers | None
) -> list[str]:
    """What the records given leave open."""
    sentences = []
    if truth is None:
        length = f" of {training['snapshots']:,} snapshots" if training else ""
        sentences += [
            f"Whether events rarer than the training record{length} come at the right frequency. "
            "That takes a truth.",
            "Whether the training record is typical of its system. "
            "An emulator inherits its record's biases, "
            "and agreeing with the record cannot reveal them.",
        ]
    elif horizons := [e["trust_horizon"] for e in emulations if e["trust_horizon"]]:
        sentences.append(
            f"Whether the frequencies hold past R = {max(horizons):,}. The curves go further, "
            "but the evidence does not."
        )
    for record in filter(None, (truth, training, *emulations)):
        trends = (record["climate"] or {}).get("trend", {})
        sentences += [
            f"Which climate the return periods of {record['name']} belong to. Its {name} has a "
            f"clear trend, of {change:+.3g} from start to end: "
            "state a period with convert --period."
            for name, change in trends.items()
            if change is not None
        ]
    if training is None:
        sentences.append(
            "Whether any event is a gray swan, or any sample a copy. "
            "That takes the training record."
        )
    elif not any(emulation["novelty"] for emulation in emulations):
        sentences.append(
            "Whether samples copy the training record. "
            "That takes its fields, of 16 values or more, and a whole member."
        )
    return sentences
