"""Plain answers on the three requirements of Jakhar et al. (2025), from an emulation's numbers."""

from greyswan.stats.comparison import Numbers
from greyswan.stats.return_periods import NEEDS, SCORED_PERIODS

QUESTIONS = {
    "stable_and_physical": "Stable and physical?",
    "beyond_the_record": "Goes beyond the record?",
    "right_frequency": "At the right frequency?",
}
LIMITS = {
    "variance": 0.10,  # Error in mean energy, and in mean enstrophy.
    "spectrum": 0.20,  # Mean error over wavenumbers.
    "mean_field": 0.15,  # Root-mean-square error, in standard deviations.
    "divergence": 1e-3,  # Relative to vorticity.
    "ratio": 2.0,  # Of return periods, in every tail.
    "novelty": 0.9,  # Median distance to the training record, relative to new states'.
    "copy": 0.2,  # Without a truth: that median, in standard deviations.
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
    divergence, errors = emulation["climate"]["divergence"], emulation["climate_error"]
    faults = []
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


def _beyond(emulation: Numbers) -> tuple[str, str]:
    tails, novelty = emulation["beyond_record"], emulation["novelty"]
    if tails is None:
        return "unknown", "The training record was not given."
    if novelty is not None:
        floor = LIMITS["copy"]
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
            f"It broke the record in {len(broken)} of 6 tails, "
            f"but in {names} with what looks like grid noise.",
        )
    if missed := [tail_name(name) for name in tails if name not in broken]:
        return (
            "partly",
            f"It broke the training record's extreme in {len(broken)} of 6 tails, "
            f"but not in {', '.join(missed)}.",
        )
    counts = [tail["count"] for tail in tails.values()]
    return (
        "yes",
        "It broke the training record's extreme in all 6 tails, "
        f"in {min(counts):,} to {max(counts):,} snapshots each.",
    )


def _frequency(
    emulation: Numbers, truth: Numbers | None, training: Numbers | None
) -> tuple[str, str]:
    if truth is None:
        reason = "Without a truth, the frequency of events rarer than the record cannot be known."
        for score in emulation["against_training"][-1:]:
            reason += (
                f" At R = {score['return_period']:,}, its levels are {score['mean']:.1%} from the "
                "training record's, which has sampling error of its own."
            )
        return "unknown", reason
    score = emulation["tail_error"]
    if score is None:
        least = SCORED_PERIODS[0]
        return "unknown", (
            f"The records are too short: even R = {least} needs "
            f"{NEEDS['truth'] * least:,} snapshots of "
            f"truth and {NEEDS[emulation['kind']] * least:,} of the emulation."
        )
    period, reason = score["return_period"], _in_words(score)
    scores = [other for other in emulation["tail_errors"] if other["return_period"] <= period]
    wrong = [
        s for s in scores if s["worst_ratio"] > LIMITS["ratio"] and s["mean"] > s["noise_floor"]
    ]
    if wrong:
        return "no", _in_words(wrong[-1])
    if emulation["lost_members"]:
        return "partly", reason + " This leaves out the last stretch of each lost member."
    if score["worst_ratio"] > LIMITS["ratio"]:
        reason += " Records of this length cannot tell that from chance."
    if training is not None and period < training["snapshots"]:
        return "partly", reason + " Events rarer than the training record were not scored."
    return "yes", reason


def _in_words(score: Numbers) -> str:
    ratio = score["worst_ratio"]
    periods = (
        f"return periods are off by a factor of up to {ratio:.1f}"
        if ratio < float("inf")
        else "one tail never reaches the truth's level"
    )
    return (
        f"At R = {score['return_period']:,} the tail error is {score['mean']:.1%} (worst tail "
        f"{score['worst']:.1%}, "
        f"noise floor {score['noise_floor']:.1%}), and {periods}."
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
    elif periods := [e["tail_error"]["return_period"] for e in emulations if e["tail_error"]]:
        sentences.append(
            f"Whether the frequencies hold past R = {max(periods):,}. The curves go further, "
            "but the verdict does not."
        )
    if training is None:
        sentences.append(
            "Whether any event is a gray swan, or any sample a copy. "
            "That takes the training record."
        )
    elif not any(emulation["novelty"] for emulation in emulations):
        sentences.append(
            "Whether samples copy the training record. That takes its fields, and a whole member."
        )
    return sentences
