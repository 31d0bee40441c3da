"""Results on disk, one line each. Only what is missing or out of date is run, by whichever process comes first."""

import json
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from filelock import FileLock, Timeout

from gasvm_gpu.files.atomic import replacing

Run = tuple[str, str, int]  # case, method, seed


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path

    def lines(self) -> dict[Run, dict[str, Any]]:
        lines = map(json.loads, self._path.read_text().splitlines()) if self._path.exists() else ()
        return {(line["case"], line["method"], line["seed"]): line for line in lines}

    def complete(self, run: Run, configuration: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        """The new figures, or none if the store has them or another process is measuring them."""
        try:
            held = self._lock(run).acquire(blocking=False)
        except Timeout:
            return {}
        with held:
            if self.lines().get(run, {}).get("configuration") == configuration:
                return {}
            line, figures = dict(zip(("case", "method", "seed"), run, strict=True)), measure()
            self._update({run: line | {"configuration": configuration, "figures": figures}})
            return figures

    def forget(self, runs: Iterable[Run]) -> None:
        self._update(dict.fromkeys(runs))

    def _update(self, changes: dict[Run, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock("writing"), replacing(self._path) as file:
            lines = self.lines() | changes
            file.write("".join(json.dumps(lines[run]) + "\n" for run in sorted(lines) if lines[run]).encode())

    def _lock(self, what: object) -> FileLock:
        name = zlib.crc32(f"{self._path.resolve()} {what}".encode())
        return FileLock(Path(gettempdir(), "gasvm-bench-locks", f"{name:08x}"))
