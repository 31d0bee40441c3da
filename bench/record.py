"""Timings, and where results go: JSON that names the machine and the versions, and Markdown tables."""

import json
import os
import platform
import statistics
import sys
import timeit
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

RESULTS = Path(os.environ.get("GASVM_BENCH_RESULTS") or Path(__file__).parent / "results")
_PACKAGES = (
    *("gasvm-gpu", "numpy", "numba", "scikit-learn", "joblib", "distributed"),
    *("libsvm-official", "scikit-learn-intelex", "sklearn-genetic-opt", "optuna"),
)


class Record:
    """A results file. It is rewritten with each entry, and keeps the entries that a run does not measure again."""

    def __init__(self, name: str) -> None:
        self._path = RESULTS / f"{name}.json"
        self._setup = {"machine": _machine(), "versions": _versions()}
        earlier = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        comparable = all(earlier.get(key) == value for key, value in self._setup.items())
        self.entries: dict[str, Any] = earlier["entries"] if comparable else {}

    def add(self, key: str, entry: dict[str, Any]) -> None:
        measured = datetime.now(UTC).isoformat(timespec="seconds")
        self.entries[key] = entry | {"measured": measured, "load_average": os.getloadavg()[0]}
        RESULTS.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".part")
        draft.write_text(json.dumps(self._setup | {"entries": self.entries}, indent=1) + "\n")
        draft.replace(self._path)
        print(f"{self._path.stem}: {key} done", file=sys.stderr, flush=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = "") -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"\n{note}" if note else "", flush=True)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(timeit.repeat(work, repeat=repeats, number=1))


def figure(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _machine() -> dict[str, Any]:
    processor = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    system = f"{platform.system()} {platform.machine()}"
    return {"processor": processor, "cores": os.cpu_count(), "memory_gb": round(memory / 1e9), "system": system}


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
