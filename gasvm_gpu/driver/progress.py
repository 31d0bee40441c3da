"""Showing searches as they go."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta

from gasvm_gpu.core.progress import announce, status
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Generation
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.wording import counted

_SECONDS_PER_LINE = 10.0  # of many searches, which are heard of only if they are long
_LONGEST = timedelta(days=9999).total_seconds()


def announce_engine(settings: Settings, engine: Engine) -> None:
    announce(settings, f"engine: {engine.name} ({engine.detail})")


class Progress:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._bar = settings, ExitStack()
        self._show: Callable[[str, int], None] | None = None
        self._row: Generation | None = None
        self._n_fits = self._n_generations = 0
        self._started = self._last_line = time.monotonic()

    def restart(self) -> None:
        """Once the engine is compiled."""
        self._started = time.monotonic()

    def count(self, n_fits: int, seconds_left: float) -> None:
        """Between generations the rate moves on."""
        self._n_fits += n_fits
        if self._settings.verbose and self._row:
            self._show = self._show or self._bar.enter_context(status(self._settings, self._settings.generation_limit))
            self._show(self._line(self._row, seconds_left), self._row.generation)

    def close(self) -> None:
        """The generations are over, and other work may show a bar of its own."""
        self._bar.close()
        self._show = self._row = None

    def generation(self, name: str, row: Generation, seconds_left: float) -> None:
        """A search that runs alone has no name."""
        if not name:
            self._row, self._n_generations = row, self._n_generations + 1
            self.count(0, seconds_left)
        elif time.monotonic() - self._last_line >= _SECONDS_PER_LINE:
            announce(self._settings, f"{name}  generation {row.generation}/{self._settings.generation_limit}")
            self._last_line = time.monotonic()

    def _line(self, row: Generation, seconds_left: float) -> str:
        elapsed, total = max(time.monotonic() - self._started, 1e-3), self._settings.generation_limit
        left = min((total - row.generation) * elapsed / self._n_generations, max(seconds_left, 0), _LONGEST)
        best = f"best score {row.best_score:.4f}  {counted(row.n_features, 'feature')}"
        pace = f"{self._n_fits / elapsed:,.0f} fits/s  {timedelta(seconds=round(left))} left"
        return f"generation {row.generation}/{total}  {best}  {pace}"
