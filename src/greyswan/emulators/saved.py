"""Models on disk: a folder with safetensors weights and a readable description."""

import hashlib
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from greyswan.emulators.dynamic import CompactDynamic
from greyswan.emulators.emulator import Emulator
from greyswan.emulators.gridded.emulator import GriddedEmulator
from greyswan.emulators.hybrid import Hybrid
from greyswan.emulators.paper import PaperEmulator
from greyswan.emulators.static import CompactStatic
from greyswan.emulators.tensors import load_tensors, save_tensors
from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import Domain
from greyswan.flow.grid import Grid
from greyswan.outputs import read_toml, require_finished, to_toml

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.toml", "weights.safetensors"
SHIPPED = "jets-static", "jets-dynamic", "jets-hybrid"
_SEEDING = threading.Lock()  # Layers draw their first weights from one global generator.
_CLASSES: dict[tuple[str, str], Any] = {
    ("compact", "static"): CompactStatic,
    ("compact", "dynamic"): CompactDynamic,
    ("hybrid", "dynamic"): Hybrid,
    ("paper", "static"): PaperEmulator,
    ("paper", "dynamic"): PaperEmulator,
}


def shipped(name: str) -> Path:
    """The folder of a model that comes with the package."""
    return Path(__file__).with_name("shipped") / name


def build(
    model: str, kind: str, declared: Declaration, *, seed: int = 0, **architecture: Any
) -> Emulator:
    """An untrained emulator. The caller's random state is left as it was."""
    if (model, kind) not in _CLASSES:
        raise GreyswanError(f"the {model} model steps in time; use --kind dynamic")
    if declared.fields and model != "compact":
        raise GreyswanError(
            f"the {model} model is for periodic incompressible flows; use --model compact"
        )
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if declared.fields:
            return GriddedEmulator(declared.fields, declared.symmetries, kind, **architecture)
        return _CLASSES[model, kind](declared.grid, declared.symmetries, kind, **architecture)


@dataclass(frozen=True, kw_only=True)
class Model:
    """A trained emulator with what it needs to make a record.

    Attributes:
        declaration: The training record's.
        largest: A flow's largest energy and enstrophy in that record.
        start: That record's first time.
        training: How it was trained, and its validation losses.
    """

    name: str
    emulator: Emulator
    declaration: Declaration
    largest: dict[str, float]
    training: dict[str, Any]
    start: float = 0.0

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.declaration, self.largest, self.start)).encode())
        for tensor in self.emulator.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.emulator.state_dict())
        description = {
            "format_version": FORMAT_VERSION,
            "model": self.name,
            "kind": self.emulator.kind,
            "parameters": sum(weight.numel() for weight in self.emulator.parameters()),
            "grid": list(self.declaration.grid.shape),
            "architecture": self.emulator.architecture,
            "record": self.declaration.to_attributes(),
            "largest": self.largest,
            "time": {"start": self.start, **self.declaration.clock.attributes},
            "findings": self.emulator.findings(self.declaration.spacing),
            "training": self.training,
            "fields": asdict(fields) if (fields := self.declaration.fields) else None,
        }
        (folder / DESCRIPTION).write_text(to_toml(description), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Model":
        require_finished(folder)
        if not (folder / DESCRIPTION).is_file():
            raise GreyswanError(
                f"{folder} is not a model; give a folder that greyswan train wrote, or one of "
                + ", ".join(SHIPPED)
            )
        found = read_toml(folder / DESCRIPTION)
        if found.get("format_version") != FORMAT_VERSION:
            raise GreyswanError(
                f"{folder} has format version {found.get('format_version')}, "
                f"and this greyswan reads version {FORMAT_VERSION}; upgrade greyswan"
            )
        try:
            lists, time = found.get("fields", {}), found.get("time", {})
            fields = (
                Domain(**{key: tuple(values) for key, values in lists.items()}) if lists else None
            )
            declared = Declaration.from_attributes(
                found["record"], Grid(*found["grid"]), fields, Clock.of(time)
            )
            emulator = build(found["model"], found["kind"], declared, **found["architecture"])
            emulator.load_state_dict(load_tensors(folder / WEIGHTS)[0])
            largest = {
                name: float(found["largest"][name])
                for name in ("energy", "enstrophy")
                if not fields
            }
            training, start = found["training"], float(time.get("start", 0))
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
            raise GreyswanError(
                f"{folder}'s weights and description do not match; restore them or train again"
            ) from None
        emulator.requires_grad_(False).to(device).eval()
        return cls(
            name=found["model"],
            emulator=emulator,
            declaration=declared,
            largest=largest,
            training=training,
            start=start,
        )
