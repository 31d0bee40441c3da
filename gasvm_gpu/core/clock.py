"""The time that `max_time` allows."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field


class OutOfTime(Exception):
    """Abandons the work under way."""


@dataclass
class Clock:
    max_time: float | None = None
    started: float = field(default_factory=lambda: time.monotonic())
    _whole: "Clock | None" = None
    is_stopped: Callable[[], bool] = lambda: False  # then no time is left, for its parts either

    def part(self, share: float, least: float = 0.0) -> "Clock":
        """For a piece of work that may take this share of the time that is left, or else `least` seconds."""
        return self.lasting(None if self.max_time is None else max(share * self.seconds_left, least))

    def lasting(self, seconds: float | None) -> "Clock":
        """A part that starts now."""
        return Clock(seconds, _whole=self, is_stopped=lambda: self.is_stopped())

    def seconds_until(self, share: float) -> float:
        """Until this share of max_time has passed."""
        return math.inf if self.max_time is None else self.started + share * self.max_time - time.monotonic()

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.is_stopped() else self.seconds_until(1.0)

    def poll(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that max_time does not count, such as compilation."""
        since = time.monotonic()
        with self._whole.paused() if self._whole else nullcontext():
            yield
        self.started += time.monotonic() - since
