"""The tasks of a study, and where each puts its output."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from greyswan.studies.design import Design, Kind, Options


@dataclass(frozen=True)
class Run:
    """One emulator, or one lineage of them, from a dataset and a seed."""

    dataset: str
    kind: Kind
    seed: int
    folder: Path

    @property
    def name(self) -> str:
        return f"{self.dataset}-{self.kind}-{self.seed}"

    @property
    def model(self) -> Path:
        return self.folder / "models" / self.name

    @property
    def emulation(self) -> Path:
        return self.folder / "emulations" / f"{self.name}.zarr"

    @property
    def lineage(self) -> Path:
        return self.folder / "collapse" / self.name


@dataclass(frozen=True)
class Layout:
    design: Design
    folder: Path

    @cached_property
    def records(self) -> dict[str, Options]:
        return {**self.design.datasets, "truth": self.design.truth}

    @cached_property
    def simulated(self) -> dict[str, Options]:
        return {name: options for name, options in self.records.items() if "path" not in options}

    @cached_property
    def runs(self) -> list[Run]:
        design = self.design
        return self._runs(design.datasets, design.kinds, design.seeds)

    @cached_property
    def lineages(self) -> list[Run]:
        table = self.design.collapse
        return self._runs(table.datasets, table.kinds, table.seeds) if table else []

    def _runs(self, names: Iterable[str], kinds: list[Kind], seeds: list[int]) -> list[Run]:
        return [Run(*run, self.folder) for run in dict.fromkeys(product(names, kinds, seeds))]

    def record(self, name: str) -> Path:
        return self.records[name].get("path", self.folder / "records" / f"{name}.zarr")
