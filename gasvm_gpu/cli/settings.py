"""From the search flags to `Settings`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gasvm_gpu.cli.options import SearchFlags
from gasvm_gpu.core.settings import CLASSIFICATION, DECLARED, PAPER, Settings, Syntax, declared_for
from gasvm_gpu.core.validation import OutOfRangeError, checked, typable
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.features.encoding import category_codes
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.wording import quoted, suggestion

FindColumns = Callable[[Sequence[str], str], list[str]]  # from what was typed, and the flag, to names of features


def settings_from(flags: SearchFlags, verbose: bool) -> Settings:
    """All that does not depend on the data, so that a slip is refused before a large file is read."""
    values: dict[str, Any] = (PAPER if flags.preset == "paper" else {}) | {"verbose": int(verbose)}
    for name, syntax, flag, typed in _given(flags):
        match syntax:
            case Syntax.PLAIN:
                values[name] = _plain(typed)
            case Syntax.RANGE:
                values[name] = _range(typed, flag)
            case Syntax.WORDS:
                words = [word.strip() for word in ",".join(typed).split(",")]
                values[name] = _plain(words[0]) if len(words) == 1 else words
            case Syntax.TEXT | Syntax.SWITCH | Syntax.FILE:
                values[name] = typed
    return in_range(Settings(**values))


def for_task(settings: Settings, flags: SearchFlags, task: str) -> Settings:
    """A flag of the other task is refused."""
    own = declared_for(task)
    for name, _, flag, typed in _given(flags):
        if name not in own and typed is not False:
            raise InputError(f"{flag} is for {DECLARED[name].task}, and this is a {task}; leave it out, or see --task")
    as_set = task == CLASSIFICATION or flags.scoring is not None  # a preset's scoring is for classes
    return replace(settings, task=task, scoring=settings.scoring if as_set else own["scoring"].default)


def with_columns_and_labels(
    settings: Settings, flags: SearchFlags, find: FindColumns, classes: Sequence[Any]
) -> Settings:
    values: dict[str, Any] = {}
    for name, syntax, flag, typed in _given(flags):
        match syntax:
            case Syntax.COLUMNS:
                values[name] = find(typed, flag)
            case Syntax.COLUMN_GROUPS:
                values[name] = [find([group], flag) for group in typed]
            case Syntax.LABEL:
                values[name] = label_from(typed, classes, flag)
            case Syntax.LABEL_WEIGHTS:
                values[name] = _label_weights(typed, classes, flag)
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
