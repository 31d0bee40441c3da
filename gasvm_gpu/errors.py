"""What the user is told: errors, notices, and how names and counts are worded in them."""

import difflib
import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

_LONGEST_VALUE = 60


@dataclass(frozen=True)
class Setting:
    """A setting that a message names. Python calls it by its keyword, and the command line by its flag."""

    name: str
    value: object = None  # shown after the name, unless it is None
    typed: str | None = None  # all of it as it is typed, where that is more than the flag and the value

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"


Part = str | Setting


class Message(str):
    """Text in Python's spelling that keeps its parts, so that the command line can spell the settings its own way."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]))
        return message


class _UsersError(Exception):
    def __init__(self, *parts: Part) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)

    @property
    def setting(self) -> str | None:
        """The keyword of the setting that it is about."""
        return next((part.name for part in self.message.parts if isinstance(part, Setting)), None)


class InputError(_UsersError, ValueError):
    """Bad data, a bad setting or a bad file. The message names the thing, the cause and the way out."""


class EngineUnavailableError(_UsersError, RuntimeError):
    """An engine cannot run on this machine. The message gives the cause and the install command."""


class SearchWarning(UserWarning):
    """Something about the data or the run that the user should know, though the work goes on."""


def warn(notice: str) -> None:
    """As a `SearchWarning` from the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(str(notice), SearchWarning, stacklevel=level)


class Notices:
    """What a run has to tell its user. Each notice is kept once, and is passed to `show` as it comes."""

    def __init__(
        self,
        show: Callable[[str], None] = warn,
        spell: Callable[[Message], str] = Message,
        gist: Callable[[str], str] = str,
    ) -> None:
        self._show, self._spell, self._gist, self._kept = show, spell, gist, dict[str, str]()

    @classmethod
    def silent(cls) -> "Notices":
        """They are kept, and not shown."""
        return cls(lambda notice: None)

    def add(self, *parts: Part) -> None:
        notice = self._spell(Message(*parts))
        if (gist := self._gist(notice)) not in self._kept:
            self._kept[gist] = notice
            self._show(notice)

    def extend(self, notices: Iterable[str], *prefix: Part) -> None:
        for notice in notices:
            self.add(*prefix, notice)

    def part(self) -> "Notices":
        """For one part of the run: it keeps a list of its own, and the user still hears each notice once.

        Folds and hold-outs meet the same thing with other counts, so only the first such notice is kept.
        """
        return Notices(self.add, self._spell, _without_counts)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy on another machine has no user to show them to."""
        return Notices, (str, self._spell, self._gist)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kept.values())


def _without_counts(notice: str) -> str:
    """Users' names are quoted, and keep their digits."""
    return re.sub(r"(\B'[^']*'\B)|\b\d[\d,.]*( \w+?)s?\b|\b\d[\d,.]*", r"\1\2", notice)


def quoted(value: object) -> str:
    """Short, and with control characters escaped, so that a cell cannot act on a terminal."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "...")


def listed(values: Sequence[object], limit: int = 6) -> str:
    shown = ", ".join(quoted(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def suggestion(name: str, names: Sequence[str], noun: str = "columns") -> str:
    """The way out for a name that is not among `names`."""
    by_folded = {known.casefold(): known for known in names}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean {quoted(by_folded[nearest[0]])}?" if nearest else f"the {noun} are {listed(names, 12)}"
