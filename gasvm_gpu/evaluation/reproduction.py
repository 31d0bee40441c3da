"""The paper's data sets and experiments: folds on each, the ROC curves of German's fold 4, and the weight study."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.progress import announce_engine
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.evaluation.fold_results import Evaluation, FoldResult
from gasvm_gpu.evaluation.protocols import run_evaluation
from gasvm_gpu.evaluation.results import Design, versions
from gasvm_gpu.features.reading import read_dataset
from gasvm_gpu.features.rows import Rows, labelled_rows
from gasvm_gpu.features.splits import outer_splits
from gasvm_gpu.files.atomic import check_writable, replacing
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.source import ReadOptions

STUDIED_SET, STUDIED_FOLD = "german", 4
STUDIED_WEIGHTS = tuple(tenths / 10 for tenths in range(10, 0, -1))
_TABLE = pd.read_csv(Path(__file__).with_name("paper_sets.csv"), comment="#", index_col="name")
PAPER_SETS: dict[str, dict[str, Any]] = as_json(_TABLE.to_dict("index"))


class PaperSet(NamedTuple):
    name: str
    rows: Rows
    positive: Any  # None for the default


def paper_set(name: str, folder: Path, download: bool, notices: Notices) -> PaperSet:
    path, expected = folder / f"{name}.csv", PAPER_SETS[name]
    if not path.exists():
        if not download:
            raise InputError(f"there is no {path}; give --data the folder that holds it, or fetch it with --download")
        _download(name, path)
    dataset = read_dataset(path, ReadOptions(), {})
    _check_shape(name, dataset.X, dataset.y, str(path))
    if (found := dataset.X.shape[1]) != expected["n_features"]:
        notices.add(f"{path} has {found} features, as OpenML's copy does, and the paper's has {expected['n_features']}")
    spellings = (expected["positive"] or "").split()
    positive = next((label for label in dataset.y.unique().tolist() if text_of(label) in spellings), None)
    return PaperSet(name, labelled_rows(dataset.X, dataset.y, Settings(independent_rows=True)), positive)


def _download(name: str, path: Path) -> None:
    from sklearn import datasets

    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    openml_id = PAPER_SETS[name]["openml_id"]
    what = f"OpenML's data set {openml_id}"
    try:
        X, y = datasets.fetch_openml(data_id=openml_id, as_frame=True, return_X_y=True, cache=False)
    except Exception as error:  # the network, the server and the parser each fail in their own way
        raise InputError(f"cannot download {what} ({error}); try again, or put {path.name} in {path.parent}") from error
    _check_shape(name, X, y, what)
    with replacing(path) as stream:
        pd.concat([X, y.rename("class")], axis=1).to_csv(stream, index=False)


def _check_shape(name: str, X: pd.DataFrame, y: pd.Series, what: str) -> None:
    rows, classes, own, of_openml = map(PAPER_SETS[name].get, ("rows", "classes", "n_features", "openml_features"))
    if X.shape[1] not in (own, of_openml) or (len(X), y.nunique()) != (rows, classes):
        raise InputError(
            f"{what} has {len(X):,} rows, {X.shape[1]} features and {y.nunique()} classes, but {name} has "
            f"{rows:,}, {own} and {classes}; put a whole copy in --data as {name}.csv"
        )


def published(name: str) -> dict[str, Any]:
    figures, rates = PAPER_SETS[name], ("accuracy", "accuracy_std", "auc", "sensitivity", "specificity")
    by_method = {method: {key: figures[f"{method}_{key}"] for key in rates} for method in ("ga", "grid")}
    return {key: figures[key] for key in ("n_features", "n_selected", "n_selected_std", "wilcoxon_p")} | by_method


@dataclass(frozen=True, eq=False)
class Reproduction:
    experiments: list[tuple[str, Evaluation]]  # protocol after protocol, the sets by name in the paper's order
    roc_fold: FoldResult | None  # German's fold 4 under the paper protocol
    weight_study: list[dict[str, Any]]  # a search on that fold for each weight of the score (WA), from 1.0 down
    settings: dict[str, Any]
    versions: dict[str, str]
    seconds: float

    @property
    def caveat(self) -> str | None:
        return next((each.caveat for _, each in self.experiments if each.caveat), None)

    def to_dict(self) -> dict[str, Any]:
        experiments = [{"name": name, "published": published(name)} | each.to_dict() for name, each in self.experiments]
        scored = {method: fit.metrics for method, fit in self.roc_fold.methods.items()} if self.roc_fold else {}
        roc = {method: each.roc and {"auc": each.auc, **as_json(each.roc)} for method, each in scored.items()} or None
        return picked(self, "caveat weight_study settings versions seconds") | {"experiments": experiments, "roc": roc}


def reproduce(
    sets: Sequence[PaperSet],
    protocols: Sequence[str],
    settings: Settings,
    n_folds: int,
    folder: Path | None,
    notices: Notices,
    weight_study: bool = True,
) -> Reproduction:
    """`folder` keeps the checkpoints. The curves and the study need German under the paper protocol."""
    started, seed = time.monotonic(), settings.random_state
    announce_engine(settings, engine_for(settings, notices))

    def evaluation(data: PaperSet, design: Design, kind: str, weight: float, search_seed: int) -> Evaluation:
        """The checkpoint's name holds every setting but the generations, so runs can share a folder and be extended."""
        weighted = replace(settings, accuracy_weight=weight, feature_weight=round(1 - weight, 12))
        own = replace(weighted, pos_label=data.positive, random_state=search_seed)
        name = f"{data.name}-{kind}-population{own.population_size}-wa{weight}-folds{n_folds}-seed{seed}.checkpoint"
        return run_evaluation(own, design, folder and folder / name, notices, f"{data.name}, {kind}, WA {weight}: ")

    experiments, roc_fold, study = [], None, []
    for protocol, data in product(protocols, sets):
        design = Design(data.rows, n_folds, 1, protocol, seed, with_fronts=False)
        result = evaluation(data, design, protocol, settings.accuracy_weight, seed)
        result.provenance.source = f"{data.name}.csv"
        experiments.append((data.name, result))
        if (data.name, protocol) == (STUDIED_SET, "paper"):
            roc_fold = result.folds[STUDIED_FOLD - 1]
            (splits,), _ = outer_splits(data.rows, n_folds, 1, seed, notices)
            one_fold = replace(design, cv=[splits[STUDIED_FOLD - 1]])
            for weight in STUDIED_WEIGHTS if weight_study else ():  # with that fold's seed, so that its WA repeats it
                (fold,) = evaluation(data, one_fold, "study", weight, roc_fold.seed).folds
                point = {"accuracy_weight": weight, "accuracy": fold.ga.metrics.accuracy}
                study.append(point | {"n_features": len(fold.ga.selected), "fitness": fold.fitness})
    sizes = {"population": settings.population_size, "generations": settings.max_generations}
    given = sizes | {"accuracy_weight": settings.accuracy_weight, "folds": n_folds, "seed": seed}
    return Reproduction(experiments, roc_fold, study, given, versions(), time.monotonic() - started)
