"""The tables of the benchmark, and how each is split into training and held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import load_wine, make_classification, make_friedman1
from sklearn.model_selection import KFold, StratifiedKFold, StratifiedShuffleSplit

from bench.datasets import GENE_SETS, PAPER_SETS, REGRESSION_SETS, data_file, read_set
from gasvm_gpu import read_table
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.features.reading import read_costs
from gasvm_gpu.targets.survival import outcomes_of

NARROW = (*PAPER_SETS, "ecoli", "glass", "kc1", "newthyroid", "saheart", "segment")
_TWO_CLASSES = ("german", "australian", "diabetes", "heart", "ionosphere", "sonar", "breast_cancer")
_CORN = ("Moisture", "Oil", "Protein", "Starch")
_SURVIVAL_SETS = ("veteran", "pbc", "whas500", "wpbc", "rott2", "nsbcd")
PEER_SETS = ("heart", "sonar")
FRESH_ROWS = 2000  # held out from a synthetic table, on top of its training rows
_MADELON_RELEVANT = (28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493)

Signal = tuple[NDArray[np.floating], NDArray[Any]]  # the relevant columns, and the outcomes


@dataclass(frozen=True, eq=False)
class Rows:
    X: Any
    y: NDArray[Any]
    splits: list[Split]
    relevant: tuple[int, ...] | None = None  # the columns, where they are known
    costs: NDArray[np.float64] | None = None  # (columns,)


@dataclass(frozen=True)
class Case:
    load: Callable[[int], Rows]  # from a seed, which shuffles the outer folds or draws a synthetic table
    baselines: tuple[str, ...] = ()
    task: str = CLASSIFICATION
    settings: dict[str, Any] = field(default_factory=dict)  # of the search
    priced: bool = False  # the search is told the costs
    n_seeds: int = 3
    populations: tuple[int, ...] = ()  # that are tried besides the default one


def _split(X: NDArray[np.floating], labels: Any, seed: int, holdout: float | None) -> Rows:
    y = np.unique(labels, return_inverse=True)[1]
    if holdout:
        return Rows(X, y, list(StratifiedShuffleSplit(1, test_size=holdout, random_state=seed).split(X, y)))
    return Rows(X, y, list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)))


def _public(name: str, seed: int, holdout: float | None = None, relevant: tuple[int, ...] | None = None) -> Rows:
    return replace(_split(*read_set(name), seed, holdout), relevant=relevant)


def _heart(seed: int) -> Rows:
    path = data_file("heart")
    costs = read_costs(path.with_stem("heart_costs"))
    return replace(_public("heart", seed), costs=np.array([float(costs[name]) for name in read_table(path)[0]]))


def _golub_as_published(seed: int) -> Rows:
    return replace(_public("golub", seed), splits=[(np.arange(38), np.arange(38, 72))])


def _wine(damage: str, seed: int) -> Rows:
    X, y = load_wine(return_X_y=True)
    if damage == "outliers":
        X[np.random.default_rng(seed).integers(len(X), size=X.shape[1]), np.arange(X.shape[1])] *= 1000
    elif damage == "tails":
        X = np.exp(3 * (X - X.mean(axis=0)) / X.std(axis=0))
    return _split(X, y, seed, None)


def _measured(X: Any, y: Any, seed: int) -> Rows:
    return Rows(X, np.asarray(y, float), list(KFold(5, shuffle=True, random_state=seed).split(X)))


def _regression(name: str, seed: int) -> Rows:
    return _measured(*read_set(name), seed)


def _corn(target: str, seed: int) -> Rows:
    table = pd.read_csv(data_file("corn"))
    return _measured(table.drop(columns=list(_CORN)).to_numpy(), table[target], seed)


def _survival(name: str, seed: int) -> Rows:
    X, y = read_table(data_file(name), "time", event="event")
    return Rows(X, y, list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y["event"])))


def _noise(size: int, seed: int) -> Signal:
    return np.zeros((size, 0)), np.arange(size) % 2


def _synthetic(signal: Callable[[int, int], Signal], n_rows: int, n_columns: int, seed: int) -> Rows:
    """The signal's columns, scattered among columns of noise."""
    size, random = n_rows + FRESH_ROWS, np.random.default_rng([seed, n_columns])
    columns, y = signal(size, seed)
    X = random.standard_normal((size, n_columns), np.float32)
    relevant = random.choice(n_columns, columns.shape[1], replace=False)
    X[:, relevant] = columns
    return Rows(X, y, [(np.arange(n_rows), np.arange(n_rows, size))], tuple(np.ravel(relevant).tolist()))


def _clusters(size: int, seed: int, n_mixed: int = 5, **options: Any) -> Signal:
    """Ten columns, of which some are mixtures of the others."""
    X, y = make_classification(size, 10, n_informative=10 - n_mixed, n_redundant=n_mixed, random_state=seed, **options)
    return X, y


def _exclusive_or(size: int, seed: int) -> Signal:
    """Two columns that say nothing alone."""
    X = np.random.default_rng(seed).standard_normal((size, 2))
    return X, (X.prod(axis=1) > 0).astype(np.intp)


def _weak(size: int, seed: int) -> Signal:
    """Forty columns that each shift by half a deviation."""
    y = np.arange(size) % 2
    return np.random.default_rng(seed).standard_normal((size, 40)) + 0.5 * y[:, None], y


def _joint(n_columns: int, size: int, seed: int) -> Signal:
    """The sign of a product, with one label in twenty flipped. No smaller set of its columns says anything."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((size, n_columns))
    return X, ((X.prod(axis=1) > 0) ^ (random.random(size) < 0.05)).astype(np.intp)


def _friedman(size: int, seed: int) -> Signal:
    X, y = make_friedman1(size, 5, noise=1.0, random_state=seed)
    return (X - 0.5) * np.sqrt(12), y


def _u_shaped(size: int, seed: int) -> Signal:
    """Times to an event whose risk is U-shaped in two columns."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((size, 2))
    times, ends = random.exponential(np.exp(2 - np.square(X).sum(axis=1))), random.exponential(3, size)
    return X, outcomes_of(times <= ends, np.minimum(times, ends))


def _generated(signal: Callable[[int, int], Signal], n_rows: int, n_columns: int, *more: Any, **named: Any) -> Case:
    return Case(partial(_synthetic, signal, n_rows, n_columns), *more, **named)


_GRID, _USUAL = ("grid",), ("grid", "linear", "lasso", "pls")
_RARE = partial(_clusters, weights=[0.92], flip_y=0)
# A group is one table of results.
GROUPS: dict[str, dict[str, Case]] = {
    "narrow": {name: Case(_heart if name == "heart" else partial(_public, name), _USUAL) for name in NARROW},
    "genes": {name: Case(partial(_public, name), _USUAL) for name in GENE_SETS},
    "regression": {name: Case(partial(_regression, name), _USUAL, REGRESSION) for name in REGRESSION_SETS},
    "spectra": {f"corn_{name.lower()}": Case(partial(_corn, name), _USUAL, REGRESSION) for name in _CORN},
    "survival": {name: Case(partial(_survival, name), ("linear",), SURVIVAL) for name in _SURVIVAL_SETS},
    "sparse": {
        "madelon": Case(partial(_public, "madelon", holdout=0.3, relevant=_MADELON_RELEVANT), _GRID),
        "mixed_1000": _generated(_clusters, 600, 1000, _GRID),
        "independent_1000": _generated(partial(_clusters, n_mixed=0), 600, 1000, _GRID),
        "xor_500": _generated(_exclusive_or, 500, 500, _GRID),
        "weak_300": _generated(_weak, 300, 300, _GRID),
    },
    "curved": {
        "friedman_200": _generated(_friedman, 500, 200, ("lasso",), REGRESSION),
        "u_shaped_100": _generated(_u_shaped, 400, 100, ("linear",), SURVIVAL),
    },
    "awkward": {
        "golub_38_34": Case(_golub_as_published, _GRID),
        **{f"wine_{damage}": Case(partial(_wine, damage), _GRID) for damage in ("clean", "outliers", "tails")},
        "rare": _generated(_RARE, 600, 30, _GRID),
        "heart_priced": Case(_heart, priced=True),
    },
    "noise": {
        "noise_narrow": _generated(_noise, 200, 20, n_seeds=10),
        "noise_wide": _generated(_noise, 60, 2000, n_seeds=10),
    },
    "threshold": {
        f"{name}_sensitive": Case(partial(_public, name), settings={"min_sensitivity": 0.9}, n_seeds=1)
        for name in _TWO_CLASSES
    },
    "joint": {
        "three_of_60": _generated(partial(_joint, 3), 500, 60, n_seeds=10, populations=(500, 2000, 10_000)),
        "two_of_2000": _generated(partial(_joint, 2), 500, 2000, n_seeds=5, populations=(2000, 10_000, 40_000)),
    },
}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
