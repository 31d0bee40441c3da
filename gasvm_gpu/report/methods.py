"""A paragraph for a paper's methods section, made from what this run did, with the works that it cites."""

import json
import math
import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL, Settings
from gasvm_gpu.errors import counted, quoted
from gasvm_gpu.evaluation.baselines import GRID_C, GRID_EPSILON, GRID_GAMMA
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import Provenance, SearchResult
from gasvm_gpu.features.preprocessing import default_window, parse_steps
from gasvm_gpu.report.formats import joined, name, printable, significant, whole
from gasvm_gpu.search.preparation import AUTO_ROWS, MANY_DECISIONS
from gasvm_gpu.targets.class_calibration import THRESHOLD_RULES

_Result = SearchResult | Evaluation
REFERENCES = tomllib.loads((files(__package__) / "templates/references.toml").read_text("utf-8"))
_MACHINES = {
    CLASSIFICATION: "support vector machine (Cortes and Vapnik, 1995)",
    REGRESSION: "support vector regression",
    SURVIVAL: "support vector regression for censored times (Shivaswamy et al., 2007)",
}
_FOLDS = {CLASSIFICATION: "stratified", REGRESSION: "shuffled", SURVIVAL: "event-stratified"}
_FITS = {
    REGRESSION: "The target was standardised for each fit. "
    "Prediction intervals came from out-of-fold absolute errors, scaled to their local mean.",
    SURVIVAL: "Each fit was to the standardised logarithm of time, and a censored row counted only if predicted early. "
    "Chances of being free of the event came from a Cox model of out-of-fold ranks.",
}
_OWN_COLUMNS = "For this, where the columns were many for the rows, each fold used columns that were chosen without it."
_INTERVALS = {
    CLASSIFICATION: "Rates{} got 95% score intervals (Wilson, 1927)",
    REGRESSION: "R², RMSE and MAE{} got 95% intervals by the delta method on a logarithmic scale",
    SURVIVAL: "Concordance (Harrell et al., 1982) and its form for heavy censoring (Uno et al., 2011){} got 95% "
    "intervals from the rows' influences, on the logit scale",
}
_SCALINGS = {
    "minmax": "scaled to [0, 1]",
    "robust": "scaled by their median and spread, with the tails drawn in",
    "rank": "replaced by their ranks",
    "auto": "scaled to [0, 1], or robustly or by rank where that validated clearly better",
}
_KERNELS = {"rbf": "RBF", "linear": "linear", "poly": "polynomial", "laplace": "Laplace"}
_STEPS = {
    "log2": "log2(x + 1)",
    "msc": "multiplicative scatter correction",
    "snv": "the standard normal variate (Barnes et al., 1989)",
    "derivative": "the derivative of a quadratic over {} points (Savitzky and Golay, 1964)",
}
_USUAL = {"forest": "a random forest (Breiman, 2001)", "boosting": "gradient-boosted trees"}
_USUAL |= {"lasso": "the lasso", "pls": "partial least squares", "cox": "ridge Cox regression"}
_LINEAR = {CLASSIFICATION: "L2-penalised logistic regression", REGRESSION: "ridge regression", SURVIVAL: _USUAL["cox"]}
_Q_VALUES = (
    "Q-values compared each column's stability in half-samples (after Melikechi and Miller, 2024), alone and in pairs, "
    "with that of shuffled decoy columns (after Hédou et al., 2024)."
)
# The sentences tell these, or they change no result. Any other that is not at its default is listed.
_TOLD = {
    *("strategy", "scaling", "scoring", "cv", "class_weight", "probability", "min_sensitivity", "min_specificity"),
    *("threshold", "bands", "preprocess"),
    *("feature_costs", "kernel", "column_weights", "pos_label", "engine", "n_jobs", "scheduler"),
}


def methods_text(result: _Result) -> str:
    run, steps = result.provenance, _of_search(result) if isinstance(result, SearchResult) else _of_evaluation(result)
    data = f"The data had {counted(run.n_rows, 'row')} and {counted(len(run.feature_names), 'candidate feature')}."
    paragraph = printable(" ".join([data, *steps, _software(run)]))
    cited = "\n".join(reference for words, reference in REFERENCES.items() if words in paragraph)
    return f"{paragraph}\n\nReferences\n\n{cited}\n"


def _of_search(result: SearchResult) -> Iterator[str]:
    run, found, model = result.provenance, result.found, result.model
    generations = counted(len(found.history), "generation")
    if result.holdout:
        yield f"The search was given {counted(result.n_search_rows, 'row')}, and not the test set: {result.split}."
    yield from _search(result, found.scaling, generations, result.n_search_rows, len(model.classes))
    chosen = {"C": found.C, "gamma": None if found.kernel == "linear" else found.gamma, "epsilon": found.epsilon}
    values = [f"{key} = {significant(value)}" for key, value in chosen.items() if value is not None]
    values = [counted(len(result.selected), "feature"), *values]
    weighted = " and weighted features" * (found.column_weights is not None)
    yield f"It chose {joined(values)}, with the {_KERNELS[found.kernel]} kernel{weighted}."
    if any("of low rank" in notice for notice in result.notices):
        yield f"The final fit was of low rank, restricted to {counted(len(model.machine.vectors), 'vector')}."
    yield from _final_fit(run, model.classes.tolist())
    if not result.holdout:
        yield "No rows were held out, so performance on new rows was not measured."
    else:
        yield "Performance was measured once, on the test set."
        yield from _intervals(run.task, result.holdout.metrics)
    if result.covariate_gain:
        yield "The gain over the covariates alone was measured on the test set, with a jackknife interval."
    if test := result.permutation_test:
        yield f"For p, the search ran on all rows, and {len(test.null_scores):,} times more ({test.shuffling})."
    if result.q_values and not model.settings.max_fdr:
        yield _Q_VALUES
    if result.refitted:
        yield "The final model was then trained again on all rows, with the same features and parameters."


def _of_evaluation(result: Evaluation) -> Iterator[str]:
    run, pooled = result.provenance, result.ga.pooled
    classes = getattr(pooled, "classes", ())
    if result.caveat:
        yield (
            f"The procedure was run on {result.split}. As in the original protocol, each fold's test rows also scored "
            "the search and the grid, so the estimates are optimistic."
        )
    else:
        design = "by nested cross-validation, over" if len(result.folds) > 1 else "on"
        yield f"Performance was estimated {design} {result.split}; each search saw its own training rows alone."
    if result.steps:
        yield f"These steps were first fitted on each training set: {', '.join(map(name, result.steps))}."
    fewest, most = (pick(len(fold.history) for fold in result.folds) for pick in (min, max))
    generations = f"{whole(fewest)} to " * (fewest < most) + counted(most, "generation")
    yield from _search(result, run.settings["scaling"], generations, result.folds[0].n_train, len(classes))
    grid = (
        f"{len(axis)} values of {key} from 2^{math.log2(axis[0]):g} to 2^{math.log2(axis[-1]):g}"
        for key, axis in (("C", GRID_C), ("gamma", GRID_GAMMA))
    )
    tuning = f"tuned by the same score over a grid of {' and '.join(grid)}"
    tuning += f", then {len(GRID_EPSILON)} values of epsilon" * (result.folds[0].grid.epsilon is not None)
    yield f"The search was compared with an SVM on all features, {tuning}."
    if any(fold.grid.kernel != "rbf" for fold in result.folds):
        yield "That SVM had the search's kernel: a linear one has no gamma, and a polynomial one skips the largest."
    names = _USUAL | {"linear": _LINEAR[run.task]}
    if usual := [names[model] for model in result.baseline_models.values() if model in names]:
        yield f"Further baselines, tuned inside each training set by that score, were {joined(usual)}."
    if own := [name(model, 200) for model in result.baseline_models.values() if model not in names]:
        yield f"On the same folds, {joined(own)} ran as given."
    yield from _final_fit(run, classes)
    if len(result.folds) > 1:
        yield (
            "Figures are means over the folds. Differences between methods were tested with the corrected resampled "
            "t-test (Nadeau and Bengio, 2003), two-sided and not adjusted for multiple comparisons. The stability of "
            "the selection was measured by a chance-corrected index (Nogueira et al., 2018)."
        )
    yield from _intervals(run.task, pooled, " pooled over the folds" * (len(result.folds) > 1))


def _search(result: _Result, scaling: str, generations: str, n_rows: int, n_classes: int) -> Iterator[str]:
    run, settings, on_test_rows = result.provenance, result.provenance.settings, getattr(result, "caveat", None)
    smoothed = "scoring" not in run.changed and settings["scoring"].endswith("accuracy")
    smoothed &= min(n_rows, AUTO_ROWS) * math.comb(n_classes, 2) <= MANY_DECISIONS
    steps, window = parse_steps(settings["preprocess"])
    if steps:
        window = window or (default_window(len(run.spectrum.names)) if run.spectrum else None)
        yield f"Each row was first transformed by {', then '.join(_STEPS[step].format(window) for step in steps)}."
    if settings["bands"]:
        yield f"The spectrum was cut into {counted(settings['bands'], 'band')} of neighbouring columns, selected whole."
    yield (
        f"Using the training rows alone, numbers were {_SCALINGS[scaling]}; any missing ones were "
        "replaced by the median, and any categories were one-hot encoded."
    )
    searcher = "a genetic algorithm (after Huang and Wang, 2006)"
    if settings["strategy"] not in ("auto", "genetic"):
        searcher = f"the search strategy {name(settings['strategy'])}"
    kernels = [_KERNELS[each] for each in Settings(kernel=settings["kernel"]).kernel_names]
    machine = f"{_MACHINES[run.task]} with the {kernels[0]} kernel"
    if rate := settings["max_fdr"]:
        yield f"The features were those within a false discovery rate of {rate:g}. {_Q_VALUES}"
        yield f"An SVM was tuned for them by {name(settings['scoring'])} in {_inner_folds(run)}."
        return
    yield f"The features and the parameters of a {machine} were chosen together by {searcher}, run for {generations}."
    penalty = "the number of features" if settings["feature_costs"] is None else "the cost of the features"
    where = "on the test rows" if on_test_rows else f"in {_inner_folds(run)}"
    weighed = "" if settings["feature_weight"] == 0 else f", weighed against {penalty}"
    yield f"Candidates were scored by {name(settings['scoring'])} {where}{weighed}."
    if settings["strategy"] == "auto":
        yield (
            "Separate populations each left out a part of these rows. The features were ranked by statistical filters "
            "and by the populations' vote, and the ranking and the size of the subset were chosen on the parts left "
            f"out{', by the Brier score of the decision values through a sigmoid' * smoothed}."
        )
        if settings["column_weights"]:
            yield (
                "Weights for the features, from the slope of the decision function along each (after Radhakrishnan et "
                "al., 2022), were validated in the same way, and kept only if clearly better."
            )
        yield "A pattern search refined the parameters, and took a step only for a gain above its standard error."
    elif settings["strategy"] == "genetic":
        yield "The fittest chromosome was the winner."
    if kernels[1:]:
        yield f"Other kernels ({joined(kernels[1:])}) could replace the first by validating clearly better."
    if run.weighted:
        yield "Each row's weight multiplied its C, and weighed it in every score."
    if any("are scored on a" in notice for notice in result.notices):
        yield "The generations were scored on a sample of the rows, and the finalists on more."


def _inner_folds(run: Provenance) -> str:
    cv = run.settings["cv"] or 5
    if not isinstance(cv, int):
        return "cross-validation by given splits" if isinstance(cv, list) else f"cross-validation by {name(cv)}"
    together = [words for words, kept in (("groups", run.grouped), ("copies of a row", run.copied)) if kept]
    kind = "forward-chaining" if run.ordered else _FOLDS[run.task]
    kept = f" that kept {' and '.join(together)} together" if together else ""
    return f"{kind} cross-validation of up to {cv} folds{kept}"


def _final_fit(run: Provenance, classes: Sequence[Any]) -> Iterator[str]:
    if run.task in _FITS:
        yield from (_FITS[run.task], _OWN_COLUMNS)
        return
    settings = run.settings
    if (weights := settings["class_weight"]) == "balanced":
        yield "Classes were weighted inversely to their frequencies."
    elif weights is not None:
        yield f"Classes were weighted as {json.dumps(weights, ensure_ascii=False)}."
    if len(classes) > 2:
        yield f"The {len(classes)} classes were separated one against one."
    else:
        positive = settings["pos_label"]
        yield f"The positive class was {quoted(classes[1] if positive is None else positive)}."
    if settings["probability"] or settings["threshold"]:
        coupled = ", and pairs of classes were joined by pairwise coupling (Wu et al., 2004)" * (len(classes) > 2)
        yield f"Probabilities came from a sigmoid fitted to out-of-fold decision values (Platt, 1999){coupled}."
    for rate in ("sensitivity", "specificity"):
        if (minimum := settings[f"min_{rate}"]) is not None:
            yield f"The threshold was set for a {rate} of at least {100 * minimum:g}%, on out-of-fold values."
    if settings["threshold"]:
        yield f"A row was called positive from a probability of {settings['threshold']:g}."
    if any(settings[key] for key in ("probability", *THRESHOLD_RULES)):
        yield _OWN_COLUMNS


def _intervals(task: str, metrics: Any, pooled: str = "") -> Iterator[str]:
    counting = {"rows": "", "groups": ", counting each group once"}.get(metrics.interval_unit, ", counting copies once")
    sentence = _INTERVALS[task].format(pooled) + counting
    if getattr(metrics, "auc_by_delong", False):
        clustered = "; Obuchowski, 1997" if counting else ""
        sentence += f", and the AUC got one on the logit scale (DeLong et al., 1988{clustered})"
    elif "auc" in metrics.intervals:
        sentence += ". So did the AUC, over the smaller class, since its variance could not be estimated"
    yield f"{sentence}."
    if getattr(metrics, "calibration", None):
        yield "Calibration was judged by the Brier score, and the slope and intercept of a logistic regression."


def _software(run: Provenance) -> str:
    changed = [
        f"{key} = {name(json.dumps(value, ensure_ascii=False), 200)}"
        for key, value in run.changed.items()
        if key not in _TOLD
    ]
    others = f"Other settings were the defaults{', except ' * bool(changed)}{'; '.join(changed)}."
    return (
        f"The analysis used gasvm-gpu {run.versions['gasvm-gpu']} (engine {run.engine}, seed {run.seed}) and "
        f"scikit-learn {run.versions['scikit-learn']} (Pedregosa et al., 2011). {others}"
    )
