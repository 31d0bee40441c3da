"""The default survival model against tuned ridge Cox regression on new rows: `python -m bench.survival [SET...]`.

Each seed deals five folds. The generated table has 400 rows and a risk that is U-shaped in two of its 100 columns, and
is measured on 3,000 new rows.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.datasets import data_file
from bench.record import Record, print_table
from gasvm_gpu import GASVMSurvival, read_table
from gasvm_gpu.errors import SearchWarning
from gasvm_gpu.targets.survival import Cox, Risks, outcomes_of

PUBLIC, GENERATED = ("veteran", "pbc", "whas500", "wpbc", "rott2", "nsbcd"), "u_shaped"


def splits(name: str, seed: int) -> Iterator[tuple[pd.DataFrame, Any, Any, Any]]:
    if name == GENERATED:
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.normal(size=(3400, 100))).add_prefix("x")
        times, ends = random.exponential(np.exp(2 - X["x0"] ** 2 - X["x1"] ** 2)), random.exponential(3, len(X))
        yield X, outcomes_of(times <= ends, np.minimum(times, ends)), np.arange(400), np.arange(400, len(X))
        return
    X, y = read_table(data_file(name), "time", event="event")
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y["event"]):
        yield X, y, train, test


def concordance(model: Any, X: Any, y: Any) -> float:
    return Risks(y, model.predict(X)).concordance()[0]


def measure(X: pd.DataFrame, y: Any, train: Any, test: Any, seed: int) -> dict[str, float]:
    model = GASVMSurvival(random_state=seed).fit(X.iloc[train], y[train])
    encoded = pd.get_dummies(X, dtype=float).to_numpy()
    inner = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(train, y["event"][train]))
    grid = {"cox__alpha": np.geomspace(1e4, 0.1, 11)}
    cox = GridSearchCV(make_pipeline(SimpleImputer(), StandardScaler(), Cox()), grid, scoring=concordance, cv=inner)
    return {
        "concordance": model.score(X.iloc[test], y[test]),
        "cox": concordance(cox.fit(encoded[train], y[train]), encoded[test], y[test]),
        "share": model.support_.mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*PUBLIC, GENERATED])
    parser.add_argument("--seeds", type=int, default=3)
    options, record = parser.parse_args(), Record("survival_quality", "full")
    warnings.simplefilter("ignore", SearchWarning)
    for name in options.sets:
        runs = pd.DataFrame(measure(*split, seed) for seed in range(options.seeds) for split in splits(name, seed))
        record.add(name, runs.mean().to_dict() | {"seeds": options.seeds})
    table = pd.DataFrame(record.entries).T[["concordance", "cox", "share"]].astype(float)
    table.loc["**Mean of the public tables**"] = table[table.index.isin(PUBLIC)].mean()
    rows = [(name, f"{ours:.3f}", f"{cox:.3f}", f"{share:.0%}") for name, ours, cox, share in table.itertuples()]
    print_table("Survival on new rows", ["Table", "Concordance", "Ridge Cox", "Columns"], rows)


if __name__ == "__main__":
    main()
