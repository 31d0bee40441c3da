"""Showing searches as they go."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta

from gasvm_gpu.core.progress import announce, status
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Generation
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.errors import counted

_SECONDS_PER_LINE = 10.0  # of many searches or of a first generation, which are heard of only if they are long
_LONGEST = timedelta(days=9999).total_seconds()

Callback = Callable[[Generation], object]  # a true result stops the search


def announce_engine(settings: Settings, engine: Engine) -> None:
    announce(settings, f"engine: {engine.name} ({engine.detail})")


class Progress:
    """One run among many has a `title`, which heads its lines."""

    def __init__(self, settings: Settings, title: str) -> None:
        self._settings, self._title, self._bar = settings, title, ExitStack()
        self._show: Callable[[str, int], None] | None = None
        self._row: Generation | None = None
        self._doing, self._engine_named = "searching", bool(title)
        self._n_fits = self._n_generations = 0
        self._started = self._last_line = time.monotonic()

    def name_engine(self, engine: Engine) -> None:
        if not self._engine_named:
            announce_engine(self._settings, engine)
        self._engine_named = True

    def restart(self) -> None:
        """Once the engine is compiled."""
        self._started = self._last_line = time.monotonic()

    def count(self, n_fits: int, seconds_left: float) -> None:
        """Between generations the rate moves on."""
        self._n_fits += n_fits
        if self._settings.verbose and self._row:
            self._show = self._show or self._bar.enter_context(status(self._settings, self._settings.generation_limit))
            self._show(self._line(self._row, seconds_left), self._row.generation)
        elif time.monotonic() - self._last_line >= _SECONDS_PER_LINE:
            announce(self._settings, f"{self._title}{self._doing}  {self._rate()}")
            self._last_line = time.monotonic()

    def close(self) -> None:
        """The generations are over, and other work may show a bar of its own."""
        if self._row:
            self._bar.close()
            self._show = self._row = None
            self._doing, self._last_line = "validating", time.monotonic()

    def generation(self, name: str, row: Generation, is_new: bool, seconds_left: float) -> None:
        """A search that runs alone has no name."""
        if name:
            self._doing = f"{name}  generation {row.generation}/{self._settings.generation_limit}"
        else:
            self._row, self._n_generations = row, self._n_generations + is_new
        self.count(0, seconds_left)

    def _line(self, row: Generation, seconds_left: float) -> str:
        total = self._settings.generation_limit
        best = f"best score {row.best_score:.4f}  {counted(row.n_features, 'feature')}"
        if not self._n_generations:  # it comes from the checkpoint, and the pace is not known yet
            return f"generation {row.generation}/{total}  {best}"
        left = min((total - row.generation) * self._elapsed() / self._n_generations, max(seconds_left, 0), _LONGEST)
        return f"generation {row.generation}/{total}  {best}  {self._rate()}  {timedelta(seconds=round(left))} left"

    def _rate(self) -> str:
        return f"{self._n_fits / self._elapsed():,.0f} fits/s"

    def _elapsed(self) -> float:
        return max(time.monotonic() - self._started, 1e-3)
