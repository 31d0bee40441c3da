"""The report's plots, each on a Matplotlib axis.

Each takes a fitted estimator or the result of `evaluate`, draws on `ax` or on a new figure, and returns the axis.
"""

from typing import Any

from matplotlib.axes import Axes

from gasvm_gpu.errors import InputError
from gasvm_gpu.report.figures import draw
from gasvm_gpu.report.reports import report_of


def plot_convergence(result: Any, ax: Axes | None = None) -> Axes:
    """Fitness by generation. It steered the search, so it is optimistic."""
    return _plot(result, ax, "convergence", "a search that finished a generation")


def plot_front(result: Any, ax: Axes | None = None) -> Axes:
    """The score against the number of features, or against their cost."""
    return _plot(result, ax, "front", "a front of two points or more")


def plot_features(result: Any, ax: Axes | None = None) -> Axes:
    """How often the leading features were chosen, by an evaluation's folds or a model's islands."""
    return _plot(result, ax, "features", "the result of evaluate, or a model searched with strategy='auto'")


def plot_roc(result: Any, ax: Axes | None = None) -> Axes:
    """Each method's ROC curve on the held-out rows."""
    return _plot(result, ax, "roc", "held-out rows of two classes or more: give the result of evaluate")


def plot_calibration(result: Any, ax: Axes | None = None) -> Axes:
    """Probabilities against outcomes, on the held-out rows."""
    return _plot(result, ax, "calibration", "the result of evaluate, for a model with probability=True")


def plot_predicted(result: Any, ax: Axes | None = None) -> Axes:
    """A regression's predictions against the observed values, on the held-out rows."""
    return _plot(result, ax, "predicted", "the result of evaluate, for a regression")


def plot_residuals(result: Any, ax: Axes | None = None) -> Axes:
    """A regression's errors against its predictions, on the held-out rows."""
    return _plot(result, ax, "residuals", "the result of evaluate, for a regression")


def plot_folds(result: Any, ax: Axes | None = None) -> Axes:
    """Each method's score in each outer fold."""
    return _plot(result, ax, "folds", "the result of evaluate, with two folds or more")


def plot_spectrum(result: Any, ax: Axes | None = None) -> Axes:
    """The mean spectrum, shaded where at least half of the folds chose it."""
    return _plot(result, ax, "spectrum", "the result of evaluate, for a model with bands or a spectrum")


def _plot(result: Any, ax: Axes | None, name: str, needs: str) -> Axes:
    report = report_of(result)
    if not (plot := report.plots.get(name)):
        raise InputError(f"plot_{name} needs {needs}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    draw(plot, ax)
    if report.caveat and "optimistic" not in plot.title:
        ax.set_title(f"{ax.get_title()} (optimistic)", parse_math=False)
    return ax
