"""Keeping an evaluation on disk, so that a stopped one goes on to the same result.

The file holds each finished fold, and the last state of its search, from which a higher generation limit goes on.
The search under way writes its own checkpoint beside the file, and that is moved in when its fold ends.
"""

import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.identity import require_same
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.fold import Answers, FoldRecord
from gasvm_gpu.evaluation.results import FrontPoint, Importance
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike, check_writable, replacing
from gasvm_gpu.model.migrations import stored_bounds, upgraded_identity

FORMAT = Format("checkpoint of an evaluation", 2)
_METHODS = ("ga", "grid")
_SCALARS = ("C", "gamma", "search_score", "threshold", "kernel", "epsilon")
_ARRAYS = ("support", "predicted", "decision")


class FoldCheckpoint:
    """A fold is known by its index from 0. Its record is kept for each generation limit that it has reached."""

    def __init__(self, path: PathLike) -> None:
        check_writable(path)
        self._path = Path(path)
        if self._path.exists() and not self._path.is_file():
            raise InputError(f"the checkpoint {path} could not be read back; give the path of an ordinary file")
        self.format = FORMAT.version
        self.identity: Mapping[str, Any] = {}
        self._records: dict[str, FoldRecord] = {}
        self._searches: dict[str, NDArray[np.uint8]] = {}
        if self._path.exists() and self._path.stat().st_size:
            with FORMAT.reading(path) as (header, arrays):
                self.format, self.identity = header["format"], upgraded_identity(header["identity"])
                self._records = {key: _record(key, entry, arrays) for key, entry in dict(header["folds"]).items()}
                self._searches = {name: array for name, array in arrays.items() if name.startswith("search")}

    def begin(self, identity: Mapping[str, Any], n_folds: int) -> None:
        if self.identity:
            require_same(self.identity, identity, self._path)
            return
        for index in range(n_folds):  # left by a run whose file the user has deleted
            self._beside(index).unlink(missing_ok=True)
        self.identity = identity
        self._write()

    def finished(self, index: int, max_generations: int) -> FoldRecord | None:
        return self._records.get(f"{index}-{max_generations}")

    def search_path(self, index: int) -> Path:
        """The checkpoint for the fold's search, holding as much as has been done."""
        path, earlier = self._beside(index), self._searches.get(f"search{index}")
        if earlier is not None and not path.exists():
            with replacing(path) as stream:
                stream.write(zlib.decompress(earlier.tobytes()))
        return path

    def keep(self, index: int, max_generations: int, record: FoldRecord) -> None:
        self._records[f"{index}-{max_generations}"] = record
        if (search := self._beside(index)).exists():  # not if time ran out in the first generation
            # Left as it is, this ZIP file would be taken for the whole if the one around it were cut off.
            self._searches[f"search{index}"] = np.frombuffer(zlib.compress(search.read_bytes()), np.uint8)
        self._write()
        search.unlink(missing_ok=True)

    def _beside(self, index: int) -> Path:
        return self._path.with_name(f"{self._path.name}.fold{index + 1}")

    def _write(self) -> None:
        folds, arrays = {}, dict(self._searches)
        for key, record in self._records.items():
            lists = {name: list(map(asdict, getattr(record, name))) for name in ("importance", "front")}
            folds[key] = vars(record) | lists
            for method in _METHODS:
                answers = vars(getattr(record, method))
                folds[key][method] = {name: answers[name] for name in _SCALARS}
                given = [name for name in (*_ARRAYS, "probabilities", "bounds") if answers[name] is not None]
                arrays |= {f"{key}-{method}-{name}": answers[name] for name in given}
        FORMAT.write(self._path, {"format": self.format, "identity": self.identity, "folds": folds}, arrays)


def _record(key: str, entry: dict[str, Any], arrays: Mapping[str, Any]) -> FoldRecord:
    ga, grid = (
        Answers(
            **{name: entry[method][name] for name in _SCALARS if name in entry[method]},
            **{name: arrays[f"{key}-{method}-{name}"] for name in _ARRAYS},
            probabilities=arrays.get(f"{key}-{method}-probabilities"),
            bounds=stored_bounds(entry[method], arrays, f"{key}-{method}"),
        )
        for method in _METHODS
    )
    importance = tuple(Importance(**feature) for feature in entry["importance"])
    front = tuple(FrontPoint(**point | {"features": tuple(point["features"])}) for point in entry.get("front", ()))
    return FoldRecord(
        ga, grid, entry["fitness"], entry["history"], importance, front, entry["engine"], tuple(entry["notices"])
    )
