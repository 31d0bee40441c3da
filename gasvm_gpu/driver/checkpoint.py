"""Keeping a run on disk, so that a stopped one goes on to the same result.

The file holds a state for each key: that of a search after its last generation, or that of a finished fold.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.core.identity import require_same
from gasvm_gpu.driver.steps import State
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike, locked
from gasvm_gpu.model.migrations import checkpoint_states

OF_SEARCH, OF_EVALUATION = Format("checkpoint", 3), Format("checkpoint of an evaluation", 3)
_WORK_PER_WRITE = 20  # at most a twentieth of the time goes to writing
_ARRAY = "$array"  # in the header, where an array stands


class Checkpoint:
    """Without a `format` the states are only held, as on a cluster's worker."""

    def __init__(self, path: PathLike, format: Format | None, states: Mapping[str, State]) -> None:
        self.path, self.states, self.new = path, dict(states), dict[str, State]()  # `new` are this run's
        self._format, self._next_write, self._changed = format, 0.0, False

    def recall(self, key: str, identity: Callable[[], Mapping[str, Any]]) -> State | None:
        """Another run's state is refused, with its `advice`, unless it is `dispensable`. Migrations give it either."""
        if (state := self.states.get(key)) is not None:
            current = identity()
            try:
                require_same(state.get("identity", {}), current, self.path)
            except InputError as error:
                if state.get("dispensable"):
                    return None
                raise InputError(error.message, state.get("advice", "")) from None
        return state

    def keep(self, states: Mapping[str, State]) -> None:
        self.states |= states
        self.new |= states
        self._changed = True
        if time.monotonic() >= self._next_write:
            self.write()

    def write(self) -> None:
        def set_aside(array: np.ndarray) -> dict[str, str]:
            name = str(len(arrays))
            arrays[name] = array
            return {_ARRAY: name}

        started, arrays = time.monotonic(), dict[str, np.ndarray]()
        if self._changed and self._format:
            self._format.write(self.path, {"states": json.loads(json.dumps(self.states, default=set_aside))}, arrays)
            self._changed, self._next_write = False, time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - started)


@contextmanager
def opened(path: PathLike | None, format: Format) -> Iterator[Checkpoint | None]:
    """No other run can use it meanwhile. However the block ends, the latest states are written."""
    if path is None:
        yield None
        return
    if not isinstance(path, str | OsPathLike):
        raise InputError(f"checkpoint is {path!r}; give the path of a file")
    with locked(path):
        states: Mapping[str, State] = {}
        if Path(path).exists() and Path(path).stat().st_size:
            with format.reading(path) as (header, arrays):
                current = header["format"] == format.version
                states = _with_arrays(header["states"], arrays) if current else checkpoint_states(header, arrays, path)
        checkpoint = Checkpoint(path, format, states)
        try:
            yield checkpoint
        finally:
            checkpoint.write()


def _with_arrays(states: Any, arrays: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(states), object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item)
