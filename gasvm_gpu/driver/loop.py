"""The driver. It runs any number of searches side by side, and merges what they ask of the engine into one batch."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import accumulate, islice
from types import FrameType
from typing import Any, TypeVar, cast

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import GPU_ENGINES, Settings
from gasvm_gpu.driver.checkpoint import OF_SEARCH, Checkpoint, opened
from gasvm_gpu.driver.host import computed
from gasvm_gpu.driver.progress import Callback, Progress
from gasvm_gpu.driver.steps import Batch, ChooseEngine, Compute, Deadline, Keep, Recall, Steps, Stop, Stopped, Together
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.engines.evaluator import Engine, score_bytes
from gasvm_gpu.engines.protocols import Job
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike

_MOST_SEARCHES, _MOST_CELLS = 256, 1 << 24  # under way at once; each holds a few copies of its table
_MOST_ANSWER_BYTES = 256 << 20

Result = TypeVar("Result")
_Poll = Callable[[], None]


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
            stack.enter_context(_handling(signal.SIGINT, wraps(usual)(partial(driver.interrupt, usual))))
        return driver.run(steps)


@dataclass(eq=False)
class _Search:
    name: str  # after those of the searches that it is a part of
    steps: Steps[Any]
    clock: Clock
    on_end: Callable[[Any], None]  # given its result or its error
    step: Batch | Compute | None = None  # that it waits for
    share: float | None = None  # of max_time, at which its deadline is
    not_before: float = 0.0  # in seconds on its clock


@dataclass(eq=False)
class _Family:
    """The searches of one `Together`."""

    name: str
    step: Together
    on_end: Callable[[dict[str, Any]], None]
    n_started: int = 0
    outcomes: dict[str, Any] = field(default_factory=dict)  # a result or an error

    def note(self, name: str, outcome: Any) -> None:
        self.outcomes[name] = outcome
        if not isinstance(outcome, Exception):
            self.step.on_result(name, outcome)


class Driver:
    """What `poll` raises abandons the run."""

    def __init__(
        self,
        settings: Settings,
        controls: Controls,
        checkpoint: Checkpoint | None,
        engine: Engine | None = None,
        poll: _Poll = lambda: None,
    ) -> None:
        self._settings, self._controls, self._checkpoint = settings, controls, checkpoint
        self._engine, self._poll, self._n_threads = engine, poll, thread_count(settings.n_jobs)
        self._progress = Progress(settings, controls.title)
        self._searches: list[_Search] = []
        self._families: list[_Family] = []
        self._interruptible = self._interrupted = False

    def run(self, steps: Steps[Result]) -> Result:
        ended: list[Any] = []
        with closing(self._progress):
            self._start(_Search("", steps, self._controls.clock or Clock(self._settings.max_time), ended.append))
            self._work()
        if isinstance(ended[0], Exception):
            raise ended.pop()
        return cast(Result, ended[0])

    @classmethod
    def run_share(
        cls, name: str, step: Together, settings: Settings, checkpoint: Checkpoint | None, engine: Engine, poll: _Poll
    ) -> dict[str, Any]:
        """On a cluster's worker: the result or error of each search. `name` is that of the one that asked for them."""
        driver, outcomes = cls(settings, Controls(Notices.silent()), checkpoint, engine, poll), dict[str, Any]()
        driver._families.append(_Family(name, step, outcomes.update))
        driver._work()
        return outcomes

    def interrupt(self, usual: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        """An exception inside a search would end it for good, so the first Ctrl-C only moves its deadlines."""
        try:
            usual(number, frame)
        except KeyboardInterrupt:
            if self._interrupted or not self._interruptible:
                raise
            self._interrupted = True

    def _work(self) -> None:
        """The host's work comes first, so that as many searches as possible share the next batch."""
        while self._searches or self._families:
            for family in list(self._families):
                self._tend(family)
            if computing := {search: search.step for search in self._searches if isinstance(search.step, Compute)}:
                self._compute(computing)
            elif waiting := {search: search.step for search in self._searches if isinstance(search.step, Batch)}:
                self._score(_within_memory(waiting))

    def _start(self, search: _Search) -> None:
        self._searches.append(search)
        self._advance(search, None)

    def _advance(self, search: _Search, answer: Any) -> None:
        """Until it waits for the engine, the host or other searches, or ends."""
        search.step = None
        while True:
            try:
                step = search.steps.throw(answer) if isinstance(answer, Exception) else search.steps.send(answer)
            except Exception as end:
                self._searches.remove(search)
                return search.on_end(end.value if isinstance(end, StopIteration) else end)
            answer = None
            match step:
                case Batch() | Compute():
                    search.step = step
                    return None
                case Together():
                    family = _Family(search.name, step, lambda outcomes: self._advance(search, _results(outcomes)))
                    return self._families.append(family)
                case Deadline():
                    self._set_deadline(search, step)
                case ChooseEngine():
                    answer = self._engine_for(search, step.problem, step.n_candidates).name
                case Recall() | Keep():
                    try:
                        answer = self._recall(search, step) if isinstance(step, Recall) else self._keep(search, step)
                    except Exception as error:  # both call back into the search
                        answer = error

    def _score(self, waiting: dict[_Search, Batch]) -> None:
        """One call of the engine for all of them. If one's time runs out, the others are asked again."""
        if late := [search for search in waiting if self._seconds_left(search) <= 0]:
            for search in late:
                self._advance(search, Stopped(Stop.INTERRUPT if self._interrupted else Stop.TIME))
            return
        requests, first = [request for batch in waiting.values() for request in batch.requests], next(iter(waiting))
        engine = self._engine_for(first, requests[0].problem, 1)
        if self._settings.max_time:  # another kernel or more rows may need another solver
            with first.clock.paused(), suppress(ValueError, MemoryError):  # `answer` tells whose fault it is
                for problem in dict.fromkeys(request.problem for request in requests):
                    engine.prepare(problem)

        def poll(n_fits: int) -> None:
            self._poll()
            self._progress.count(n_fits, first.clock.seconds_left)
            if any(self._seconds_left(search) <= 0 for search in waiting):
                raise OutOfTime

        try:
            answers = iter(engine.answer(requests, poll))
        except OutOfTime:
            return
        for search, batch in waiting.items():
            own = list(islice(answers, len(batch.requests)))
            self._advance(search, next((error for error in own if isinstance(error, Exception)), own))

    def _compute(self, computing: dict[_Search, Compute]) -> None:
        if self._checkpoint and any(search.share is None for search in computing):
            self._checkpoint.write()  # a final fit may be in C code when the process is ended
        work = [(step, self._clock_for(search)) for search, step in computing.items()]
        # CuPy compiles each operation at its first use, which a time limit could not leave out.
        local = self._settings.scheduler is None and not self._settings.max_time
        gpu = local and self._engine is not None and self._engine.name in GPU_ENGINES
        for search, answer in zip(computing, computed(work, self._n_threads, self._poll, gpu), strict=True):
            self._advance(
                search, Stopped(Stop.INTERRUPT) if isinstance(answer, Stopped) and self._interrupted else answer
            )

    def _clock_for(self, search: _Search) -> Clock:
        if search.share is None:
            return search.clock.part(1.0)
        clock = search.clock.lasting(self._seconds_left(search))
        clock.is_stopped = lambda: self._seconds_left(search) <= 0
        return clock

    def _set_deadline(self, search: _Search, step: Deadline) -> None:
        search.share, search.not_before = step.share, time.monotonic() - search.clock.started + step.least
        self._interruptible &= step.share is not None  # there is no best so far of a final fit
        self._progress.close()

    def _seconds_left(self, search: _Search) -> float:
        if search.share is None:
            return math.inf
        allowed = 0.0 if self._interrupted else search.clock.seconds_until(search.share)
        return max(allowed, search.clock.started + search.not_before - time.monotonic())

    def _engine_for(self, search: _Search, problem: Problem, n_candidates: int) -> Engine:
        if not self._engine:
            with search.clock.paused():
                n_candidates *= max([self._room(family.step) for family in self._families], default=1)
                self._engine = engine_for(self._settings, self._controls.notices, problem, n_candidates)
                self._progress.name_engine(self._engine)
                self._engine.prepare(problem)
            self._progress.restart()
        return self._engine

    def _recall(self, search: _Search, step: Recall) -> Any:
        return self._checkpoint and self._checkpoint.recall(f"{search.name}/{step.key}", step.identity)

    def _keep(self, search: _Search, step: Keep) -> bool:
        if self._checkpoint:
            keep = self._checkpoint.keep if step.is_new else self._checkpoint.states.update
            keep({f"{search.name}/{step.key}": step.state()})
        if not step.row:
            return False
        self._interruptible = True
        self._progress.generation(search.name, step.row, step.is_new, search.clock.seconds_left)
        return bool(step.is_new and self._controls.callback and self._controls.callback(step.row))

    def _room(self, step: Together) -> int:
        """For searches under way at once. One that shared its batches could not keep to a max_time of its own."""
        most = 1 if self._settings.max_time else min(_MOST_CELLS // step.cells, _MOST_SEARCHES, len(step.searches))
        return max(most, 1)

    def _tend(self, family: _Family) -> None:
        """Start as many as there is room for. When all have ended, answer the search that asked for them."""
        searches, room = family.step.searches, self._room(family.step)
        if self._settings.scheduler is not None and not family.n_started:
            self._deal_out(family)
        for name in islice(searches, family.n_started, None):
            if family.n_started - len(family.outcomes) >= room:
                break
            family.n_started += 1
            steps, clock = searches[name](max(self._n_threads // room, 1)), Clock(self._settings.max_time)
            self._start(_Search(f"{family.name} {name}".strip(), steps, clock, partial(family.note, name)))
        if len(family.outcomes) == len(searches):
            self._families.remove(family)
            family.on_end({name: family.outcomes[name] for name in searches})

    def _deal_out(self, family: _Family) -> None:
        """Unless there are too few for the workers. Then they run here, and their batches are dealt out."""
        settings, step = self._settings, family.step
        engine = engine_for(settings, self._controls.notices)  # it refuses a cluster that cannot be used
        from gasvm_gpu.driver.cluster import dealt_out  # these need Dask
        from gasvm_gpu.engines.dask.cluster import Cluster

        if len(step.searches) < len((cluster := Cluster(settings.scheduler)).roll.threads):
            return
        self._progress.name_engine(engine)
        family.n_started, run = len(step.searches), partial(Driver.run_share, family.name)
        with closing(dealt_out(cluster, run, step, replace(settings, engine=engine.name), self._checkpoint)) as ended:
            for name, outcome in ended:
                family.note(name, outcome)


def _within_memory(waiting: dict[_Search, Batch]) -> dict[_Search, Batch]:
    """The first of them, and at least one. All of a call's answers are held at once, and grow with the class pairs."""
    sizes = (
        sum(score_bytes(job.problem, job.task) * len(job.candidates) for job in batch.requests if isinstance(job, Job))
        for batch in waiting.values()
    )
    return dict(islice(waiting.items(), max(1, sum(total <= _MOST_ANSWER_BYTES for total in accumulate(sizes)))))


def _results(outcomes: dict[str, Any]) -> list[Any] | Exception:
    """Or the first error, which names its search unless all have failed."""
    errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Exception)}
    if not errors:
        return list(outcomes.values())
    name, error = next(iter(errors.items()))
    if len(errors) < len(outcomes) and isinstance(error, InputError):
        error = InputError(f"{name}: ", error.message)
    elif len(errors) < len(outcomes):
        error.add_note(f"in {name}")
    vars(error)["finished"] = {name: outcome for name, outcome in outcomes.items() if name not in errors}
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
