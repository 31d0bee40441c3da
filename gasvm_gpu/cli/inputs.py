"""From the data flags to tables, and from all the flags to what a search starts with."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gasvm_gpu.cli.options import DataFlags, ReadingFlags, SearchFlags, SplitFlags
from gasvm_gpu.cli.settings import for_task, settings_from, with_columns_and_labels
from gasvm_gpu.cli.status import spelt
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.costs import read_costs
from gasvm_gpu.features.drift import Drift, profiled
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.matching import Matcher
from gasvm_gpu.features.reading import Dataset, example_dataset, read_dataset
from gasvm_gpu.features.rows import Rows, labelled_rows, users_test_rows
from gasvm_gpu.features.splits import unseen_test_rows
from gasvm_gpu.features.training import training_rows
from gasvm_gpu.files.columns import find_column, find_columns
from gasvm_gpu.files.label_files import is_cls
from gasvm_gpu.files.source import ReadOptions, Source
from gasvm_gpu.targets import Classes
from gasvm_gpu.wording import quoted


@dataclass(frozen=True, eq=False)
class Inputs:
    dataset: Dataset
    rows: Rows
    test: Rows | None
    settings: Settings
    encoding: Encoding  # of all the rows: it describes the file, and no search may use it
    clock: Clock  # of max_time, from the end of reading


def read_inputs(data: DataFlags, split: SplitFlags, flags: SearchFlags, verbose: bool, notices: Notices) -> Inputs:
    settings, dataset = settings_from(flags, verbose), read_data(data, split)
    notices.extend(dataset.notices, f"{dataset.name}: ")
    settings, clock = for_task(settings, flags, dataset.task), Clock(settings.max_time)
    settings = with_columns_and_labels(settings, flags, partial(feature_names, dataset), np.unique(dataset.y).tolist())
    if flags.feature_costs:
        settings = replace(settings, feature_costs=_costs(flags.feature_costs, dataset, notices))
    rows = labelled_rows(dataset.X, dataset.y, settings, dataset.groups, dataset.order, dataset.weights)
    training = training_rows(rows, settings)
    encoding, test_rows = training.encoding, None
    if split.test_labels and not split.test:
        raise InputError("--test-labels labels the rows of --test; give that too, or use --labels")
    if not dataset.origin.groups and rows.dependence:
        dataset = replace(dataset, origin=replace(dataset.origin, groups=rows.dependence.id_column))
    if split.test:
        matcher = Matcher(encoding, dataset.origin, measured=not rows.target.has_classes)
        test = matcher.dataset(split.test, _test_options(data, split), rows.target.classes)
        notices.extend(test.notices, f"{test.name}: ")
        if (name := dataset.origin.groups) and test.groups is None:
            notices.add(f"{test.name} gives no column {quoted(name)}, so each of its rows counts as a new group")
        test_rows = users_test_rows(rows, test.X, test.y, test.groups, test.weights)
        notices.extend(Drift(profiled(encoding, rows.table)).add(test_rows.table).notices(), f"{test.name}: ")
        test_rows = test_rows if settings.independent_rows else unseen_test_rows(training, test_rows, notices)
    return Inputs(dataset, rows, test_rows, settings, encoding, clock)


def read_data(data: DataFlags, split: SplitFlags) -> Dataset:
    require_one_source(data.file, data.example)
    if data.file is not None:
        options, ignore = read_options(data.reading), data.ignore or []
        dataset = read_dataset(
            data.file, options, data.target, ignore, split.groups, split.order_by, split.weights, data.task, data.event
        )
        return replace(dataset, notices=tuple(map(spelt, dataset.notices)))
    if data.task not in (None, Classes.task):
        raise InputError(f"each --example has classes, so --task {data.task} needs a FILE")
    columns = data.target, data.event, data.ignore, split.groups, split.order_by, split.weights
    if any(columns) or data.reading != ReadingFlags():
        raise InputError("an --example is used as it is; the flags that choose columns or guide reading need a FILE")
    return example_dataset(str(data.example))


def require_one_source(file: Path | None, example: str | None) -> None:
    if (file is None) == (example is None):
        raise InputError("give either a FILE or --example NAME, such as --example breast_cancer")


def read_options(flags: ReadingFlags) -> ReadOptions:
    return ReadOptions(**asdict(flags))


def feature_names(dataset: Dataset, typed: Sequence[str], flag: str) -> list[str]:
    """Columns are typed by name or by their number in the file, in which the target and ignored columns count."""
    columns, features, names = dataset.columns, set(dataset.X.columns), []
    for places in find_columns(typed, columns, flag, dataset.name):
        if not (found := [columns[place] for place in places if columns[place] in features]):  # a range skips others
            name = columns[places[0]]
            role = "the target" if name == dataset.target else "left out"
            raise InputError(f"{flag}: column {quoted(name)} is {role}, so it is not a feature; take it off that list")
        names += found
    return names


def _test_options(data: DataFlags, split: SplitFlags) -> ReadOptions:
    options = read_options(data.reading)
    if split.test_labels is None and options.labels and is_cls(Source(options.labels, ReadOptions())):
        raise InputError("a CLS file labels one table, by position; give that of the --test rows with --test-labels")
    return replace(options, labels=split.test_labels or options.labels)


def _costs(path: Path, dataset: Dataset, notices: Notices) -> dict[str, float]:
    """The file may also price columns that are not features in this run."""
    columns, costs = dataset.columns, read_costs(path, notices)
    named = {columns[find_column(name, columns, str(path), dataset.name)]: cost for name, cost in costs.items()}
    return {name: cost for name, cost in named.items() if name in dataset.X.columns}
