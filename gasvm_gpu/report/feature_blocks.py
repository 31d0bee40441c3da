"""The chosen features: their table and bars, a linear model's weights, and their stretches of a spectrum."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gasvm_gpu.evaluation.spectrum import MeanSpectrum
from gasvm_gpu.report.content import Axis, Block, Column, Export, Plot, Record, RecordTable, Series
from gasvm_gpu.report.formats import in_units, score_format, whole

_MOST_BARS, _MOST_WEIGHTS = 25, 200
_NOTABLE_IMPORTANCE = 0.05  # the least that fills a bar, so that the largest of some trifles does not look large


def importance_column(records: Sequence[Record], scoring: str) -> Column:
    full = max([_NOTABLE_IMPORTANCE, *(record["importance"] or 0.0 for record in records)])
    show = score_format(scoring)
    return Column.spread("Importance", "importance", show, bar=lambda row: max(row["importance"] or 0.0, 0.0) / full)


def features_plot(records: Sequence[Record], key: str, axis: Axis) -> list[Block]:
    """Of the leading records that have the figure, as a file. The page has these bars in its table."""
    records = [record for record in records if record.get(key) is not None]
    shown = records[:_MOST_BARS]
    bars = Series([record[key] for record in shown], range(len(shown)), style="bars")
    title = "Chosen features" + f", the first {_MOST_BARS} of {whole(len(records))}" * (len(records) > _MOST_BARS)
    names = Axis("", names=[record["feature"] for record in shown])
    return [Plot(title, axis, names, [bars], name="features", page=False, half=True)] if shown else []


def weight_blocks(records: Sequence[Record] | None) -> list[Block]:
    """From what `weight_records` gives."""
    if not records:
        return []
    ranked = sorted(records, key=lambda record: -abs(record["weight"]))
    largest = abs(ranked[0]["weight"]) or 1.0
    sides = [Column.text(side, key) for side in ("For", "Against") if (key := f"{side.lower()}_class") in ranked[0]]
    weight = Column.number("Weight", "weight", in_units, bar=lambda record: abs(record["weight"]) / largest)
    note = (
        f"A weight is what a scaled column adds to the {'decision value' if sides else 'prediction'} as it rises by 1: "
        "under min-max scaling, from its lowest value to its highest. Columns that go together share their weight."
    )
    columns = [Column.text("Column", "column"), *sides, weight]
    return [RecordTable(ranked[:_MOST_WEIGHTS], columns, note=note), Export("weights", records)]


def spectrum_blocks(spectrum: MeanSpectrum | None, selections: Sequence[Sequence[str]]) -> list[Block]:
    """`selections` has the features of one search, or of each fold's."""
    if not spectrum:
        return []
    counts = Counter(name for selected in selections for name in selected)
    chosen = np.array([2 * counts[name] >= len(selections) for name in spectrum.names])
    label = "Chosen" if len(selections) == 1 else "Chosen in at least half of the folds"
    starts, ends = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).T.tolist()
    records = [
        {"first": spectrum.names[start], "last": spectrum.names[end - 1], "n_columns": end - start}
        for start, end in zip(starts, ends, strict=True)
    ]
    x = np.arange(1.0, len(chosen) + 1) if spectrum.numbers is None else spectrum.numbers
    axis = Axis("Column of the spectrum" if spectrum.numbers is None else "Position in the spectrum")
    shading = Series(x, np.where(chosen, 1.0, np.nan), label, "orange", "spans")

    def plot(title: str, means: np.ndarray, stem: str) -> Plot:
        return Plot(title, axis, Axis("Mean"), [Series(x, means, "All rows"), shading], name=stem)

    blocks: list[Block] = [plot("Mean spectrum", spectrum.raw, "spectrum")]
    if spectrum.steps:
        blocks.append(plot(f"After {', '.join(spectrum.steps)}", spectrum.preprocessed, "spectrum_preprocessed"))
    columns = [Column.text("From", "first"), Column.text("To", "last"), Column.number("Columns", "n_columns")]
    return [*blocks, RecordTable(records, columns, note=f"{label}; neighbours are joined.", csv="bands")]
