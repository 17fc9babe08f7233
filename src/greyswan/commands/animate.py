"""`animate`: a rollout as a GIF."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import matplotlib
import numpy as np
from PIL import Image
from pydantic import Field

from greyswan.arguments import Location, Whole, checked
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import complete
from greyswan.flow.grid import Grid
from greyswan.outputs import replacing
from greyswan.progress import track
from greyswan.records import reading, replaying
from greyswan.records.streaming import block_length, groups_of

_PIXELS = 384


@checked
def animate(
    data: reading.Data,
    out: Location,
    *,
    snapshots: Annotated[int, Field(ge=1, le=2000)] = 150,
    member: Whole = 0,
    overwrite: bool = False,
) -> Path:
    """Animate the first variable from a member's start. A record of extremes only is replayed."""
    path, record = Path(out), reading.open_record(data)
    lengths = reading.valid_lengths(record)
    if path.suffix.lower() != ".gif":
        raise GreyswanError(f"the animation is a GIF, so {path} will not do; end its name in .gif")
    if path.exists() and not overwrite:
        raise GreyswanError(f"{path} exists; choose another name or add --overwrite")
    if member >= len(lengths) or not lengths[member]:
        raise GreyswanError(
            f"{reading.name_of(data)} has no snapshots of member {member}; choose another, from 0"
        )
    is_flow = reading.declaration_of(record).is_flow
    count, frames = min(snapshots, int(lengths[member])), []
    with (
        replaying.again(record) as (source, plan, _),
        track(f"animate {path.name}", plan.spin_up + count) as progress,
    ):
        members = next(group for group in groups_of(source, plan.members) if member in group)
        state, position = source.start(members), -plan.spin_up
        while position < count:
            length = block_length(source, plan, position)
            given = source.advance(state, members, position, length)
            if position >= 0:
                own = {
                    name: values[member - members.start, : count - position]
                    for name, values in given.items()
                }
                frames.append(complete(own)[0]["vorticity"] if is_flow else own[plan.given[0]])
            position += length
            progress.advance(length)
    draw = _smoothed if is_flow else _enlarged
    first, *rest = map(_picture, draw(plan.declaration.grid, np.concatenate(frames)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        first.save(draft, save_all=True, append_images=rest, duration=70, loop=0, optimize=False)
    return path


def _smoothed(grid: Grid, vorticity: np.ndarray) -> Iterator[np.ndarray]:
    fine, limit = Grid(_PIXELS, _PIXELS), max(float(abs(vorticity).max()), 1e-30)
    for field in vorticity:
        yield fine.to_nodal(grid.resize(grid.to_modal(field / limit), fine))


def _enlarged(grid: Grid, fields: np.ndarray) -> Iterator[np.ndarray]:
    low, high = np.fmin.reduce(fields, axis=None), np.fmax.reduce(fields, axis=None)
    pixels = np.ones((math.ceil(_PIXELS / max(grid.shape)),) * 2)
    for field in fields:
        yield np.kron((2 * field - high - low) / max(high - low, 1e-30), pixels)


def _picture(field: np.ndarray) -> Image.Image:
    """From values between −1 and 1. Masked cells are grey."""
    colours = matplotlib.colormaps["RdBu_r"](np.linspace(0, 1, 255), bytes=True)[:, :3]
    codes = np.nan_to_num(127 * (field[::-1].clip(-1, 1) + 1), nan=255)
    picture = Image.fromarray(codes.round().astype(np.uint8))
    picture.putpalette(colours.tobytes() + bytes([128] * 3))
    return picture
