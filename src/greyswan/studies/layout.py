"""The tasks of a study, and where each puts its output."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from greyswan.studies.design import Design, Kind, Options


@dataclass(frozen=True)
class Run:
    """One emulator: trained on a dataset with a seed, then sampled."""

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
        return [
            Run(name, kind, seed, self.folder)
            for name in design.datasets
            for kind in design.kinds
            for seed in design.seeds
        ]

    def record(self, name: str) -> Path:
        return self.records[name].get("path", self.folder / "records" / f"{name}.zarr")
