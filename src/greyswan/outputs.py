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


def require_space(path: Path, size: float, remedy: str = "") -> None:
    """Refuse an output of `size` bytes that cannot fit. What it already holds is kept."""
    written = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    disk = next(place for place in (path, *path.absolute().parents) if place.exists())
    needed, free = size - written, shutil.disk_usage(disk).free
    if needed > free:
        raise GreyswanError(
            f"{path} needs {needed / 1e9:,.2f} GB and its disk has {free / 1e9:,.2f} GB free; "
            f"{remedy}choose another disk"
        )


def discard(folder: Path) -> None:
    """Delete a folder. It vanishes in one step, so no part of it can pass for the whole."""
    shutil.rmtree(folder.rename(sweep(folder)), ignore_errors=True)


def sweep(folder: Path) -> Path:
    """Delete what an interrupted `discard` left of a folder, and return where that was."""
    hidden = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(hidden, ignore_errors=True)
    return hidden


def produce(
    path: Path,
    settings: Settings,
    work: Callable[[Path], None],
    *,
    overwrite: bool,
    check: Callable[[Path], None] = lambda folder: None,
) -> None:
    """See that `path` holds the finished result of `settings`, calling `work(folder)` if needed.

    `work` must carry on from whatever it left in `folder / UNFINISHED`. An output that is being
    overwritten stays as it is until its replacement is whole.

    Args:
        check: May refuse the work, before anything is written.
    """
    replacement = path.resolve().with_name(path.resolve().name + ".replacement")
    if not path.exists() and is_finished(replacement):
        replacement.rename(path.resolve())
    sweep(path.resolve())
    sweep(path / UNFINISHED)
    is_new = not path.exists() or (path.is_dir() and all(map(_is_scratch, path.iterdir())))
    if not is_new and must_replace(path, settings_of(path), settings, overwrite=overwrite):
        if (path / UNFINISHED).is_dir():
            _lock(path).release()
        produce(replacement, settings, work, overwrite=True, check=check)
        discard(path.resolve())
        replacement.rename(path.resolve())
    elif is_finished(path):
        log.info("%s is already finished", path)
    else:
        check(path)
        _finish(path, settings, work)


def settings_of(path: Path) -> Settings:
    return read_toml(path / SETTINGS) if (path / SETTINGS).is_file() else {}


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


def _finish(path: Path, settings: Settings, work: Callable[[Path], None]) -> None:
    scratch = path / UNFINISHED
    scratch.mkdir(parents=True, exist_ok=True)
    lock = _lock(path)
    try:
        if found := settings_of(path):  # Another run may have begun since it was looked at.
            must_replace(path, found, settings, overwrite=False)
        (scratch / SETTINGS).write_text(to_toml(settings), encoding="utf-8")
        (scratch / SETTINGS).replace(path / SETTINGS)
        work(path)
    except DeadEndError:
        lock.release()
        discard(path.resolve())
        raise
    finally:
        lock.release()
    discard(scratch)
