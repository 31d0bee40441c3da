"""From the flags to what a command starts with: its tables, its `Settings`, and paths that it may write to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.cli.commands import DataFlags, ModelFlags, SearchFlags
from gasvm_gpu.cli.status import spelt
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import CLASSIFICATION, DECLARED, PAPER, Settings, Syntax, declared_for
from gasvm_gpu.core.validation import OutOfRangeError, checked, typable
from gasvm_gpu.errors import InputError, Notices, Setting, quoted, suggestion
from gasvm_gpu.features.drift import Drift, profiled
from gasvm_gpu.features.encoding import category_codes
from gasvm_gpu.features.matching import Matcher
from gasvm_gpu.features.reading import Dataset, describe, example_dataset, read_costs, read_dataset
from gasvm_gpu.features.roles import EVENT, GROUPS, ORDER_BY, Origin
from gasvm_gpu.features.rows import Rows, Training, labelled_rows, training_rows, users_test_rows
from gasvm_gpu.features.splits import unseen_test_rows
from gasvm_gpu.files.atomic import check_writable
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.columns import TARGET, find_column, find_columns
from gasvm_gpu.files.source import ReadOptions, Source
from gasvm_gpu.files.tables import is_cls
from gasvm_gpu.targets.target import WEIGHTS


@dataclass(frozen=True, eq=False)
class Inputs:
    dataset: Dataset
    rows: Rows
    test: Rows | None
    settings: Settings
    description: dict[str, Any]  # of the file, for the JSON
    clock: Clock  # of max_time, from the end of reading


def read_inputs(flags: SearchFlags, notices: Notices, out: Path | None = None) -> Inputs:
    """It first checks the outputs, among them the model's file `out`."""
    files = [flags.file, flags.labels, flags.test, flags.test_labels, flags.feature_costs]
    check_outputs(files, flags.results, out=out, checkpoint=flags.checkpoint, report=flags.report)
    settings, dataset = _settings_from(flags), read_data(flags)
    notices.extend(dataset.notices, f"{dataset.name}: ")
    clock, settings = Clock(settings.max_time), _for_dataset(settings, flags, dataset, notices)
    rows = labelled_rows(dataset.X, dataset.y, settings, dataset.groups, dataset.order, dataset.weights)
    training = training_rows(rows, settings)  # its encoding is of all the rows, so no search may use it
    if flags.test_labels and not flags.test:
        raise InputError("--test-labels labels the rows of --test; give that too, or use --labels")
    if not dataset.origin.groups and rows.dependence:
        dataset = replace(dataset, origin=replace(dataset.origin, groups=rows.dependence.id_column))
    test = _test_rows(flags.test, flags, dataset.origin, training, notices) if flags.test else None
    if test is not None and not settings.independent_rows:
        test = unseen_test_rows(training, test, notices)
    return Inputs(dataset, rows, test, settings, describe(dataset, training.encoding), clock)


def read_data(flags: DataFlags) -> Dataset:
    options, roles = read_options(flags), {EVENT: flags.event, TARGET: flags.target}
    roles |= {GROUPS: flags.groups, ORDER_BY: flags.order_by, WEIGHTS: flags.weights}
    if flags.file:
        dataset = read_dataset(flags.file, options, roles, flags.ignore or [], flags.task)
        return replace(dataset, notices=tuple(map(spelt, dataset.notices)))
    if flags.task not in (None, CLASSIFICATION):
        raise InputError(f"each --example has classes, so --task {flags.task} needs a FILE")
    if flags.ignore or any(roles.values()) or options != ReadOptions():
        raise InputError("an --example is used as it is; the flags that choose columns or guide reading need a FILE")
    return example_dataset(str(flags.example))


def read_options(flags: DataFlags | ModelFlags) -> ReadOptions:
    if (flags.file is None) == (flags.example is None):
        raise InputError("give either a FILE or --example NAME, such as --example breast_cancer")
    return ReadOptions(**{field.name: getattr(flags, field.name) for field in fields(ReadOptions)})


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


def _test_rows(path: Path, flags: SearchFlags, origin: Origin, training: Training, notices: Notices) -> Rows:
    options = read_options(flags)
    if flags.test_labels is None and options.labels and is_cls(Source(options.labels, ReadOptions())):
        raise InputError("a CLS file labels one table, by position; give that of the --test rows with --test-labels")
    matcher = Matcher(training.encoding, origin, measured=not training.target.has_classes)
    test = matcher.dataset(path, replace(options, labels=flags.test_labels or options.labels), training.target.classes)
    notices.extend(test.notices, f"{test.name}: ")
    if origin.groups and test.groups is None:
        notices.add(f"{test.name} gives no column {quoted(origin.groups)}, so each of its rows counts as a new group")
    rows = users_test_rows(training, test.X, test.y, test.groups, test.weights)
    notices.extend(Drift(profiled(training.encoding, training.table)).add(rows.table).notices(), f"{test.name}: ")
    return rows


def _costs(path: Path, dataset: Dataset, notices: Notices) -> dict[str, float]:
    """The file may also price columns that are not features in this run."""
    columns, costs = dataset.columns, read_costs(path, notices)
    named = {columns[find_column(name, columns, str(path), dataset.name)]: cost for name, cost in costs.items()}
    return {name: cost for name, cost in named.items() if name in dataset.X.columns}


def _settings_from(flags: SearchFlags) -> Settings:
    """All that does not depend on the data, so that a slip is refused before a large file is read."""
    values: dict[str, Any] = (PAPER if flags.preset == "paper" else {}) | {"verbose": int(not flags.quiet)}
    for name, syntax, flag, typed in _given(flags):
        match syntax:
            case Syntax.PLAIN:
                values[name] = _plain(typed)
            case Syntax.RANGE:
                values[name] = _range(typed, flag)
            case Syntax.WORDS:
                words = [word.strip() for word in ",".join(typed).split(",")]
                values[name] = _plain(words[0]) if len(words) == 1 else words
            case Syntax.TEXT | Syntax.SWITCH:
                values[name] = typed
    return in_range(Settings(**values))


def _for_dataset(settings: Settings, flags: SearchFlags, dataset: Dataset, notices: Notices) -> Settings:
    """With the task, and with the flags that name columns or labels. A flag of another task is refused."""
    task, own, classes = dataset.task, declared_for(dataset.task), np.unique(dataset.y).tolist()
    values: dict[str, Any] = {"task": task}
    if task != CLASSIFICATION and flags.scoring is None:  # a preset's scoring is for classes
        values["scoring"] = own["scoring"].default
    for name, syntax, flag, typed in _given(flags):
        if name not in own and typed is not False:
            cause = f"{flag} is for {DECLARED[name].task}, and the task is {task}"
            raise InputError(f"{cause}; leave it out, or see --task")
        match syntax:
            case Syntax.COLUMNS:
                values[name] = feature_names(dataset, typed, flag)
            case Syntax.COLUMN_GROUPS:
                values[name] = [feature_names(dataset, [group], flag) for group in typed]
            case Syntax.LABEL:
                values[name] = label_from(typed, classes, flag)
            case Syntax.LABEL_WEIGHTS:
                values[name] = _label_weights(typed, classes, flag)
            case Syntax.FILE:
                values[name] = _costs(typed, dataset, notices)
    return replace(settings, **values)


def in_range(settings: Settings) -> Settings:
    """A refusal leaves out the values that cannot be typed."""
    try:
        return checked(settings)
    except OutOfRangeError as error:
        name = str(error.setting)
        raise InputError(Setting(name), f" must be {typable(name)}, not {getattr(settings, name)!r}") from error


def label_from(typed: str, classes: Sequence[Any], flag: str) -> Any:
    """The class, in its own type, that the user means: "1" is 1, and "true" is True."""
    spellings = [text_of(label) for label in classes]
    code = category_codes([typed.strip()], spellings)[0]
    if code < 0:
        raise InputError(f"{flag}: no class {quoted(typed)}; {suggestion(typed, spellings, 'classes')}")
    return classes[code]


def _given(flags: SearchFlags) -> Iterator[tuple[str, Syntax, str, Any]]:
    for name, setting in DECLARED.items():
        if (typed := getattr(flags, name, None)) is not None:
            yield name, setting.syntax, setting.flag, typed


def _plain(typed: str) -> int | float | str | None:
    with suppress(ValueError):
        return int(typed)
    with suppress(ValueError):
        return float(typed)
    return None if typed.lower() == "none" else typed


def _range(typed: str, flag: str) -> tuple[float, float] | str:
    if typed == "auto":
        return typed
    try:
        low, high = (_power(*bound.split("^")) for bound in typed.split(","))
    except (ArithmeticError, TypeError, ValueError):
        raise InputError(f"{flag} is {quoted(typed)}; give LOW,HIGH, as in 0.1,100 or 2^-5,2^15") from None
    return low, high


def _power(base: str, exponent: str = "1") -> float:
    return float(float(base) ** float(exponent))


def _label_weights(typed: Sequence[str], classes: Sequence[Any], flag: str) -> dict[Any, float] | str | None:
    text = ",".join(typed)
    if text.lower() in ("auto", "balanced", "none"):
        return None if text.lower() == "none" else text.lower()
    pair = r"(.+?)=\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?:,|$)"  # a label may hold "," and "=", as "<=50K" does
    if re.sub(pair, "", text) or not text:
        raise InputError(f"{flag} is {quoted(text)}; give 'balanced', or positive weights as in bad=5,good=1")
    return {label_from(label, classes, flag): float(weight) for label, weight in re.findall(pair, text)}


def check_outputs(inputs: Iterable[Path | None], results: Path | None = None, **files: Path | None) -> None:
    """Refuse outputs, named as their flags are, that cannot be written or would overwrite an input or each other.

    The folder of `results` may not hold an input or another output with a name like theirs.
    """
    taken = [("the input", path) for path in inputs if path]
    for name, path in files.items():
        if path is None or path.is_char_device():
            continue
        for owner, other in taken:
            if _same(path, other):
                raise InputError(f"--{name} {path} would overwrite {owner} {other}; choose another path")
        check_writable(path)
        taken.append((f"--{name}", path))
    for owner, other in taken:
        like_a_result = other.suffix.lower() in (".csv", ".svg", ".png") or other.name.lower() == "methods.txt"
        if results and (_same(results, other) or (like_a_result and _same(results, other.resolve().parent))):
            raise InputError(f"--results {results} could overwrite {owner} {other}; give it a folder of its own")
    check_folder(results)


def check_folder(folder: Path | None) -> None:
    """It need not exist yet, and is not made here."""
    if folder is None:
        return
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write into {folder}: {nearest} is a file; give a folder")
    try:
        check_writable(nearest / ".gasvm")
    except InputError as error:
        raise InputError(f"cannot write into {folder}: {nearest} is not writable; choose another folder") from error


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
