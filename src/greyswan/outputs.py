"""Output folders that can be resumed, and that are never overwritten unasked.

Each holds `settings.toml`, which says what made it. Until it is whole it also holds an
`unfinished` folder, with the checkpoints from which the same request carries on.
"""

import os
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from greyswan.errors import GreyswanError
from greyswan.progress import log

SETTINGS, UNFINISHED = "settings.toml", "unfinished"
Settings = dict[str, Any]


class DeadEndError(GreyswanError):
    """Work that would fail in the same way if resumed, so its output is not kept."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which then takes the place of `path` in one step."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def to_toml(settings: Settings) -> str:
    """TOML has no null, so settings left unset are left out."""

    def present(table: Settings) -> Settings:
        return {
            k: present(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None
        }

    return tomli_w.dumps(present(settings))


def read_toml(path: Path) -> Settings:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise GreyswanError(f"{path} is not valid TOML ({error}); correct or restore it") from None


def is_finished(path: Path) -> bool:
    return (path / SETTINGS).exists() and not (path / UNFINISHED).exists()


def require_finished(path: Path) -> None:
    if (path / UNFINISHED).is_dir():
        raise GreyswanError(
            f"{path} is unfinished; run the command that made it again to finish it"
        )


def require_space(path: Path, size: int) -> None:
    """Refuse an output of `size` bytes that cannot fit. What it already holds is kept."""
    written = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    needed, free = size - written, shutil.disk_usage(path).free
    if needed > free:
        raise (GreyswanError if any((path / UNFINISHED).glob("*.npz")) else DeadEndError)(
            f"{path} needs {needed / 1e9:,.1f} GB and its disk has {free / 1e9:,.1f} GB free; "
            "ask for fewer snapshots, use --extremes-only, or choose another disk"
        )


def produce(
    path: Path, settings: Settings, work: Callable[[Path], None], *, overwrite: bool
) -> None:
    """See that `path` holds the finished result of `settings`, calling `work(folder)` if needed.

    `work` must carry on from whatever it left in `folder / UNFINISHED`. An output that is being
    overwritten stays as it is until its replacement is whole.
    """
    is_new = not path.exists() or (path.is_dir() and all(map(_is_scratch, path.iterdir())))
    found = read_toml(path / SETTINGS) if (path / SETTINGS).is_file() else {}
    if is_new or not must_replace(path, found, settings, overwrite=overwrite):
        _finish(path, to_toml(settings), work)
    else:
        if (path / UNFINISHED).is_dir():
            _lock(path).release()
        replacement = path.resolve().with_name(path.resolve().name + ".replacement")
        produce(replacement, settings, work, overwrite=True)
        shutil.rmtree(path.resolve())
        replacement.rename(path.resolve())


def must_replace(path: Path, found: Settings, wanted: Settings, *, overwrite: bool) -> bool:
    """Whether an output, which has the settings `found`, is to make way for the one `wanted`."""
    if "greyswan" not in found:
        raise GreyswanError(f"{path} exists and is not an output of greyswan; choose another name")
    if (found["greyswan"] == "train") != (wanted["greyswan"] == "train"):
        raise GreyswanError(
            f"a model and a record cannot replace each other, as at {path}; choose another name"
        )
    conflict = _difference(found, tomllib.loads(to_toml(wanted)))
    if conflict and not overwrite:
        raise GreyswanError(
            f"{path} was made with other settings ({conflict}); "
            "choose another name or add --overwrite"
        )
    return conflict is not None


def _is_scratch(entry: Path) -> bool:
    return (
        entry.name == UNFINISHED
        and entry.is_dir()
        and all(file.name.endswith(("lock", SETTINGS)) for file in entry.iterdir())
    )


def _difference(found: Settings, wanted: Settings) -> str | None:
    for key in {**wanted, **found}:
        old, new = found.get(key, "unset"), wanted.get(key, "unset")
        if isinstance(old, dict) and isinstance(new, dict) and old != new:
            return _difference(old, new)
        if old != new:
            return f"{key} was {old}, now {new}"
    return None


def _lock(path: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(path / UNFINISHED / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise GreyswanError(
            f"another run is writing {path}; wait for it or choose another name"
        ) from None
    return lock


def _finish(path: Path, settings: str, work: Callable[[Path], None]) -> None:
    scratch = path / UNFINISHED
    if is_finished(path):
        log.info("%s is already finished", path)
        return
    scratch.mkdir(parents=True, exist_ok=True)
    lock = _lock(path)
    try:
        (scratch / SETTINGS).write_text(settings, encoding="utf-8")
        (scratch / SETTINGS).replace(path / SETTINGS)
        work(path)
    except DeadEndError:
        lock.release()
        shutil.rmtree(path)
        raise
    finally:
        lock.release()
    shutil.rmtree(scratch)
