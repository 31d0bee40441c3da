"""The stored results as Markdown, and as a plot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.quality.cases import CASES, GROUPS
from bench.quality.methods import BASELINES, DEFAULTS, EARLIER, METHODS, POPULATIONS
from bench.quality.peers import PEERS
from bench.quality.store import Store
from bench.record import print_table

_RATE, _SCORE, _COUNT = "{:.1%}", "{:.3f}", "{:,.1f}"
_COMPARED = {"accuracy": _RATE, "balanced_accuracy": _RATE, "auc": _SCORE, "r2": _SCORE, "concordance": _SCORE}
_OF_SEARCH = {"validated": _SCORE, "features": _COUNT, "share": _RATE, "relevant": _COUNT, "cpu_seconds": _COUNT}
_OF_SEARCH |= {"coverage": _RATE, "cost_share": _RATE}
_FORMATS = _COMPARED | _OF_SEARCH | {"sensitivity": _RATE, "found": "{:.0%}", "fits": "{:,.0f}", "seeds": "{:.0f}"}
# The table of docs/figures.md: each line's cases, and its figure.
_SUMMARY = {
    "17 narrow, accuracy": (GROUPS["narrow"], "accuracy"),
    "The same, balanced accuracy": (GROUPS["narrow"], "balanced_accuracy"),
    "5 of credit and medicine, AUC": (("german", "australian", "diabetes", "heart", "saheart"), "auc"),
    "13 of genes, accuracy": (GROUPS["genes"].keys() - {"west"}, "accuracy"),
    "7 regressions, R²": (GROUPS["regression"], "r2"),
    "Corn's spectra, four targets, R²": (GROUPS["spectra"], "r2"),
    "6 of survival, concordance": (GROUPS["survival"], "concordance"),
    "Madelon, accuracy": (("madelon",), "accuracy"),
    "Ten relevant columns of 1,000, accuracy": (("independent_1000",), "accuracy"),
}
_NOTE = "A mean of fewer seeds than its row's most has their number in brackets."


def _runs(store: Store) -> pd.DataFrame:
    """A row for each case, method and seed, and a column for each figure."""
    lines = store.lines()
    index = pd.MultiIndex.from_tuples(list(lines), names=["case", "method", "seed"])
    runs = pd.DataFrame([line["figures"] for line in lines.values()], index, [*_FORMATS, "columns"], float)
    return runs.assign(share=runs["features"] / runs["columns"]).reset_index()


def print_tables(store: Store, names: Sequence[str], seeds: Sequence[int]) -> None:
    runs = _runs(store)
    runs = runs[runs["case"].isin(names) & runs["seed"].isin(seeds)]
    for title, group in GROUPS.items():
        own = runs[runs["case"].isin(group)]
        if title == "joint":
            _listing("joint", own, ["seeds", "found", "fits", "cpu_seconds", "accuracy", "features"])
        elif title == "threshold":
            _listing("threshold: min_sensitivity=0.9", own, ["sensitivity", "accuracy"])
        else:
            for figure in _COMPARED:
                _comparison(f"{title}: {figure}", own[own["method"].isin([DEFAULTS, EARLIER, *BASELINES])], figure)
            _listing(f"{title}: the searches", own[own["method"].isin([DEFAULTS, EARLIER, "lasso"])], list(_OF_SEARCH))
    contested = runs["case"].isin(runs["case"][runs["method"].isin(PEERS)]) & runs["method"].isin([DEFAULTS, *PEERS])
    _listing("peers, on the first seed", runs[contested & (runs["seed"] == 0)], ["accuracy", "features", "cpu_seconds"])
    _summary(runs)


def _summary(runs: pd.DataFrame) -> None:
    """A line has only the seeds that the search has on all its tables, and only the methods that have them all."""
    methods, rows = [DEFAULTS, EARLIER, *BASELINES], []
    for label, (names, figure) in _SUMMARY.items():
        own = runs[runs["case"].isin(names) & runs["method"].isin(methods)]
        by_seed = own.groupby(["seed", "method"])[figure]
        means = by_seed.mean().where(by_seed.count() == len(names)).unstack().reindex(columns=methods)
        means = means.dropna(subset=DEFAULTS) if means[DEFAULTS].notna().any() else means.dropna(how="all")
        if len(means):
            ours = own[own["method"].eq(DEFAULTS) & own["seed"].isin(means.index)].groupby("case")
            costs = (_cell(each, ours[each].mean().median()) for each in ("share", "cpu_seconds"))
            rows.append([label, len(means), *(_cell(figure, mean) for mean in means.mean(skipna=False)), *costs])
    print_table("Summary", ["Tables", "Seeds", *methods, "Columns kept", "CPU seconds"], rows)


def _comparison(title: str, runs: pd.DataFrame, figure: str) -> None:
    """A method that lacks a table has no mean, which could not be compared with its neighbours'."""
    if (runs := runs.dropna(subset=figure)).empty:
        return
    by_case, methods = (
        runs.groupby(["case", "method"])[figure],
        [each for each in METHODS if each in set(runs["method"])],
    )
    means, counts = (each.unstack()[methods] for each in (by_case.mean(), by_case.count()))
    cells = means.map(lambda value: _cell(figure, value))
    cells += counts.where(counts.lt(counts.max(axis=1), axis=0)).map(lambda n: "" if np.isnan(n) else f" ({n:.0f})")
    cells.loc["**Mean**"] = [_cell(figure, value) for value in means.mean(skipna=False)]
    print_table(title, ["Table", *methods], cells.itertuples(), _NOTE * any(counts.nunique(axis=1) > 1))


def _means(runs: pd.DataFrame) -> pd.DataFrame:
    by_method = runs.groupby(["method", "case"])
    means = by_method[list(_FORMATS)].mean().assign(seeds=by_method.size())
    return means.reindex([method for method in METHODS if method in set(runs["method"])], level="method")


def _listing(title: str, runs: pd.DataFrame, figures: list[str]) -> None:
    if runs.empty:
        return
    means, rows = _means(runs)[figures].dropna(axis=1, how="all"), []
    for method, own in means.groupby("method", sort=False):
        own = own.droplevel("method")
        if len(own) > 2:
            own = pd.concat([own, own.agg(["mean", "median"]).add_suffix(f" of {len(own)}", axis=0)])
        rows += [[method, name, *map(_cell, own, values)] for name, *values in own.itertuples()]
    print_table(title, ["Method", "Table", *means], rows)


def _cell(figure: str, value: float) -> str:
    return "" if np.isnan(value) else _FORMATS[figure].format(value)


def plot_success(store: Store, path: str) -> None:
    from matplotlib.figure import Figure

    runs, figure = _runs(store), Figure((6.4, 3.6), layout="constrained")
    axes, runs = figure.subplots(), runs[runs["method"].isin([DEFAULTS, *POPULATIONS])]
    for name in (name for name, case in CASES.items() if case.populations and name in set(runs["case"])):
        own = _means(runs[runs["case"] == name]).droplevel("case").sort_values("fits")
        axes.semilogx(own["fits"], 100 * own["found"], "o-", label=name.replace("_", " "))
        for method, fits, found, seeds in own[["fits", "found", "seeds"]].itertuples():
            label = f"{POPULATIONS[method]:,}" if method in POPULATIONS else "default"
            text = f"{label}\n{found * seeds:.0f} of {seeds:.0f}"
            axes.annotate(text, (fits, 100 * found), (0, 6), textcoords="offset points", ha="center", size=7)
    axes.set(xlabel="Fits in a search (each point names its population)", ylabel="Draws with all found, %")
    axes.set(ylim=(-5, 120), yticks=range(0, 101, 25), xmargin=0.08)
    figure.legend(title="Columns that matter only together", frameon=False, loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=110)
