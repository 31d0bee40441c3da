"""Effect curves: the decision value as one of the leading columns moves, with the others at their typical values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gasvm_gpu.model.explain import TypicalRow
from gasvm_gpu.report.content import COLOURS, Axis, Block, Column, Paragraph, Plot, RecordTable, Series
from gasvm_gpu.report.formats import in_units, name
from gasvm_gpu.report.targets import Run

_MOST_CURVES, _POINTS, _RANKING_ROWS = 4, 41, 30


def effects(run: Run) -> Iterator[Block]:
    if not run.model or not (vectors := run.model.machine.vectors).size:
        return
    model, typical = run.model, TypicalRow(run.model)
    sample = vectors[:: -(-len(vectors) // _RANKING_ROWS)]

    def decisions(matrix: np.ndarray) -> np.ndarray:
        return model.machine.decision_function(matrix).reshape(len(matrix), -1)

    def sway(place: int) -> float:
        """Over the column's values in real rows, so that an outlier's end of the curve does not decide."""
        return decisions(np.where(typical.owners == place, sample, typical.encoded)).std(axis=0).sum()

    features, classes = model.selected, model.classes.tolist()
    labels = [name(each) for each in classes[: len(COLOURS)]] if len(classes) > 2 else [None]
    y = Axis(f"Decision value, above 0 for {name(classes[1])}" if len(classes) == 2 else "Decision value")
    y = Axis("Prediction") if len(classes) == 1 else y
    some = f", for the first {len(labels)} classes" * (len(classes) > len(COLOURS))
    yield Paragraph(f"Each leading column is varied in an otherwise typical row{some}.", terminal=False)
    for rank, place in enumerate(sorted(np.unique(typical.owners), key=sway, reverse=True)[:_MOST_CURVES], 1):
        feature = features[place]
        values = feature.categories or np.linspace(feature.low, feature.high, _POINTS)
        curves = decisions(typical.matrix({feature.name: values}))[:, : len(labels)]
        if feature.categories:
            keys = [str(number) for number in range(len(labels))]
            records = pd.DataFrame(curves, columns=keys).assign(category=values).to_dict("records")
            columns = [Column.number(label or y.label, key, in_units) for key, label in zip(keys, labels, strict=True)]
            table = [Column.text("Category", "category"), *columns]
            yield RecordTable(records, table, name(feature.name), limit=8, terminal=False, half=True)
        else:
            series = [Series(values, *each) for each in zip(curves.T, labels, COLOURS, strict=False)]
            x = Axis("Value, after any preprocessing" if model.encoding.preprocessing.steps else "Value")
            yield Plot(name(feature.name), x, y, series, name=f"effect_{rank}", half=True)
