"""What a search may ask of the driver.

A search is a generator. It yields one of the steps below, and is sent the answer. It never calls an engine, reads a
clock or writes a file, so any number can run side by side.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.identity import choose_seed
from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.protocols import Request
from gasvm_gpu.errors import Notices

KEY = "search"  # of a search's own state in the checkpoint

Result = TypeVar("Result")
State = Mapping[str, Any]  # of JSON's types, with arrays anywhere among them


class Stop(StrEnum):
    GENERATIONS = "max_generations"
    PATIENCE = "patience"
    TIME = "max_time"
    NO_GAIN = "no_gain"  # in the validated score
    CALLBACK = "callback"
    INTERRUPT = "interrupt"


class Stopped(Exception):
    """Thrown into a search in place of an answer that came too late. The search may go on with what it has."""

    def __init__(self, reason: Stop) -> None:
        self.reason = reason


@dataclass(frozen=True)
class Generation:
    """A row of `history_`, and what a callback is given. All but the mean describe the fittest chromosome."""

    generation: int  # from 1
    best_fitness: float
    mean_fitness: float
    best_score: float  # it steers the search, so it is optimistic about new rows
    n_features: int
    C: float
    gamma: float
    n_unconverged: int  # chromosomes with a fit that reached the step limit


@dataclass(frozen=True)
class Deadline:
    """Later steps are `Stopped` once this share of max_time has passed, or at Ctrl-C. None lifts the deadline."""

    share: float | None
    least: float = 0.0  # seconds from now that they have in any case


@dataclass(frozen=True, eq=False)
class ChooseEngine:
    """The answer is its name. The first search to ask decides for all."""

    problem: Problem
    n_candidates: int  # in a generation


@dataclass(frozen=True, eq=False)
class Batch:
    """The answer is a list, with `Scores` for each `Job` and `Evolved` for each `Evolve`."""

    requests: Sequence[Request]


@dataclass(frozen=True, eq=False)
class Compute:
    """Long work on the host. It is given a clock that runs to the deadline, or else to the end of max_time.

    It may run on a thread beside other searches' work, where warnings are lost: see `with_notices`.
    """

    function: Callable[..., Any]
    alone: bool = False  # as a user's own estimator must be, which may warn, or start threads
    # With one, it is array work that searches can share: the function is given a list of their items, the clock, and
    # NumPy, or CuPy if the engine is this machine's GPU. It returns an answer for each.
    item: Any = None


@dataclass(frozen=True, eq=False)
class Recall:
    """The answer is the `State` that the checkpoint holds under this key, or None. Another run's is refused."""

    key: str
    identity: Callable[[], Mapping[str, Any]] = dict


@dataclass(frozen=True, eq=False)
class Keep:
    """For the checkpoint. With the row of a finished generation, the answer is whether the callback asks to stop."""

    key: str
    state: Callable[[], State]  # called only if there is a checkpoint, since it may copy from the device
    row: Generation | None = None
    is_new: bool = True  # if not, it is no reason to write the file, or to call the callback


@dataclass(frozen=True, eq=False)
class Together:
    """Whole searches, each under its name and with a max_time of its own. The answer is the list of their results.

    One that fails does not disturb the others. Its error is raised when they have ended, with their results by name as
    its `finished`.
    """

    # Each is given the n_jobs that is left for its `Compute` steps, and can be pickled for a cluster.
    searches: Mapping[str, Callable[[int], "Steps[Any]"]]
    cells: int  # in the table of each, which decides how many are under way at once
    on_result: Callable[[str, Any], None] = lambda name, result: None


Step = Deadline | ChooseEngine | Batch | Compute | Recall | Keep | Together
Steps: TypeAlias = Generator[Step, Any, Result]


def resumed(settings: Settings, key: str) -> Steps[Settings]:
    """With a seed. A run that goes on from the checkpoint has its earlier one, and its earlier meanings of "auto"."""
    if (saved := (yield Recall(key))) is None:
        return replace(settings, random_state=choose_seed(settings.random_state))
    seed = settings.random_state if isinstance(settings.random_state, Integral) else saved["identity"]["random_state"]
    return replace(settings.meaning(**saved["auto"]), random_state=int(seed))


def with_notices(notices: Notices, function: Callable[[Notices, Clock], Result], alone: bool = False) -> Steps[Result]:
    """A `Compute` step whose notices are given when it has ended."""
    held = Notices.silent()
    result: Result = yield Compute(lambda clock: function(held, clock), alone)
    notices.extend(held)
    return result
