"""Running work that releases the GIL on several cores, while the caller stays free to stop it."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

POLL_SECONDS = 0.1
_ITEMS_PER_THREAD = 4  # in a round of `mapped`
_BLAS = threading.Lock()  # its limit is the whole process's
libraries = cache(ThreadpoolController)  # finding them takes milliseconds


def thread_count(n_jobs: int | None, cores: int | None = None) -> int:
    """`None` is every core that the process may use; negative numbers count back from there, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib knows the affinity and the container's quota, and tells each worker its share through this variable.
    cores = cores or min(joblib.cpu_count(), int(os.environ.get("NUMBA_NUM_THREADS") or 1 << 30))
    return max(1, cores + 1 + (n_jobs or -1))


class Threads:
    """They are kept for the next run, since starting one can take milliseconds, and end with this object."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(sys.maxsize, thread_name_prefix="gasvm")  # it starts one only if none is idle

    def run(self, workers: Sequence[Callable[[], object]], poll: Callable[[], None]) -> None:
        """Run each worker on a thread and poll until all have ended.

        On any error, Ctrl-C included, the workers are not waited for: the caller must stop them, and they must own what
        they write to.
        """
        running = {self._pool.submit(worker) for worker in workers}
        while running:
            ended, running = wait(running, POLL_SECONDS, FIRST_EXCEPTION)
            for future in ended:
                future.result()
            poll()


def for_each(
    count: int, work: Callable[[int], None], n_threads: int, poll: Callable[[int], None], sizes: Sequence[int] = ()
) -> None:
    """Call `work(0)` to `work(count - 1)` from a queue, telling `poll` how many more have ended, or their `sizes`."""
    items, ended = list(range(count)), list[int]()
    untaken = iter(items)

    def worker() -> None:
        for item in untaken:
            work(item)
            ended.append(sizes[item] if sizes else 1)

    def report() -> None:
        poll(sum(ended.pop() for _ in range(len(ended))))

    try:
        Threads().run([worker] * min(n_threads, count), report)
    finally:
        items.clear()  # so that no worker takes another


def mapped(work: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None) -> Iterator[Any]:
    """As `map`, for short array work. It goes in rounds, which bounds the memory and the wait for Ctrl-C."""
    if len(items) < 2 or (n_threads := thread_count(n_jobs)) == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(n_threads, thread_name_prefix="gasvm") as pool:
        for start in range(0, len(items), _ITEMS_PER_THREAD * n_threads):
            with _BLAS, libraries().limit(limits=1, user_api="blas"):
                results = list(pool.map(work, items[start : start + _ITEMS_PER_THREAD * n_threads]))
            yield from results
