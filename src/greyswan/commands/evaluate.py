"""`evaluate`: how far an emulation's return periods can be trusted."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from greyswan.arguments import Location, checked
from greyswan.commands.judging import Subject, for_json, judge
from greyswan.errors import GreyswanError
from greyswan.fields.observables import Wanted
from greyswan.records import rare_files
from greyswan.records.reading import Data
from greyswan.stats.comparison import Numbers


@checked
def evaluate(
    *emulated: Data | Sequence[Data],
    truth: Data | None = None,
    training: Data | None = None,
    report: Location | None = None,
    return_period: Annotated[int, Field(ge=2)] | None = None,
    observable: Wanted = None,
    back_test: Location | None = None,
    model: Any = None,
    rare: Any = None,
    anomalies: bool = False,
    forecast: bool = False,
) -> Numbers:
    """Judge emulations, or any records, against a truth and the record that they were trained on.

    Args:
        truth: A long run of the real system. Without one, frequencies cannot be judged.
        training: The training record. Without one, nothing can be called a gray swan.
        report: Write a self-contained HTML page here.
        return_period: Of the headline tail error; by default the longest, up to 10,000, that the
            records are long enough for.
        observable: Audit these too, such as "tas:box=40,50,280,290:window=5", or functions.
        back_test: A folder in which to retrain each emulator without the training record's
            strongest events, to see whether it foresees them.
        model: What the back-test trains, if not the model that made each emulation: `compact`,
            or your own object with `fit`.
        rare: What `rare` returned or wrote, or a list of those, to draw with the return periods.
        anomalies: Also rank departures from each member's own time mean. A record of extremes
            only is replayed for this, once, which takes as long as making it did.
        forecast: Also score each dynamic emulator's forecasts against lead time.

    Returns:
        Every number in the report, ready for `json.dumps`.
    """
    given = [
        data
        for item in emulated
        for data in (item if isinstance(item, Sequence) and not isinstance(item, str) else [item])
    ]
    if not given:
        raise GreyswanError("there is nothing to evaluate; give at least one record")
    if report is not None:
        from greyswan.report import page

        page.require_replaceable(Path(report))
    if (back_test is not None and training is None) or (back_test is None and model is not None):
        raise GreyswanError(
            "a back-test needs a folder and a record; give --back-test and --training"
        )
    subject_of = partial(Subject, anomalies=anomalies, observable=observable)
    emulations = [subject_of(data) for data in given]
    names = [subject.name for subject in emulations]
    for number, subject in enumerate(emulations, start=1):
        if names.count(subject.name) > 1:
            subject.name += f" ({number})"
    references = [None if data is None else subject_of(data) for data in (truth, training)]
    given_rare = rare if isinstance(rare, list | tuple) else [rare] * (rare is not None)
    curves = list(map(rare_files.read, given_rare))
    tests = _back_tests(emulations, model) if back_test is not None else []
    numbers = judge(emulations, *references, period=return_period, forecast=forecast)
    for number, (found, test) in enumerate(zip(numbers["emulations"], tests, strict=False), 1):
        folder = Path(back_test or "") / str(number)
        found["back_test"] = for_json(test(references[1], folder, wanted=observable))
    for curve in curves:
        if curve["curve_of"] not in emulations[0].portrait.all_tails:
            raise GreyswanError(
                f"no tail here is of {curve['observable']}; add it with --observable"
            )
    numbers["rare"] = curves
    if report is not None:
        from greyswan.report.cast import Cast

        cast = Cast(
            [s.portrait for s in emulations], *(s.portrait if s else None for s in references)
        )
        page.write_evaluation(Path(report), numbers, cast)
    return numbers


def _back_tests(emulations: Sequence[Subject], model: Any) -> list[Any]:
    """One for each emulation, ready to run."""
    from greyswan.commands.back_test import back_test, recipe_of
    from greyswan.commands.train import require_trainable

    if model is None:
        return [partial(back_test, recipe=recipe_of(emulation)) for emulation in emulations]
    require_trainable(model)
    kinds = (("static", "dynamic")[e.opened.attrs.get("sequential", 1)] for e in emulations)
    return [partial(back_test, recipe={"model": model, "kind": kind}) for kind in kinds]
