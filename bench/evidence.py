"""How often permutation tests and q-values are wrong, and what they find, on generated tables."""

import argparse
import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, false_discovery_control, ttest_ind

import gasvm_gpu

RATE = 0.1
Table = tuple[pd.DataFrame, np.ndarray, set[str], dict[str, Any]]  # with its true columns, and keywords


def columns(random: np.random.Generator, n_rows: int, width: int) -> pd.DataFrame:
    """In blocks of five with a correlation of 0.5. The last three are categories, and two are skewed."""
    shared = random.normal(size=(n_rows, width // 5)).repeat(5, axis=1)
    X = pd.DataFrame((shared + random.normal(size=(n_rows, width))) / np.sqrt(2)).add_prefix("x")
    for name, levels in zip(X.columns[-3:], (2, 4, 7), strict=True):
        X[name] = pd.qcut(X[name], levels, labels=list("abcdefg"[:levels])).astype(str)
    X[X.columns[-5:-3]] = np.exp(X[X.columns[-5:-3]])
    return X


def noise(random: np.random.Generator) -> Table:
    return columns(random, 60, 20), random.permutation(60) % 2, set(), {}


def wide_noise(random: np.random.Generator) -> Table:
    return columns(random, 80, 300), (random.permutation(80) < 25) * 1, set(), {}


def grouped_noise(random: np.random.Generator) -> Table:
    groups = np.arange(30).repeat(random.integers(2, 5, 30))
    X = columns(random, len(groups), 20)
    X.iloc[:, :15] += 2 * random.normal(size=(30, 15))[groups]
    return X, groups % 2, set(), {"groups": groups}


def confounded(random: np.random.Generator) -> Table:
    """Age drives the columns and the outcome, and neither in a straight line."""
    X, age = columns(random, 100, 20), random.normal(size=100)
    X.iloc[:, :15] += np.outer(age + 0.4 * age**2, random.normal(size=15))
    y = (age + 0.4 * age**2 + random.normal(size=100) > 0.3) * 1
    return X.assign(age=age), y, set(), {"covariates": ["age"]}


def shifted(random: np.random.Generator) -> Table:
    X, y = columns(random, 100, 300), random.permutation(100) % 2
    true = random.choice(X.columns[:-5], 15, replace=False)
    X[true] += np.outer(y, random.uniform(0.5, 1.1, 15))
    return X, y, set(true), {}


def causes(random: np.random.Generator) -> Table:
    """The outcome comes from whole blocks, so that every other column is independent of it."""
    X = columns(random, 200, 60)
    effect = X.iloc[:, :10].sum(axis=1) / 4 + 1.5 * X["x59"].isin(["a", "b", "c"]) + random.normal(size=200)
    return X, (effect > effect.median()).to_numpy() * 1, {*X.columns[:10], *X.columns[-5:]}, {}


def pair(random: np.random.Generator) -> Table:
    X = columns(random, 200, 100).assign(a=random.normal(size=200), b=random.normal(size=200))
    return X, ((X["a"] * X["b"] > 0) ^ (random.random(200) < 0.1)).to_numpy() * 1, {"a", "b"}, {}


def t_test_panel(X: pd.DataFrame, y: np.ndarray) -> set[str]:
    """With the chi-squared test for categories."""
    p = [
        ttest_ind(column[y == 0], column[y == 1]).pvalue
        if column.dtype.kind == "f"
        else chi2_contingency(pd.crosstab(column, y)).pvalue
        for _, column in X.items()
    ]
    return set(X.columns[false_discovery_control(p) <= RATE])


def measured(make: Callable[[np.random.Generator], Table], seed: int, n_permutations: int) -> dict[str, float]:
    X, y, true, keywords = make(np.random.default_rng(seed))
    groups = keywords.pop("groups", None)
    model = gasvm_gpu.GASVMClassifier(random_state=seed, n_jobs=1, **keywords)
    panel = set(X.columns[gasvm_gpu.q_values(model, X, y, groups) <= RATE])
    figures = {"empty_panel": not panel, "false_share": len(panel - true) / max(len(panel), 1)}
    if true:
        figures |= {"true_found": len(panel & true), "true_found_by_t_tests": len(t_test_panel(X, y) & true)}
    if make in (noise, grouped_noise, confounded) and n_permutations:
        test = gasvm_gpu.permutation_test(model, X, y, n_permutations, groups)
        figures |= {"p_up_to_0.05": test.p_value <= 0.05, "p": test.p_value}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench evidence", description=__doc__)
    for flag, default in (("--tables", 40), ("--permutations", 19), ("--first-seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for make in (wide_noise, shifted, causes, pair, noise, confounded, grouped_noise):
        seeds = range(given.first_seed, given.first_seed + given.tables)
        means = pd.DataFrame([measured(make, seed, given.permutations) for seed in seeds]).mean().round(3)
        print(json.dumps({"kind": make.__name__, "tables": len(seeds), **means}), flush=True)
