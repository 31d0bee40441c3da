"""The run that a report is about: how it went, and what it takes to repeat it."""

import json
from collections.abc import Iterator, Mapping

import pandas as pd

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.driver.steps import Stop
from gasvm_gpu.errors import counted, listed
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import FrontPoint, Provenance, SearchResult, changed_settings, model_figures
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Axis, Block, Paragraph, Plot, Record, Series, csv_only, facts
from gasvm_gpu.report.formats import name, significant, whole
from gasvm_gpu.report.measures import MetricsView
from gasvm_gpu.targets.measurements import COVERAGE, Conformal
from gasvm_gpu.targets.scoring import spread

_ENDINGS: dict[str, str] = {
    Stop.GENERATIONS: "the limit",
    Stop.PATIENCE: "until fitness stopped rising",
    Stop.NO_GAIN: "until the validated score stopped rising",
    Stop.TIME: "until time ran out",
}
_LISTS = ("selected", "weights", "column_weights")  # among a model's figures; they have CSV files of their own


class Run:
    """A search, an evaluation or a fitted model alone, with None for each part that it lacks."""

    def __init__(self, result: SearchResult | Evaluation | FittedModel) -> None:
        self.search = result if isinstance(result, SearchResult) else None
        self.evaluation = result if isinstance(result, Evaluation) else None
        self.provenance: Provenance | None = getattr(result, "provenance", None)
        self.notices: tuple[str, ...] = getattr(result, "notices", ())
        self.model: FittedModel | None = None
        if isinstance(result, Evaluation):
            self.scoring, metrics = result.scoring, result.ga.pooled
            self.fronts = [fold.front for fold in result.folds]
        else:
            self.model = result.model if isinstance(result, SearchResult) else result
            self.scoring = name(getattr(self.model.settings.scoring, "__name__", self.model.settings.scoring))
            self.fronts = [self.search.front if self.search else FrontPoint.all_of(self.model)]
            metrics = self.search and self.search.holdout and self.search.holdout.metrics
        self.view = MetricsView(metrics) if metrics else None  # of all the held-out rows
        self.cost = spread(point.cost for front in self.fronts for point in front if point.winner).mean


def notices(run: Run) -> list[Block]:
    """The terminal had these as warnings, and the answer has that of the metrics."""
    shown = run.view and run.view.metrics.warning
    return [Paragraph.warning(f"{text}.", terminal=False) for text in run.notices if text != shown]


def early_end(run: Run) -> Iterator[Paragraph]:
    if run.search and not len(run.search.found.history):
        yield Paragraph.warning("the search ended within its first generation, so the model is barely tuned.")
    elif run.search and run.search.found.stop == Stop.INTERRUPT:
        yield Paragraph.warning("the search was interrupted; this is its best so far.")


def parameters(run: Run) -> Iterator[Block]:
    if model := run.model:
        found, kernel = model.found, model.machine.kernel
        gamma = found.gamma if "gamma" in kernel.uses else None
        half = None if run.view else half_interval(model)
        numbers = {"C": found.C, "gamma": gamma, "epsilon": found.epsilon, "Threshold": model.threshold}
        values = {
            "Target": model.origin.target,
            "Classes": listed(model.classes.tolist(), 30) if model.kind.has_classes else None,
            "90% interval": f"±{significant(half)} at a middling prediction" if half else None,
            "Kernel": kernel.name,
            **{label: significant(value) for label, value in numbers.items() if value is not None},
            "Scaling": found.scaling,
            "Support vectors": whole(len(model.machine.vectors)),
            "Search": f"{counted(len(found.history), 'generation')} ({_ENDINGS.get(found.stop, 'until stopped')})",
        }
        yield facts(values, title="Parameters", half=True)
    if origin := run.provenance:
        changed, ran = origin.changed, {"seed": origin.seed, "engine": origin.engine}
    elif model:
        changed, ran = changed_settings(model.settings), picked(model.found, "seed engine")
    yield facts(_written(changed | ran), title="Settings", note="All others are at their defaults.", half=True)


def half_interval(model: FittedModel) -> float | None:
    """Half the width of a regression's prediction interval, at a middling prediction."""
    calibration = model.calibration
    return calibration.usual_reach(COVERAGE, model.machine.lowest) if isinstance(calibration, Conformal) else None


def convergence(run: Run) -> Iterator[Block]:
    """One search's course, or that of each fold's search with their mean."""
    searches = [(picked(fold, "repeat fold"), fold.history) for fold in run.evaluation.folds] if run.evaluation else []
    searches += [({}, run.model.found.history)] if run.model else []
    if not (histories := [history.set_index("generation") for _, history in searches if len(history)]):
        return
    for key, title, y, stem in (
        ("best_fitness", "Fitness (optimistic)", Axis("Fitness"), "convergence"),
        ("n_features", "Columns in use", Axis("Columns", "count"), "subset_size"),
    ):
        courses = pd.concat([history[key] for history in histories], axis=1)
        series = [Series(courses.index, course, None, "grey", "faint") for _, course in courses.items()]
        label = "Fittest chromosome" + ", mean of the folds" * (len(series) > 1)
        mean = Series(courses.index, courses.ffill().mean(axis=1), label)  # a search that stops keeps its last value
        yield Plot(title, Axis("Generation", "count"), y, [*series, mean], name=stem, half=True)
    renamed = ((where, each.rename(columns={"best_score": "optimistic_best_score"})) for where, each in searches)
    yield csv_only("history", (where | record for where, each in renamed for record in each.to_dict("records")))


def provenance(run: Run) -> list[Block]:
    if not (origin := run.provenance):
        return []
    data = {"source": origin.source, "rows": origin.n_rows, "columns": len(origin.feature_names)}
    ran = data | picked(origin, "data_hash seed engine") | {"seconds": round(origin.seconds, 1)}
    shown = f"{counted(origin.n_rows, 'row')} with the SHA-256 hash {origin.data_hash}; {ran['seconds']} seconds"
    return provenance_blocks(shown, ran, origin.settings, origin.versions)


def provenance_blocks(shown: str, ran: Record, settings: Record, versions: Mapping[str, str]) -> list[Block]:
    parts = {"run": ran, "setting": _written(settings), "version": versions}
    records = ({"kind": kind, "name": key, "value": part[key]} for kind, part in parts.items() for key in part)
    software = ", ".join(map(" ".join, versions.items()))
    return [Paragraph(f"{shown}; {software}.", "note", terminal=False), csv_only("settings", records)]


def summary(run: Run) -> Iterator[Block]:
    warning = {"warning": run.view and run.view.metrics.warning}
    if result := run.evaluation:
        record = picked(result, "protocol scoring split wilcoxon_p wilcoxon_note") | {"folds": len(result.folds)}
        record |= picked(result.ga.n_features, "mean std", "n_features_") | {"cost_mean": run.cost}
        yield csv_only("summary", [record | picked(result, "stability") | warning])
    elif search := run.search:
        record = {key: value for key, value in model_figures(search.model).items() if key not in _LISTS}
        record |= {"n_features": len(search.selected), "optimistic_search_score": record.pop("search_score")}
        record |= {"cost": run.cost, "evaluations": search.found.evaluations, "search_rows": search.n_search_rows}
        yield csv_only("summary", [record | picked(search, "split") | warning])


def _written(settings: Record) -> dict[str, str]:
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        for key, value in settings.items()
    }
