"""Keeping a search on disk, so that a stopped one goes on to the same result."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from types import FrameType
from typing import Any

from gasvm_gpu.core.identity import choose_seed, require_same
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.evaluator import Meter
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike, check_writable
from gasvm_gpu.model.migrations import upgraded_identity
from gasvm_gpu.search.strategy import Generation, History, State, Strategy

FORMAT = Format("checkpoint", 2)
_WORK_PER_WRITE = 20  # at most a twentieth of the time goes to writing


@dataclass(frozen=True, eq=False)
class Saved:
    identity: Mapping[str, Any]  # the data, folds and settings
    seed: int
    history: tuple[Generation, ...]
    evaluations: int
    state: State
    format: int
    auto: Mapping[str, Any]  # what each "auto" stood for; format 1 has no record


def read_checkpoint(path: PathLike, part: str = "") -> Saved | None:
    """None if no search has been written there yet. A path that cannot be written is refused.

    Of several kernels, each after the first has its search in the `part` of its name.
    """
    check_writable(path)
    if _is_blank(path):
        return None
    with FORMAT.reading(path) as (whole, arrays):
        if not (header := whole.get("parts", {}).get(part) if part else whole):
            return None
        history = tuple(Generation(**row) for row in header["history"])
        state = {name: arrays[part + name] for name in header.get("state", ("champion", "population", "fitness"))}
        if "strategy" not in header["identity"]:  # begun in format 1, which dealt and weighted folds in another way
            header["identity"] = {k: v for k, v in header["identity"].items() if k != "folds" and v != "balanced"}
        run = upgraded_identity(header["identity"]), int(header["seed"]), history, int(header.get("evaluations", 0))
        return Saved(*run, state, header["format"], dict(header.get("auto", {})))


def _is_blank(path: PathLike) -> bool:
    return not Path(path).exists() or Path(path).stat().st_size == 0


def seed_of(settings: Settings, saved: Saved | None) -> int:
    """An unseeded search that is resumed must deal the rows as it did before."""
    return (
        saved.seed if saved and not isinstance(settings.random_state, Integral) else choose_seed(settings.random_state)
    )


class Checkpoint:
    def __init__(
        self, path: PathLike, identity: Mapping[str, Any], seed: int, saved: Saved | None, part: str = ""
    ) -> None:
        if saved:
            require_same(saved.identity, identity, path)
        self._path, self._identity, self._seed = path, identity, seed
        self._format = saved.format if saved else FORMAT.version
        self.latest = self._written = saved
        self._next_write, self._part = 0.0, part
        self._header, self._arrays = dict[str, Any](), dict[str, Any]()  # as they were, with the other parts
        if not _is_blank(path):
            with FORMAT.reading(path) as content:
                self._header, self._arrays = content

    def require_within(self, max_generations: int) -> None:
        if self.latest and (done := len(self.latest.history)) > max_generations:
            raise InputError(
                f"the checkpoint {self._path} is at generation {done}, past ",
                Setting("max_generations", max_generations),
                "; raise the limit, or choose another path",
            )

    @contextmanager
    def keeping(self, meter: Meter, auto: Mapping[str, Any]) -> Iterator[Callable[[History, Strategy], object]]:
        """Gives the search's observer. However the block ends, its last generation is written."""

        def note(history: History, strategy: Strategy) -> None:
            self.latest = Saved(
                self._identity, self._seed, tuple(history), meter.n_candidates, strategy.state(), self._format, auto
            )
            if time.monotonic() >= self._next_write:
                self._write()

        with _exiting_on_sigterm():
            try:
                yield note
            finally:
                self._write()

    def _write(self) -> None:
        saved, started = self.latest, time.monotonic()
        if saved is None or saved is self._written:
            return
        header = vars(saved) | {"history": list(map(asdict, saved.history)), "state": list(saved.state)}
        if self._part:
            if not self._header:  # the first kernel ended no generation, so there is nothing to go on from
                return
            header = {"parts": self._header.get("parts", {}) | {self._part: header}}
        state = {self._part + name: array for name, array in saved.state.items()}
        FORMAT.write(self._path, self._header | header, self._arrays | state)
        self._written = saved
        self._next_write = time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - started)


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit(143)`, so that `finally` blocks run. A program's own handler is left alone."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
