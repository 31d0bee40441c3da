"""A report's plots in Matplotlib: on any axes, and as files."""

import io
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gasvm_gpu.report.content import Axis, Plot, Series
from gasvm_gpu.report.formats import name, printable

PALETTE = {
    "blue": "#1f5fa8",
    "orange": "#d9731a",
    "green": "#2e8b57",
    "purple": "#8456b0",
    "red": "#c23b4f",
    "teal": "#1899a6",
    "grey": "#8a93a0",
}
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.9},
    "faint": {"linewidth": 0.9, "alpha": 0.6},
    "dashed": {"linewidth": 0.9, "linestyle": "--"},
    "points": {"linestyle": "", "marker": "o", "markersize": 5},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3, "alpha": 0.55, "markeredgewidth": 0},
    "rings": {"linestyle": "", "marker": "o", "markersize": 9, "markerfacecolor": "none", "markeredgewidth": 1.5},
    "joined": {"linewidth": 1.6, "marker": "o", "markersize": 4.5},
}
_LOOK = Path(__file__).parent / "templates/report.mplstyle"
_PRINT_DPI = 300
_STAMPS = {"svg": ("Creator", "Date", "Format", "Type"), "png": ("Software",)}  # metadata that is left out


def draw(plot: Plot, axes: Axes) -> None:
    """With its title and legend. Users' names are never read as mathtext."""
    lines = _draw_series(plot, axes)
    scattered = all(series.style in ("points", "rings") for series in plot.series)  # so that no corner is free
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if scattered else {}
    axes.set_title(_text(plot.title), parse_math=False)
    labelled = {line: series for line, series in zip(lines[::-1], plot.series[::-1], strict=True) if series.label}
    if labelled:
        # Matplotlib hides a label that starts with an underscore, so the labels are put in afterwards.
        legend = axes.legend(list(labelled), ["x"] * len(labelled), frameon=False, fontsize="small", **beside)
        for text, series in zip(legend.get_texts(), labelled.values(), strict=True):
            text.set(text=_text(series.label) + series.detail, parse_math=False)


def files(plot: Plot, caveat: str | None = None, bare: bool = False) -> dict[str, bytes]:
    """By their endings. A `bare` SVG is for the page, which sets the title and the legend in the reader's fonts."""
    height = 3.5 if plot.x.scale == "unit" else max(2.4, 0.2 * len(plot.y.names))
    with matplotlib.style.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((4.6 if plot.half else 9.6, height if bare else height + 0.7), layout="constrained")
        (_draw_series if bare else draw)(plot, figure.add_subplot())
        if caveat:
            figure.suptitle(caveat, fontsize="small", color=PALETTE["red"])
        streams = {ending: io.BytesIO() for ending in (["svg"] if bare else _STAMPS)}
        for ending, stream in streams.items():
            figure.savefig(stream, format=ending, metadata=dict.fromkeys(_STAMPS[ending]), dpi=_PRINT_DPI)
    return {ending: stream.getvalue() for ending, stream in streams.items()}


def _draw_series(plot: Plot, axes: Axes) -> list[Any]:
    drawn = [_drawn(series, axes) for series in plot.series]
    _scale(axes, "x", plot.x)
    _scale(axes, "y", plot.y)
    return drawn


def _drawn(series: Series, axes: Axes) -> Any:
    x, y, colour = np.asarray(series.x, np.float64), np.asarray(series.y, np.float64), PALETTE[series.colour]
    if series.style == "bars":
        return axes.barh(y, x, 0.65, color=colour)
    if series.style == "spans":  # shades each x that has a y, as far as halfway to its neighbours
        edges, shaded = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]].repeat(2)[1:-1], ~np.isnan(y).repeat(2)
        return axes.fill_between(edges, 0, 1, shaded, color=colour, alpha=0.25, transform=axes.get_xaxis_transform())
    if series.style == "band":
        return axes.fill_between(x, series.low, y, color=colour, alpha=0.18, linewidth=0)
    lone: dict[str, Any] = {"marker": "o"} if len(x) == 1 else {}
    return axes.plot(x, y, color=colour, **(lone | _STYLES[series.style]))[0]


def _text(text: object) -> str:
    return printable(name(text, 50))


def _scale(axes: Axes, side: str, axis: Axis) -> None:
    ticks = getattr(axes, f"{side}axis")
    ticks.set_label_text(textwrap.fill(_text(axis.label), 28 if side == "y" else 50), parse_math=False)
    if axis.names:
        ticks.set_ticks(range(len(axis.names)), [printable(name(each, 30)) for each in axis.names], parse_math=False)
        ticks.set_inverted(True)
        ticks.grid(False)
    elif axis.scale == "count":
        ticks.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        if side == "y":
            axes.set_ylim(0, 1.08 * axes.dataLim.ymax)
    elif axis.scale == "rate":
        ticks.set_major_formatter(lambda rate, _: f"{100 * rate:.4g}%")
    elif axis.scale == "ratio":
        axes.set(**{f"{side}scale": "log"})
        ticks.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ticks.set_major_formatter("{x:g}")
        ticks.set_minor_locator(ticker.NullLocator())
    elif axis.scale == "unit":
        axes.set(**{f"{side}lim": (-0.015, 1.015)})
