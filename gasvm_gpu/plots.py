"""The report's plots, each on a Matplotlib axis.

Each takes a fitted estimator or the result of `evaluate`, draws on `ax` or on a new figure, and returns the axis.
"""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from gasvm_gpu.errors import InputError
from gasvm_gpu.report.figures import draw
from gasvm_gpu.report.reports import report_of


def _plotter(name: str, shows: str, needs: str) -> Callable[..., Axes]:
    def plot(result: Any, ax: Axes | None = None) -> Axes:
        report = report_of(result)
        if name not in report.plots:
            raise InputError(f"plot_{name} needs {needs}")
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        draw(report.plots[name], ax)
        if report.caveat and "optimistic" not in ax.get_title():
            ax.set_title(f"{ax.get_title()} (optimistic)", parse_math=False)
        return ax

    plot.__name__ = plot.__qualname__ = f"plot_{name}"
    plot.__doc__ = f"{shows}. It needs {needs}."
    return plot


_EVALUATED = "the result of evaluate"
plot_convergence = _plotter("convergence", "Fitness by generation (optimistic)", "a search that finished a generation")
plot_front = _plotter("front", "The score against the features' number or cost", "a front of two points or more")
plot_features = _plotter("features", "How often each was chosen", f"{_EVALUATED}, or a model with strategy='auto'")
plot_roc = _plotter("roc", "Each method's ROC curve", f"held-out rows of two classes or more: give {_EVALUATED}")
plot_calibration = _plotter("calibration", "Probabilities against outcomes", f"{_EVALUATED}, with probability=True")
plot_decision_curve = _plotter("decision_curve", "Net benefit", f"{_EVALUATED}, with probabilities of two classes")
plot_predicted = _plotter("predicted", "Predicted against observed values", f"{_EVALUATED}, for a regression")
plot_residuals = _plotter("residuals", "Errors against predictions", f"{_EVALUATED}, for a regression")
plot_survival = _plotter("survival", "Kaplan-Meier curves of the risk groups", f"{_EVALUATED}, for survival")
plot_folds = _plotter("folds", "Each method's score in each outer fold", f"{_EVALUATED}, with two folds or more")
plot_spectrum = _plotter("spectrum", "The mean spectrum, with its chosen bands", f"{_EVALUATED}, of a spectrum")
