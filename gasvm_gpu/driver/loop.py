"""The driver. It runs any number of searches side by side, and merges what they ask of the engine into one batch."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.identity import require_same
from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.checkpoint import OF_SEARCH, Checkpoint, opened
from gasvm_gpu.driver.progress import Progress, announce_engine
from gasvm_gpu.driver.steps import (
    Batch,
    Callback,
    ChooseEngine,
    Compute,
    Deadline,
    Keep,
    Recall,
    Result,
    Steps,
    Stop,
    Stopped,
    Together,
)
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike

_MOST_SEARCHES, _MOST_CELLS = 256, 1 << 24  # under way at once; each holds a few copies of its table


@dataclass(frozen=True)
class Controls:
    """How a run is followed and stopped. None of it changes the course of a search."""

    notices: Notices = field(default_factory=Notices)
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    finish_on_interrupt: bool = False  # Ctrl-C gives the best so far, once a generation has finished
    clock: Clock | None = None  # of max_time, where that began before the run
    title: str = ""  # of one run among many: it heads the lines of progress, and the engine is not named again

    def __post_init__(self) -> None:
        if not (self.callback is None or callable(self.callback)):
            raise InputError(f"callback is {self.callback!r}; give a function that takes a generation's row")


def drive(steps: Steps[Result], settings: Settings, controls: Controls, format: Format = OF_SEARCH) -> Result:
    """`settings` give the engine, the time limit and what is shown."""
    with opened(controls.checkpoint, format) as checkpoint, ExitStack() as stack:
        driver = Driver(settings, controls, checkpoint)
        if checkpoint and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:  # a program's own handler is left alone
            stack.enter_context(_handling(signal.SIGTERM, _exit))
        if controls.finish_on_interrupt and callable(usual := signal.getsignal(signal.SIGINT)):
            stack.enter_context(_handling(signal.SIGINT, partial(driver.interrupt, usual)))
        return driver.run(steps)


@dataclass(eq=False)
class _Search:
    name: str
    steps: Steps[Any]
    clock: Clock
    family: "_Family | None" = None
    batch: Batch | None = None  # that it waits for
    share: float | None = None  # of max_time, at which its deadline is
    not_before: float = 0.0


@dataclass(eq=False)
class _Family:
    """The searches of one `Together`."""

    parent: _Search
    step: Together
    waiting: list[str]
    outcomes: dict[str, Any] = field(default_factory=dict)  # a result or an error

    @property
    def n_under_way(self) -> int:
        return len(self.step.searches) - len(self.waiting) - len(self.outcomes)


class Driver:
    def __init__(self, settings: Settings, controls: Controls, checkpoint: Checkpoint | None) -> None:
        self._settings, self._controls, self._checkpoint = settings, controls, checkpoint
        self._engine: Engine | None = None
        self._progress = Progress(settings)
        self._searches: list[_Search] = []
        self._families: list[_Family] = []
        self._interruptible = self._interrupted = False
        self._result: Any

    def run(self, steps: Steps[Result], name: str = "") -> Result:
        with closing(self._progress):
            self._start(_Search(name, steps, self._controls.clock or Clock(self._settings.max_time)))
            while self._searches:
                for family in list(self._families):
                    self._tend(family)
                if waiting := [search for search in self._searches if search.batch]:
                    self._score(waiting)
        return self._result

    def interrupt(self, usual: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        """An exception inside a search would end it for good, so the first Ctrl-C only moves its deadlines."""
        try:
            usual(number, frame)
        except KeyboardInterrupt:
            if self._interrupted or not self._interruptible:
                raise
            self._interrupted = True

    def _start(self, search: _Search) -> None:
        self._searches.append(search)
        self._advance(search, None)

    def _advance(self, search: _Search, answer: Any) -> None:
        """Until it waits for the engine or for other searches, or ends."""
        search.batch = None
        while True:
            try:
                step = search.steps.throw(answer) if isinstance(answer, Exception) else search.steps.send(answer)
            except StopIteration as end:
                return self._end(search, end.value)
            except Exception as error:
                if not search.family:
                    raise
                return self._end(search, error)
            match step:
                case Deadline():
                    answer = None
                    self._set_deadline(search, step)
                case Batch():
                    search.batch = step
                    return None
                case Together():
                    return self._families.append(_Family(search, step, list(step.searches)))
                case ChooseEngine():
                    answer = self._engine_for(search, step.problem, step.n_candidates).name
                case Compute():
                    answer = self._compute(search, step)
                case Recall():
                    answer = self._recall(search, step)
                case Keep():
                    answer = self._keep(search, step)

    def _end(self, search: _Search, outcome: Any) -> None:
        self._searches.remove(search)
        if search.family:
            _note(search.family, search.name, outcome)
        else:
            self._result = outcome

    def _score(self, waiting: list[_Search]) -> None:
        """One call of the engine for all of them. If one's time runs out, the others are asked again."""
        if late := [search for search in waiting if self._seconds_left(search) <= 0]:
            for search in late:
                self._advance(search, Stopped(Stop.INTERRUPT if self._interrupted else Stop.TIME))
            return
        batches = [search.batch.requests for search in waiting if search.batch]
        requests, first = [request for batch in batches for request in batch], waiting[0]

        def poll(n_fits: int) -> None:
            self._progress.count(n_fits, first.clock.seconds_left)
            if any(self._seconds_left(search) <= 0 for search in waiting):
                raise OutOfTime

        try:
            answers = iter(self._engine_for(first, requests[0].problem, 1).answer(requests, poll))
        except OutOfTime:
            return
        for search, batch in zip(waiting, batches, strict=True):
            own = list(islice(answers, len(batch)))
            self._advance(search, next((error for error in own if isinstance(error, Exception)), own))

    def _set_deadline(self, search: _Search, step: Deadline) -> None:
        search.share, search.not_before = step.share, time.monotonic() + step.least
        self._interruptible &= step.share is not None  # there is no best so far of a final fit
        self._progress.close()

    def _seconds_left(self, search: _Search) -> float:
        if search.share is None:
            return math.inf
        allowed = 0.0 if self._interrupted else search.clock.seconds_until(search.share)
        return max(allowed, search.not_before - time.monotonic())

    def _engine_for(self, search: _Search, problem: Problem, n_candidates: int) -> Engine:
        if not self._engine:
            with search.clock.paused():
                n_candidates *= len(self._searches)
                self._engine = engine_for(self._settings, self._controls.notices, problem, n_candidates)
                if not self._controls.title:
                    announce_engine(self._settings, self._engine)
                self._engine.prepare(problem)
            self._progress.restart()
        return self._engine

    def _compute(self, search: _Search, step: Compute) -> Any:
        try:
            return step.function(search.clock if search.share is None else Clock(self._seconds_left(search)))
        except OutOfTime:
            return Stopped(Stop.TIME)
        except Exception as error:
            return error

    def _recall(self, search: _Search, step: Recall) -> Any:
        if self._checkpoint and (saved := self._checkpoint.states.get(f"{search.name}/{step.key}")) is not None:
            require_same(saved.get("identity", {}), step.identity(), self._checkpoint.path)
            return saved
        return None

    def _keep(self, search: _Search, step: Keep) -> bool:
        if self._checkpoint:
            self._checkpoint.keep({f"{search.name}/{step.key}": step.state()})
        if not step.row:
            return False
        self._interruptible = True
        self._progress.generation(
            search.name and self._controls.title + search.name, step.row, search.clock.seconds_left
        )
        return bool(self._controls.callback and self._controls.callback(step.row))

    def _tend(self, family: _Family) -> None:
        """Start as many as there is room for. When all have ended, answer the parent."""
        step, settings = family.step, self._settings
        # A search that shared its batches could not keep to a max_time of its own.
        room = 1 if settings.max_time else min(max(_MOST_CELLS // step.cells, 1), _MOST_SEARCHES)
        while family.waiting and family.n_under_way < room:
            name = family.waiting.pop(0)
            self._start(_Search(name, step.searches[name](), Clock(settings.max_time), family))
        if len(family.outcomes) == len(step.searches):
            self._families.remove(family)
            self._advance(family.parent, _results({name: family.outcomes[name] for name in step.searches}))


def _note(family: _Family, name: str, outcome: Any) -> None:
    family.outcomes[name] = outcome
    if not isinstance(outcome, Exception):
        family.step.on_result(name, outcome)


def _results(outcomes: dict[str, Any]) -> list[Any] | Exception:
    """Or the first error, which names its search unless all have failed."""
    errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Exception)}
    if not errors:
        return list(outcomes.values())
    name, error = next(iter(errors.items()))
    if len(errors) == len(outcomes):
        return error
    if isinstance(error, InputError):
        return InputError(f"{name}: ", error.message)
    error.add_note(f"in {name}")
    return error


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Only the main thread can have a handler."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _exit(number: int, frame: FrameType | None) -> None:
    """So that `finally` blocks run, and the checkpoint is written."""
    raise SystemExit(128 + number)
