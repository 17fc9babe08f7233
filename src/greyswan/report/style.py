"""One look for every figure."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

TRUTH, TRAINING = "#1a1a1a", "#8a8a8a"
# Okabe and Ito's palette, which survives colour blindness.
EMULATIONS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SYMBOLS = {"vorticity": "ω", "u": "u", "v": "v"}
MOST_VARIABLES = 6  # That a figure shows. The tables have them all.
WIDTH = 10.5  # Inches.

_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: Any = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "svg.hashsalt": "greyswan",
    "text.parse_math": False,  # A record's name is text, even with dollar signs in it.
}
_DRAWING = threading.RLock()  # Matplotlib's settings are global.


@contextmanager
def styled() -> Iterator[None]:
    with _DRAWING, matplotlib.rc_context(_SETTINGS):
        yield


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(options.pop("width", WIDTH), height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def logarithmic(axes: Axes, which: str) -> None:
    def label(value: float, _: Any) -> str:
        exponent = round(np.log10(value))
        return f"{value:g}" if 0 <= exponent <= 2 else "10" + str(exponent).translate(_SUPERSCRIPT)

    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(FuncFormatter(label))
        axis.set_minor_formatter(NullFormatter())


def legend(figure: Figure, columns: int = 5) -> None:
    """One legend above the panels, with each label once."""
    lines = {
        str(line.get_gid()): line for axes in figure.axes for line in axes.lines if line.get_gid()
    }
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=min(len(lines), columns))


def short(name: str, most: int = 22) -> str:
    name = name.removesuffix(".zarr")
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def draw_field(axes: Axes, field: np.ndarray, limit: float, **options: Any) -> Any:
    """A field on the periodic square, in cell coordinates, with y upward."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "interpolation": "none", **options}
    return axes.imshow(field, origin="lower", aspect=field.shape[1] / field.shape[0], **colours)


def draw_map(axes: Axes, field: np.ndarray, like: np.ndarray) -> Any:
    """Any field, on the colour scale of `like`, with masked cells grey."""
    colours = matplotlib.colormaps["viridis"].with_extremes(bad="#dddddd")
    image = draw_field(axes, field, np.nanmax(like), cmap=colours, vmin=np.nanmin(like))
    axes.set_aspect("auto")
    return image


def data_address(figure: Figure) -> str:
    """The figure as the `src` of an image, for a page that stands alone."""
    buffer = io.BytesIO()
    if engine := figure.get_layout_engine():  # Left in place, it has everything drawn twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(
        buffer, format="svg", dpi=110, metadata={"Date": None, "Creator": None, "Type": None}
    )
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
