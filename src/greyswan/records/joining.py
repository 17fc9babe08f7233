"""Files as one record: side by side as variables or members, or end to end in time."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.records import lazy
from greyswan.records.axes import Hints, Piece

_UNSET = np.array([1e20, 9.96921e36], np.float32)  # Fill values that often go undeclared.


@dataclass(frozen=True)
class Timeline:
    """The snapshots of one member of some variables, in order.

    Attributes:
        places: For each, which of `pieces` holds it and where, (time, 2).
        repeated: The times that came more than once. The first of each is kept.
    """

    pieces: Sequence[Piece]
    times: np.ndarray
    places: np.ndarray
    repeated: np.ndarray

    def read(self, name: str, member: int, indices: np.ndarray) -> np.ndarray:
        places = self.places[indices]
        order = np.lexsort(places.T[::-1])
        breaks = np.flatnonzero((np.diff(places[order], axis=0) != (0, 1)).any(1)) + 1
        parts = []
        for run in np.split(places[order], breaks):
            piece, stretch = self.pieces[run[0, 0]], slice(run[0, 1], run[-1, 1] + 1)
            values = piece.variables[name].isel(member=member, time=stretch, missing_dims="ignore")
            try:
                parts.append(values.load().set_dims(("time", "y", "x")).values)
            except (OSError, RuntimeError, ValueError, zlib.error) as error:
                raise GreyswanError(
                    f"{name} in {piece.name} is truncated or damaged ({error}); "
                    "copy or make it again"
                ) from None
        fields = parts[0] if len(parts) == 1 else np.concatenate(parts)
        fields = fields[np.argsort(order)] if (np.diff(order) < 0).any() else fields
        if fields.dtype.kind == "f" and np.fmax.reduce(fields, axis=None) > _UNSET[0] / 2:
            return np.where(np.isin(fields.astype(np.float32), _UNSET), np.nan, fields)
        return fields


def join(pieces: Sequence[Piece], hints: Hints) -> tuple[dict[str, xr.Variable], Timeline]:
    """Lazy variables of (member, time, y, x), and the first one's timeline."""
    first, groups = pieces[0], dict[tuple[str, ...], list[Piece]]()
    for piece in pieces:
        _require_alike(piece, first)
        groups.setdefault(tuple(piece.variables), []).append(piece)
    variables: dict[str, xr.Variable] = {}
    shapes, timelines = [], []
    for names, group in groups.items():
        members = [_timeline(files, first.clock, hints) for files in _members(group)]
        size = first.size("member")
        shape = len(members) * size, len(members[0].times), first.size("y"), first.size("x")
        timelines.append(members[0])
        shapes.append(shape)
        is_apart = shape != shapes[0] or not np.allclose(members[0].times, timelines[0].times, 0)
        if is_apart or set(names) & set(variables):
            raise GreyswanError(
                f"{group[0].name} and {first.name} hold different variables at different times; "
                "choose those that every file has with --variables"
            )
        for name in names:
            given = [piece.variables[name] for piece in group]
            units = {str(values.attrs.get("units", "")) for values in given}
            if len(units) > 1:
                raise GreyswanError(f"the files give {name} in {sorted(units)}; make them alike")
            kind = np.result_type(given[0].dtype, np.float32)
            read = partial(_read, members, size, name)
            variables[name] = lazy.snapshots(shape, kind, read, {"units": units.pop()})
    return variables, timelines[0]


def _read(members: list[Timeline], size: int, name: str, member: int, at: np.ndarray) -> np.ndarray:
    return members[member // size].read(name, member % size, at)


def _require_alike(piece: Piece, first: Piece) -> None:
    for role in ("member", "y", "x"):
        ours, theirs = (one.axes.get(role, [0])[0] for one in (piece, first))
        if piece.size(role) != first.size(role) or not np.allclose(ours, theirs):
            raise GreyswanError(
                f"the grids of {piece.name} and {first.name} differ in {role}; "
                "give files of one grid"
            )
    clocks = [replace(c, units="") if c.is_dated else c for c in (piece.clock, first.clock)]
    if clocks[0] != clocks[1] or ("time" in piece.axes) != ("time" in first.axes):
        raise GreyswanError(
            f"{piece.name} and {first.name} have different calendars or units of time; "
            "give files of one kind"
        )


def _members(pieces: list[Piece]) -> list[list[Piece]]:
    """Files with the very same times are members. Files with no times follow each other."""
    if len(pieces) > 1 and "time" not in pieces[0].axes:
        raise GreyswanError(
            f"{pieces[0].name} and the files beside it have no times, so they may be members or "
            "parts of one run; stack them into one array"
        )
    spans: dict[bytes, list[Piece]] = {}
    for piece in pieces:
        times, units = piece.axes.get("time", (np.zeros(0), ""))
        spans.setdefault(times.tobytes() + units.encode(), []).append(piece)
    if len({len(files) for files in spans.values()}) > 1:
        return [pieces]
    return [list(files) for files in zip(*spans.values(), strict=True)]


def _timeline(pieces: list[Piece], clock: Clock, hints: Hints) -> Timeline:
    stamps, places = [], []
    for number, piece in enumerate(pieces):
        rows = np.arange(piece.size("time"))
        times = piece.axes["time"][0] if "time" in piece.axes else rows + 1.0
        stamps.append(times if piece.clock == clock else clock.recount(times, piece.clock))
        places.append(np.stack([np.full(len(rows), number), rows], axis=1))
    every = np.concatenate(stamps)
    times, firsts, counts = np.unique(every, return_index=True, return_counts=True)
    if not len(times):
        raise GreyswanError(f"{pieces[0].name} has no snapshots; give a record with some")
    if len(times) < 0.75 * len(every):
        raise GreyswanError(
            f"many times come more than once in {pieces[0].name}, such as "
            f"{clock.label(times[counts.argmax()])}; give one station or run at a time"
        )
    within = np.ones(len(times), bool)
    if hints.period:
        counted = clock.years(times) if clock.is_dated else times
        within = (hints.period[0] <= counted) & (counted <= hints.period[1])
        if not within.any():
            raise GreyswanError(
                f"the record runs from {counted[0]:g} to {counted[-1]:g}; "
                "give a --period within that"
            )
    repeated = times[within & (counts > 1)]
    return Timeline(pieces, times[within], np.concatenate(places)[firsts[within]], repeated)
