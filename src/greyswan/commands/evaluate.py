"""`evaluate`: how far an emulation's return periods can be trusted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from greyswan.commands.arguments import Location, checked
from greyswan.commands.judging import Subject, judge
from greyswan.errors import GreyswanError
from greyswan.records.reading import Data
from greyswan.stats.comparison import Numbers


@checked
def evaluate(
    *emulated: Data | Sequence[Data],
    truth: Data | None = None,
    training: Data | None = None,
    report: Location | None = None,
    return_period: Annotated[int, Field(ge=2)] | None = None,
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
    emulations = [Subject(data, anomalies=anomalies) for data in given]
    names = [subject.name for subject in emulations]
    for number, subject in enumerate(emulations, start=1):
        if names.count(subject.name) > 1:
            subject.name += f" ({number})"
    references = [
        None if data is None else Subject(data, anomalies=anomalies) for data in (truth, training)
    ]
    numbers = judge(emulations, *references, period=return_period, forecast=forecast)
    if report is not None:
        from greyswan.report.cast import Cast

        cast = Cast(
            [s.portrait for s in emulations], *(s.portrait if s else None for s in references)
        )
        page.write_evaluation(Path(report), numbers, cast)
    return numbers
