"""A study's file: which records, emulators and seeds."""

import inspect
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from greyswan.arguments import Location, Whole, check_options, complaint
from greyswan.cluster.queues import Settings
from greyswan.commands.dataset import recipe
from greyswan.commands.sample import sample
from greyswan.commands.simulate import simulate
from greyswan.commands.train import train
from greyswan.errors import GreyswanError
from greyswan.outputs import read_toml
from greyswan.stats.return_periods import require_scorable
from greyswan.studies import strategies
from greyswan.studies.collapse import collapse

Kind = Literal["static", "dynamic"]
Options = dict[str, Any]
NAMED = ("laptop", "paper", "collapse", "remedies")


class Collapse(BaseModel, extra="allow"):
    """Where `collapse` runs. The rest of the table is its options, with those of [train]."""

    datasets: list[str] = Field(min_length=1)
    kinds: list[Kind] = Field(["static"], min_length=1)
    seeds: list[Whole] = Field([0], min_length=1)
    _options: Options = {}

    @property
    def options(self) -> Options:
        return self._options


class Design(BaseModel, extra="forbid"):
    """Once read, each record is either {"path": ...} or options of `simulate`."""

    title: str = "Study"
    kinds: list[Kind] = ["static", "dynamic"]
    seeds: list[Whole] = Field([0], min_length=1)
    return_period: int | None = Field(None, ge=2)
    anomalies: bool = True
    truth: Options
    datasets: dict[str, Options] = Field(min_length=1)
    train: Options = {}
    sample: dict[Kind, Options] = {}
    collapse: Collapse | None = None
    cluster: Settings | None = None


def locate(name: Location) -> Path:
    if str(name) in NAMED:
        return Path(str(files("greyswan.studies") / "named" / f"{name}.toml"))
    if not Path(name).is_file():
        raise GreyswanError(
            f"there is no study {str(name)!r}; give {', '.join(NAMED)} or a TOML file"
        )
    return Path(name)


def read_design(path: Path) -> Design:
    """Read a study and check all of it, so that no mistake waits hours to show."""
    try:
        design = Design.model_validate(read_toml(path))
    except ValidationError as error:
        raise GreyswanError(f"in {path}, {complaint(error)}") from None
    design.kinds = list(dict.fromkeys(design.kinds))
    design.seeds = list(dict.fromkeys(design.seeds))
    lowered = ["truth", *(name.lower() for name in design.datasets)]
    for name in design.datasets:
        if not re.fullmatch(r"\w[\w.-]*", name) or lowered.count(name.lower()) > 1:
            raise GreyswanError(
                f"{name!r} cannot name a dataset's folder; give it a plain name of its own"
            )
    design.truth = _record(design.truth, path, "truth")
    design.datasets = {
        name: _record(table, path, f"datasets.{name}") for name, table in design.datasets.items()
    }
    design.train = _options(train, design.train, "train", "kind", "seed")
    design.sample = {
        kind: _options(sample, design.sample.get(kind, {}), f"sample.{kind}", "seed")
        for kind in design.kinds
    }
    if design.collapse:
        design.collapse._options = _collapse_options(design, design.collapse)
    elif not design.kinds:
        raise GreyswanError(f"{path} has nothing to run; give it kinds or a [collapse] table")
    if period := design.return_period:
        planned = [
            (f"sample.{kind}", kind, with_defaults(sample, design.sample[kind]))
            for kind in design.kinds
        ]
        simulated = (
            []
            if "path" in design.truth
            else [("truth", "truth", with_defaults(simulate, design.truth))]
        )
        for name, role, options in (*planned, *simulated):
            require_scorable(name, period, role, options["members"], options["snapshots"])
    return design


def with_defaults(function: Callable[..., Any], options: Options) -> Options:
    return {
        name: options.get(name, p.default)
        for name, p in inspect.signature(function).parameters.items()
    }


def _options(function: Any, table: Options, place: str, *reserved: str) -> Options:
    for name in {*reserved, "cluster", "overwrite"} & set(table):
        raise GreyswanError(f"{place}.{name} is set by the study itself; remove it")
    return check_options(function, table, place)


def _collapse_options(design: Design, table: Collapse) -> Options:
    for name in set(table.datasets) - set(design.datasets):
        raise GreyswanError(f"collapse.datasets names {name!r}; add a table [datasets.{name}]")
    period = {"return_period": design.return_period} if design.return_period else {}
    given = design.train | period | (table.model_extra or {})
    options = _options(collapse, given, "collapse", "kind", "seed", "truth")
    for name in strategies.listed(with_defaults(collapse, options)["strategy"]):
        strategies.require_known(name)
    return options


def _record(table: Options, file: Path, place: str) -> Options:
    if "path" in table:
        if len(table) > 1:
            raise GreyswanError(
                f"{place} has a path, so it is not simulated; remove its other settings"
            )
        return {"path": file.absolute().parent / str(table["path"])}
    own = {name: value for name, value in table.items() if name != "recipe"}
    return _options(
        simulate, {**(recipe(str(table["recipe"])) if "recipe" in table else {}), **own}, place
    )
