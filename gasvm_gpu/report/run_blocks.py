"""How a run went, and what it takes to repeat it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

import pandas as pd

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.evaluation.results import Provenance
from gasvm_gpu.report.content import Axis, Block, Export, Facts, Paragraph, Plot, Record, Series
from gasvm_gpu.report.formats import amount, name

_LONGEST_SETTING = 600  # the costs of a few dozen features; settings.csv has any setting whole
_STEERED = "These scores steered the search, so they are optimistic: they are not the accuracy on new rows."
_NOT_THE_LAST = "The winner need not be the last generation's fittest chromosome."


def subject(action: str, provenance: Provenance) -> str:
    return f"{action} on {PurePath(provenance.source).name}" if provenance.source else action


def cost_in_words(cost: float | None, provenance: Provenance, averaged: str = "") -> list[Paragraph]:
    if cost is None:
        return []
    costs = provenance.settings["feature_costs"]
    of_all = f", against {amount(sum(costs.values()))} for all" if isinstance(costs, dict) else ""
    return [Paragraph(f"The chosen features cost {amount(cost)}{averaged}{of_all}.")]


def convergence_plots(histories: Sequence[pd.DataFrame]) -> list[Block]:
    """One search's course, or that of each fold's search with their mean."""
    histories = [history for history in histories if len(history)]
    if not histories:
        return [Paragraph("No generation was completed, so there is no course to show.", terminal=False)]
    fitness, sizes = (list(_courses(histories, key)) for key in ("best_fitness", "n_features"))
    if len(histories) == 1:
        fitness.insert(0, Series(histories[0]["generation"], histories[0]["mean_fitness"], "Population's mean", "grey"))
    x = Axis("Generation", "count")
    return [
        Plot("Fitness (optimistic)", x, Axis("Fitness"), fitness, _STEERED, "convergence", half=True),
        Plot("Features in use", x, Axis("Features", "count"), sizes, _NOT_THE_LAST, "subset_size", half=True),
    ]


def _courses(histories: Sequence[pd.DataFrame], key: str) -> Iterator[Series]:
    courses, label = [history.set_index("generation")[key] for history in histories], "Fittest chromosome"
    if len(courses) > 1:
        for index, course in enumerate(courses):
            yield Series(course.index, course, "Each fold" if index == 0 else None, "grey", "faint")
        label += ", mean of the folds"
    mean = pd.concat(courses, axis=1).ffill().mean(axis=1)  # a search that stopped early keeps its last value
    yield Series(mean.index, mean, label)


def history_records(history: pd.DataFrame, where: Record) -> Iterator[Record]:
    for record in history.rename(columns={"best_score": "optimistic_best_score"}).to_dict("records"):
        yield {**where, **record}


def notice_blocks(notices: Sequence[str], shown: str | None) -> list[Block]:
    """The terminal had these as warnings, and the answer has the one that is `shown`."""
    return [Paragraph(text, "warning", terminal=False) for text in notices if text != shown]


def provenance_blocks(run: Provenance) -> list[Block]:
    data = {"source": run.source, "rows": run.n_rows, "columns": len(run.feature_names)}
    facts = data | picked(run, "data_hash seed engine") | {"seconds": round(run.seconds, 1)}
    return settings_blocks(facts, run.settings, run.versions)


def settings_blocks(run: Record, settings: Record, versions: Mapping[str, str]) -> list[Block]:
    shown = {key: str(value) for key, value in run.items() if value is not None}
    written = {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        for key, value in settings.items()
    }
    parts = {"run": run, "setting": written, "version": versions}
    records = ({"kind": kind, "name": key, "value": part[key]} for kind, part in parts.items() for key in part)
    facts = {**shown, **versions}, {key: name(value, _LONGEST_SETTING) for key, value in written.items()}
    return [*(Facts(values, terminal=False, half=True) for values in facts), Export("settings", records)]
