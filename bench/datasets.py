"""The tables that are measured. It imports little, since a child process's peak memory starts at its parent's."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gasvm_gpu.core.problem import Problem

PAPER_SETS = (
    *("german", "australian", "diabetes", "heart", "ionosphere", "sonar", "breast_cancer"),
    *("contraceptive", "iris", "vehicle", "vowel"),
)
GENE_SETS = (
    *("christensen", "colon", "glioma", "golub", "gravier", "khan", "lung_small", "pomeroy", "shipp", "singh"),
    *("sorlie", "su", "subramanian", "west"),
)
REGRESSION_SETS = ("airfoil", "auto_mpg", "communities", "concrete", "fish_toxicity", "tecator", "yacht")


def data_file(name: str) -> Path:
    if not (folder := os.environ.get("GASVM_DATA_DIR")):
        raise SystemExit("set GASVM_DATA_DIR to the folder of public data sets, which holds paper/, genes/ and others")
    if not (paths := sorted(Path(folder).glob(f"*/{name}.csv*"))):
        raise SystemExit(f"no folder in {folder} has {name}.csv; check GASVM_DATA_DIR and the set's name")
    return paths[0]


def read_set(name: str) -> tuple[Any, Any]:
    """As plain numbers, so that every column is a feature."""
    import pandas as pd

    table = pd.read_csv(data_file(name))
    columns = table.iloc[:, :-1].replace({"Absent": "0", "Present": "1"})  # saheart's one column of words
    return columns.to_numpy(float), table.iloc[:, -1].to_numpy()


def scaled_problem(X: Any, y: Any, task: str = "classification") -> "Problem":
    from gasvm_gpu.batch import table_problem
    from gasvm_gpu.features.table import as_table
    from gasvm_gpu.targets import target_of

    target = target_of(y, len(X), task=task)
    problem = table_problem(as_table(X), target)
    return target.problem(problem.matrix, problem.column_gene, problem.kernel)  # with a standardised target


def synthetic(rows: int, columns: int = 20, classes: int = 2) -> tuple[Any, Any]:
    """Eight columns tell the classes apart, the rest are noise, and one label in a hundred is random."""
    from sklearn.datasets import make_classification

    return make_classification(
        rows, columns, n_informative=8, n_redundant=0, n_classes=classes, class_sep=1.5, flip_y=0.01, random_state=0
    )
