"""Self-contained HTML pages."""

import base64
import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from greyswan.errors import GreyswanError
from greyswan.outputs import replacing
from greyswan.report import climate_figures, field_figures, style, tail_figures
from greyswan.report.cast import Cast
from greyswan.stats.artefacts import ALLOWANCE
from greyswan.stats.collapse import FIELD_LIMITS, LIMITS
from greyswan.stats.comparison import Numbers
from greyswan.stats.verdict import QUESTIONS, tail_name

_MARK = b'<meta name="generator" content="greyswan">'


def require_replaceable(path: Path, *companions: str) -> None:
    """A report may replace an earlier report and the files written beside it, and nothing else."""
    if path.is_file():
        with path.open("rb") as file:
            if _MARK in file.read(200):
                return
    for other in (path, *map(path.with_name, companions)):
        if other.is_dir() or (other.exists() and other.stat().st_size):
            raise GreyswanError(
                f"{other} exists and is not from a greyswan report; choose another name"
            )


def write_json(path: Path, numbers: Numbers) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(numbers, indent=1), encoding="utf-8")


def write_page(
    path: Path,
    template: str,
    numbers: Numbers,
    figures: Mapping[str, Callable[[], Figure]],
    title: str,
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("greyswan.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    is_relative = numbers.get("error_unit") != "sigma"

    def error(value: Any, sign: str = "") -> str:
        return _show(value, f"{sign}.1%") if is_relative else _show(value, f"{sign}.2f") + " σ"

    environment.filters.update(show=_show, error=error, tail_name=tail_name)
    with style.styled():
        pictures = {name: style.data_address(draw()) for name, draw in figures.items()}
    page = environment.get_template(template).render(
        **numbers,
        title=title,
        figures=pictures,
        json_address="data:application/json;base64,"
        + base64.b64encode(json.dumps(numbers).encode()).decode(),
        questions=QUESTIONS,
        allowance=ALLOWANCE,
        limits=LIMITS if is_relative else FIELD_LIMITS,
        is_flow=is_relative,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def write_evaluation(path: Path, numbers: Numbers, cast: Cast) -> None:
    first = cast.all[0].record
    figures: dict[str, Callable[[], Figure]] = {
        "return_periods": partial(
            tail_figures.return_periods,
            cast,
            extrapolation=numbers["extrapolation"],
            rare=numbers.get("rare", []),
        )
    }
    if any(actor.record.anomaly_tails for actor in cast.all):
        figures["anomaly_return_periods"] = partial(
            tail_figures.return_periods, cast, anomalies=True
        )
    pairs = list(zip(cast.emulations, numbers["emulations"], strict=True))
    if audits := [(actor, f["audit"]) for actor, f in pairs if (f["audit"] or {}).get("tails")]:
        figures["ratios"] = partial(tail_figures.ratios, audits)
    drawings: list[Callable[[Cast], Figure]] = [climate_figures.series] * first.is_flow
    if cast.whole and first.is_flow:
        drawings += [
            tail_figures.strongest_events,
            tail_figures.where_extremes_occur,
            climate_figures.mean_fields,
            climate_figures.spectra,
            climate_figures.densities,
            climate_figures.zonal_flow,
        ]
    elif cast.whole:
        drawings += [field_figures.means]
        drawings += [field_figures.maps, tail_figures.strongest_events] * (
            not first.domain.is_series
        )
    figures |= {draw.__name__: partial(draw, cast) for draw in drawings}
    if scored := [(actor, found["forecast"]) for actor, found in pairs if found["forecast"]]:
        figures["forecasts"] = lambda: climate_figures.forecasts(scored)
    write_page(path, "evaluation.html", numbers, figures, "Can these return periods be trusted?")


def _show(value: Any, spec: str) -> str:
    return (
        "–" if value is None or not math.isfinite(value) else format(value, spec).replace("-", "−")
    )
