"""The paper's eleven data sets, from a folder or from OpenML, and the means over ten folds that it published."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.reading import read_dataset
from gasvm_gpu.features.rows import Rows, labelled_rows
from gasvm_gpu.files.atomic import check_writable, replacing
from gasvm_gpu.files.source import ReadOptions


@dataclass(frozen=True)
class Expected:
    n_rows: int
    n_classes: int
    openml_id: int
    positive: tuple[Any, ...] = ()  # the positive class in UCI's spelling, and in OpenML's where that differs
    openml_features: int | None = None  # where OpenML's copy has other columns than the paper's


EXPECTED = {
    "german": Expected(1000, 2, 31, (1, "good"), openml_features=20),
    "australian": Expected(690, 2, 40981, (1,)),
    "diabetes": Expected(768, 2, 37, (1, "tested_positive")),
    "heart": Expected(270, 2, 53, (2, "present")),
    "breast_cancer": Expected(699, 2, 15, (4, "malignant"), openml_features=9),
    "contraceptive": Expected(1473, 3, 23),
    "ionosphere": Expected(351, 2, 59, ("g",)),
    "iris": Expected(150, 3, 61),
    "sonar": Expected(208, 2, 40, ("M", "Mine")),
    "vehicle": Expected(846, 4, 54),
    "vowel": Expected(990, 11, 307, openml_features=12),
}


@dataclass(frozen=True, eq=False)
class PaperSet:
    name: str
    path: Path
    rows: Rows
    positive: Any  # None for the default


def paper_set(name: str, folder: Path, download: bool, notices: Notices) -> PaperSet:
    path = folder / f"{name}.csv"
    if not path.exists():
        if not download:
            raise InputError(f"there is no {path}; give --data the folder that holds it, or fetch it with --download")
        _download(name, path)
    dataset = read_dataset(path, ReadOptions())
    _check_shape(name, dataset.X, dataset.y, str(path))
    if (found := dataset.X.shape[1]) != (published := PUBLISHED[name].n_features):
        notices.add(f"{path} has {found} features, as OpenML's copy does, and the paper's has {published}")
    classes = dataset.y.unique().tolist()
    positive = next((label for label in EXPECTED[name].positive if label in classes), None)
    return PaperSet(name, path, labelled_rows(dataset.X, dataset.y, Settings(independent_rows=True)), positive)


def _download(name: str, path: Path) -> None:
    from sklearn import datasets

    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    what = f"OpenML's data set {EXPECTED[name].openml_id}"
    try:
        X, y = datasets.fetch_openml(data_id=EXPECTED[name].openml_id, as_frame=True, return_X_y=True, cache=False)
    except Exception as error:  # the network, the server and the parser each fail in their own way
        raise InputError(f"cannot download {what} ({error}); try again, or put {path.name} in {path.parent}") from error
    _check_shape(name, X, y, what)
    with replacing(path) as stream:
        pd.concat([X, y.rename("class")], axis=1).to_csv(stream, index=False)


def _check_shape(name: str, X: pd.DataFrame, y: pd.Series, what: str) -> None:
    expected, n_features = EXPECTED[name], PUBLISHED[name].n_features
    fits = X.shape[1] in (n_features, expected.openml_features)
    if not fits or (len(X), y.nunique()) != (expected.n_rows, expected.n_classes):
        raise InputError(
            f"{what} has {len(X):,} rows, {X.shape[1]} features and {y.nunique()} classes, but {name} has "
            f"{expected.n_rows:,}, {n_features} and {expected.n_classes}; put a whole copy in --data as {name}.csv"
        )


@dataclass(frozen=True)
class Rates:
    accuracy: float  # the overall hit rate
    accuracy_std: float
    auc: float
    sensitivity: float | None = None  # the positive hit rate; given for two classes only
    specificity: float | None = None  # the negative hit rate


@dataclass(frozen=True)
class Published:
    n_features: int
    n_selected: float  # by the GA
    n_selected_std: float
    wilcoxon_p: float
    ga: Rates
    grid: Rates


PUBLISHED = {
    "german": Published(24, 13.0, 1.83, 0.005, Rates(0.856, 0.0196, 0.8424, 0.89608, 0.76621),
        Rates(0.76, 0.0406, 0.7886, 0.888271, 0.462476)),
    "australian": Published(14, 3.0, 2.45, 0.028, Rates(0.881, 0.0225, 0.9019, 0.8472, 0.92182),
        Rates(0.847, 0.0474, 0.8729, 0.885714, 0.823529)),
    "diabetes": Published(8, 3.7, 0.95, 0.139, Rates(0.815, 0.0713, 0.8298, 0.78346, 0.87035),
        Rates(0.773, 0.0303, 0.7647, 0.592593, 0.88)),
    "heart": Published(13, 5.4, 1.85, 0.005, Rates(0.948, 0.0332, 0.9458, 0.94467, 0.95108),
        Rates(0.837, 0.0634, 0.8331, 0.75, 0.909091)),
    "breast_cancer": Published(10, 1.0, 0.0, 0.435, Rates(0.9619, 0.0124, 0.9423, 0.9878, 0.8996),
        Rates(0.953, 0.0228, 0.9078, 0.98, 0.944444)),
    "contraceptive": Published(9, 5.4, 0.53, 0.005, Rates(0.7122, 0.0415, 0.7701), Rates(0.5353, 0.0243, 0.6078)),
    "ionosphere": Published(34, 6.0, 0.0, 0.005, Rates(0.9856, 0.0203, 0.9661, 0.9963, 0.9876),
        Rates(0.8944, 0.0358, 0.8709, 0.94, 0.9)),
    "iris": Published(4, 1.0, 0.0, 0.046, Rates(1.0, 0.0, 0.9756), Rates(0.9737, 0.0346, 0.9572)),
    "sonar": Published(60, 15.0, 1.1, 0.004, Rates(0.98, 0.035, 0.9522, 0.9863, 0.9842),
        Rates(0.87, 0.0422, 0.8898, 0.65555, 0.9)),
    "vehicle": Published(18, 9.2, 1.4, 0.944, Rates(0.8406, 0.0354, 0.8587), Rates(0.8333, 0.0274, 0.8311)),
    "vowel": Published(13, 7.8, 1.0, 0.02, Rates(0.993, 0.0082, 0.9513), Rates(0.9595, 0.0291, 0.9205)),
}  # fmt: skip
