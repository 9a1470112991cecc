"""What the figures share: their look, the handling of users' names, and a rendering that gives the same bytes."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

WIDTH = 9.0  # inches
INK, STABLE, MUTED, ACCENT = "#1f2933", "#b3261e", "#8794a1", "#1f5f99"
HEAT = ListedColormap(colormaps["YlOrRd"](np.linspace(0.2, 1, 128)))

_LOOK = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Placing titles automatically takes a third of a figure's time.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#52606d",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "coreg-dask",
}
_settings = threading.RLock()  # matplotlib's are global, and two runs may end at once in one worker


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's look, whatever the user's own matplotlib settings. Also a decorator."""
    with _settings, style.context(["default", _LOOK]):
        yield


class Canvas(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        return as_svg(self).decode()


class _SteadyLayout(ConstrainedLayoutEngine):
    """The constraint solver's last bits depend on memory addresses, and an SVG's IDs are hashes of its positions."""

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for axes in fig.axes:
            if axes.get_in_layout():
                axes.set_position(tuple(np.round(np.multiply(axes.get_position(original=True).bounds, 2**20)) / 2**20))
                axes.set_in_layout(True)


def canvas(height: float, width: float = WIDTH) -> Figure:
    return Canvas(figsize=(width, height), layout=_SteadyLayout())


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so a script that matplotlib's font lacks is drawn by the viewer's fonts."""
    buffer = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
    return buffer.getvalue()


def literal(name: object, longest: int = 30) -> str:
    """A user's name as matplotlib must get it to draw it as it is. A long one loses its middle."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def penalty_axis(axes: Axes, values: np.ndarray, label: str = "lam") -> None:
    axes.set_xlabel(label)
    axes.locator_params(axis="x", nbins=6)
    if values.min() > 0 and values.max() > 5 * values.min():
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 300 * values.min() else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def frequency_axis(axes: Axes, threshold: float) -> None:
    axes.set(ylim=(0, 1.04), ylabel="selection frequency")
    axes.axhline(threshold, color=INK, linestyle="--", linewidth=0.8, label=f"threshold {threshold:g}")


def spread(places: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Move ascending places apart, within the limits, until labels there do not touch."""
    steps = gap * np.arange(len(places))
    packed = places - steps
    middle = (np.maximum.accumulate(packed) + np.minimum.accumulate(packed[::-1])[::-1]) / 2
    return np.clip(middle, low, high - steps.max(initial=0)) + steps
