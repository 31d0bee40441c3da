"""Processes that run this checkout, or the earlier release whose folder `GASVM_EARLIER` names."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parents[1]
EARLIER = Path(folder).resolve() if (folder := os.environ.get("GASVM_EARLIER")) else None
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Finished(NamedTuple):
    seconds: float
    peak_mb: float  # resident. It starts at the parent's, which should therefore import little
    output: bytes


def _started(checkout: Path, arguments: tuple[object, ...], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    if not (checkout / "gasvm_gpu").is_dir():
        raise SystemExit(f"{checkout} has no gasvm_gpu/; set GASVM_EARLIER to a checkout of the earlier release")
    environment = {**os.environ, **variables, "PYTHONPATH": str(checkout)}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def run_python(*arguments: object, checkout: Path = HERE, **variables: str) -> Finished:
    """A fresh process, from start to exit."""
    started = time.perf_counter()
    with _started(checkout, arguments, variables) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"python {' '.join(map(str, arguments))} failed")
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Finished(time.perf_counter() - started, peak_mb, output)


@contextmanager
def fitter(checkout: Path) -> Iterator[Callable[..., dict[str, Any]]]:
    """`timed_fit.fit`, in a process that has that checkout's package."""
    with _started(checkout, (Path(__file__).with_name("timed_fit.py"),), ONE_THREAD) as child:

        def fit(*arguments: object) -> dict[str, Any]:
            assert child.stdin and child.stdout
            pickle.dump(arguments, child.stdin)
            child.stdin.flush()
            return dict(pickle.load(child.stdout))

        yield fit
