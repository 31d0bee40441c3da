"""From labelled rows and the settings to what a search works on. Bad input is refused here, before any fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Schedule, weighted_folds
from gasvm_gpu.core.identity import digest, steering
from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.copies import blended_classes
from gasvm_gpu.features.labels import WEIGHTS
from gasvm_gpu.features.outliers import outlier_notices
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.spectra import bands_of
from gasvm_gpu.features.splits import schedule_folds
from gasvm_gpu.features.suspects import suspect_columns
from gasvm_gpu.features.training import Training
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.final_fit import require_room
from gasvm_gpu.model.migrations import as_begun
from gasvm_gpu.search.checkpoint import Checkpoint, read_checkpoint, seed_of
from gasvm_gpu.search.planning import NO_GENE, GeneMap, make_plan, map_genes, settled
from gasvm_gpu.search.sampling import Sample, Stage, sample_sizes
from gasvm_gpu.targets.target import Scorer
from gasvm_gpu.wording import listed

# After a sample. Each is made when it is needed, since it has its own copy of the rows.
Finals = Sequence[Callable[[], Stage]]


@dataclass(frozen=True, eq=False)
class Prepared:
    settings: Settings  # `settled`
    stage: Stage  # of the generations
    finals: Finals
    gene_map: GeneMap
    stages_with: Callable[[str], tuple[Stage, Finals]]  # from the name of a scaling
    score_unit: float  # a score of the search times this is the user's
    checkpoint: Checkpoint | None = None

    def scaled(self, scaling: str) -> Self:
        """`prepare` gives min-max, whatever the settings."""
        stage, finals = (self.stage, self.finals) if scaling == "minmax" else self.stages_with(scaling)
        return replace(self, settings=replace(self.settings, scaling=scaling), stage=stage, finals=finals)


def prepare(
    training: Training,
    settings: Settings,
    notices: Notices,
    checkpoint: PathLike | None = None,
    scoring_rows: Rows | None = None,
    kernel: str | None = None,
) -> Prepared:
    """`kernel` is one of the settings', by default the first."""
    table, classes, labels, encoding = training.table, training.classes, training.labels, training.encoding
    kernel = kernel or settings.kernel_names[0]
    part = "" if kernel == settings.kernel_names[0] else kernel
    saved = None if checkpoint is None else read_checkpoint(checkpoint, part)
    settings = training.target.settled(as_begun(settings, saved))
    seed = seed_of(settings, saved)
    require_room(training, settings)

    matrix = encoding.transform(table, notices=notices).astype(np.float32)
    column_feature = np.repeat(np.arange(table.n_columns), [feature.width for feature in encoding.features])
    variances = np.bincount(column_feature, matrix.var(axis=0, dtype=np.float64), table.n_columns).astype(np.float64)
    constraints = settings.feature_costs, settings.keep_features, settings.feature_groups, settings.max_features
    gene_map = map_genes(table, variances, *constraints, bands_of(encoding.preprocessing.columns, settings.bands))
    given, settings = settings, settled(settings, len(gene_map.genes), scoring_rows is not None)
    if saved:
        recorded = (name for name in ("population_size", "scaling") if getattr(given, name) == "auto")
        settings = replace(settings, **{name: saved.auto[name] for name in recorded})

    if scoring_rows is None:
        added, targets = np.zeros((0, matrix.shape[1])), training.targets
        schedule = schedule_folds(training, settings, seed, notices)
    else:
        added, labels, targets, weights = _scoring_rows(training, scoring_rows, notices)
        matrix = np.concatenate([matrix, added], dtype=np.float32)
        split = np.arange(table.n_rows), np.arange(table.n_rows, len(labels))
        folds = weighted_folds([split], labels, classes, settings.class_weight, weights)
        schedule = Schedule(folds, lambda number, n_folds: folds)

    column_gene = gene_map.feature_gene[column_feature]
    used = column_gene != NO_GENE
    targets = None if targets is None else training.scale.standardised(targets)
    columns = np.ascontiguousarray(matrix[:, used])
    problem = Problem(columns, labels, len(classes), column_gene[used], kernel_of(settings, kernel), targets)
    scoring = training.target.scoring(settings)
    plan = make_plan(settings, gene_map.genes, scoring.metric(problem.truth), seed, training.scale.spread)
    whole = Stage(problem, plan, schedule)
    notices.extend([*encoding.notices, *outlier_notices(table, encoding)])
    notices.extend(
        suspect_columns(table, encoding, training.labels if targets is None else training.targets, training.groups)
    )

    def stages_with(name: str) -> tuple[Stage, Finals]:
        rows = encoding.transform(table, notices=notices)  # anew, since float32 has lost what an outlier squeezed
        scaling = Scaling.fit(name, rows)
        scaled = scaling.apply(np.concatenate([rows, added]) if len(added) else rows).astype(np.float32)
        return _sampled(_with_matrix(whole, scaled[:, used], table.n_rows), settings.sample_size, scoring, notices)

    stages = _sampled(whole, settings.sample_size, scoring, notices)
    prepared = Prepared(settings, *stages, gene_map, stages_with, scoring.unit)
    if checkpoint is not None:
        kept = Checkpoint(
            checkpoint, steering(given, seed) | _digests(whole, training, matrix, scoring), seed, saved, part
        )
        kept.require_within(settings.generation_limit)
        prepared = replace(prepared, checkpoint=kept)
    _suggest_weights(training, settings, notices)
    return prepared


def _with_matrix(stage: Stage, matrix: NDArray[np.float32], n_searched: int) -> Stage:
    problem, layout = replace(stage.problem, matrix=np.ascontiguousarray(matrix)), stage.plan.layout
    variances = np.bincount(problem.column_gene, matrix[:n_searched].var(axis=0, dtype=np.float64))
    layout = replace(layout, genes=replace(layout.genes, variances=variances.astype(np.float64)))
    return replace(stage, problem=problem, plan=replace(stage.plan, layout=layout))


def _sampled(whole: Stage, sample_size: int | str | None, scoring: Scorer, notices: Notices) -> tuple[Stage, Finals]:
    problem, plan, n_rows = whole.problem, whole.plan, whole.problem.n_rows
    first, *later = (
        Sample.draw(problem.labels, size, plan.seed) for size in sample_sizes(sample_size, n_rows, problem.n_classes)
    )
    if not (later and first.can_score(whole.schedule.first)):
        return whole, []

    def stage(sample: Sample) -> Stage:
        part = sample.problem(problem)
        objective = replace(plan.objective, metric=scoring.metric(part.truth))
        return Stage(part, replace(plan, objective=objective), sample.schedule(whole.schedule))

    most = len(later[-1].rows)
    finalists = f"up to {most:,}" if len(later) > 1 else "all" if most == n_rows else f"{most:,}"
    notices.add(
        f"the generations are scored on a {'stratified' if problem.targets is None else 'random'} sample of "
        f"{len(first.rows):,} of the {n_rows:,} rows, and the "
        f"finalists on {finalists}; a sample size of None turns that off"
    )
    return stage(first), [partial(stage, sample) for sample in later]


def _suggest_weights(training: Training, settings: Settings, notices: Notices) -> None:
    if training.weights is not None and not 0.1 <= (mean := training.weights[training.weights > 0].mean()) <= 10:
        cause = f" averages {mean:.3g}, and multiplies C; divide it by that, or move "
        notices.add(WEIGHTS, cause, Setting("C_range"), " to suit")
    if training.targets is not None:
        return
    names = training.classes.tolist()
    if blended := blended_classes(training.table, training.labels):
        notices.add(
            f"many rows of the class {listed([names[label] for label in blended])} lie between two others, as those "
            "from SMOTE do. Folds cannot keep them from their sources, so the search is misled and any score on "
            "these rows is too good; give the real rows alone, with ",
            Setting("class_weight", '"balanced"'),
        )


def _scoring_rows(training: Training, rows: Rows, notices: Notices) -> tuple[Floats, Any, Any, Any]:
    """Their matrix, and the labels, targets and weights of the training rows followed by theirs.

    A row of a class that training lacks is wrong for every chromosome, so it is left out.
    """
    position = {label: index for index, label in enumerate(training.classes.tolist())}
    labels = np.array([position.get(label, -1) for label in rows.y.tolist()], np.int32)
    targets = None if training.targets is None else np.concatenate([training.targets, rows.targets])
    labels = labels if targets is None else np.zeros_like(labels)
    if not (known := labels >= 0).any():
        raise InputError("the held-out rows share no class with the training rows, so they cannot score a search")
    own = np.ones(len(labels)) if rows.weights is None else rows.weights
    weights = None if training.weights is None else np.concatenate([training.weights, own[known]])
    labels = np.concatenate([training.labels, labels[known]])
    return training.encoding.transform(rows.table, notices=notices)[known], labels, targets, weights


def _digests(whole: Stage, training: Training, matrix: NDArray[np.float32], scoring: Scorer) -> dict[str, Any]:
    folds, features = whole.schedule.first, training.encoding.features
    names = np.array([*(feature.name for feature in features), *map(str, training.classes)])
    scales = np.array([(feature.low, feature.high) for feature in features])
    return {
        "the number of rows": training.table.n_rows,
        "the number of columns": training.table.n_columns,
        "data": digest(matrix, whole.problem.truth, names.view(np.uint32), scales),
        "folds": digest(folds.weights, folds.slot_row, folds.first_slot),
        "costs": digest(whole.plan.layout.genes.costs),
        "scorer": f"{scoring.trial(training.labels).score:.9g}",
    }
