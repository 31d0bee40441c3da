"""Numbers and users' names, as people read them."""

import re
from collections.abc import Callable, Sequence

MISSING = "n/a"
_LONGEST_NAME = 120
_SCORE_NAMES = {"balanced_accuracy": "balanced accuracy", "recall": "sensitivity"}
_SCORE_NAMES |= {"roc_auc": "AUC", "r2": "R²", "f1": "F1"}
# Controls, line breaks, the marks that reorder text, and the surrogates that stand for bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Format = Callable[[float | None], str]


def printable(text: object) -> str:
    """With escapes such as \\x1b in place of the characters that a terminal or a browser would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def name(value: object, longest: int = _LONGEST_NAME) -> str:
    """An overlong name loses its middle, since such names tend to differ at one end."""
    text, kept = str(value), longest // 2
    return text if len(text) <= longest else f"{text[: kept - 3]}...{text[-kept:]}"


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _formatted(specification: str) -> Format:
    return lambda value: MISSING if value is None else format(value, specification)


percent = _formatted(".1%")
decimal = _formatted("z.3f")
tenths = _formatted(",.1f")
whole = _formatted(",.0f")
significant = _formatted(".5g")
amount = _formatted(".6g")


def in_units(value: float | None) -> str:
    """Four digits of a figure in the user's own units, and all of a whole part."""
    return MISSING if value is None else format(value, ",.0f" if 1e4 <= abs(value) < 1e15 else "z.4g")


def score_format(scoring: str) -> Format:
    if scoring in ("accuracy", "balanced_accuracy", "precision", "recall"):
        return percent
    return in_units if scoring.endswith(("_error", "_deviance")) else decimal


def score_name(scoring: str) -> str:
    return _SCORE_NAMES.get(scoring, name(scoring))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def between(ends: Sequence[float | None] | None, show: Format) -> str:
    return f"{show(ends[0])} to {show(ends[1])}" if ends and ends[0] is not None else ""


def spread(mean: float | None, std: float | None, show: Format) -> str:
    return show(mean) if mean is None or std is None else f"{show(mean)} ± {show(std).removesuffix('%')}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else decimal(p)
