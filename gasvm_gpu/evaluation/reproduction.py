"""The paper's experiments: folds on each data set, the ROC curves of German's fold 4, and the weight study."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.progress import announce_engine
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.fold_results import OPTIMISTIC, Evaluation, FoldResult
from gasvm_gpu.evaluation.paper_data import PUBLISHED, PaperSet, Published
from gasvm_gpu.evaluation.protocols import Design, run_evaluation
from gasvm_gpu.evaluation.results import versions
from gasvm_gpu.features.splits import outer_splits

STUDIED_SET, STUDIED_FOLD = "german", 4
STUDIED_WEIGHTS = tuple(tenths / 10 for tenths in range(10, 0, -1))


@dataclass(frozen=True, eq=False)
class Experiment:
    """One of the paper's data sets under one protocol."""

    name: str
    published: Published
    evaluation: Evaluation

    def to_dict(self) -> dict[str, Any]:
        return picked(self, "name published") | self.evaluation.to_dict()


@dataclass(frozen=True)
class WeightPoint:
    """One search of the weight study: German's fold 4 under the paper protocol, so optimistic."""

    accuracy_weight: float  # WA; WF is 1 - WA
    accuracy: float
    n_features: int
    fitness: float | None


@dataclass(frozen=True, eq=False)
class Reproduction:
    experiments: tuple[Experiment, ...]  # protocol after protocol, the sets in the paper's order
    roc_fold: FoldResult | None  # German's fold 4 under the paper protocol: see ga.metrics.roc and grid.metrics.roc
    weight_study: tuple[WeightPoint, ...]  # from WA 1.0 down; empty when it was not run
    settings: dict[str, Any]  # population, generations, accuracy_weight, folds, seed
    versions: dict[str, str]
    seconds: float

    @property
    def protocols(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(experiment.evaluation.protocol for experiment in self.experiments))

    @property
    def caveat(self) -> str | None:
        return OPTIMISTIC if "paper" in self.protocols else None

    def under(self, protocol: str) -> tuple[Experiment, ...]:
        return tuple(experiment for experiment in self.experiments if experiment.evaluation.protocol == protocol)

    def to_dict(self) -> dict[str, Any]:
        roc = self.roc_fold and {"ga": _curve(self.roc_fold.ga.metrics), "grid": _curve(self.roc_fold.grid.metrics)}
        return picked(self, "caveat experiments weight_study settings versions seconds") | {"roc": roc}


def _curve(metrics: Any) -> dict[str, Any] | None:
    return metrics.roc and {"auc": metrics.auc, **as_json(metrics.roc)}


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
        design = Design(data.rows, n_folds, 1, protocol, seed, source=data.path.name, with_fronts=False)
        result = evaluation(data, design, protocol, settings.accuracy_weight, seed)
        experiments.append(Experiment(data.name, PUBLISHED[data.name], result))
        if (data.name, protocol) == (STUDIED_SET, "paper"):
            roc_fold = result.folds[STUDIED_FOLD - 1]
            (splits,), _ = outer_splits(data.rows, n_folds, 1, seed, notices)
            one_fold = replace(design, cv=[splits[STUDIED_FOLD - 1]])
            for weight in STUDIED_WEIGHTS if weight_study else ():  # with that fold's seed, so that its WA repeats it
                (fold,) = evaluation(data, one_fold, "study", weight, roc_fold.seed).folds
                study.append(WeightPoint(weight, fold.ga.metrics.accuracy, len(fold.ga.selected), fold.fitness))
    sizes = {"population": settings.population_size, "generations": settings.max_generations}
    given = sizes | {"accuracy_weight": settings.accuracy_weight, "folds": n_folds, "seed": seed}
    return Reproduction(tuple(experiments), roc_fold, tuple(study), given, versions(), time.monotonic() - started)
