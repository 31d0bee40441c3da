"""Running work that releases the GIL on several cores, while the caller stays free to stop it."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import joblib

POLL_SECONDS = 0.1


def thread_count(n_jobs: int | None) -> int:
    """`None` is every core that the process may use; negative numbers count back from there, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib knows the affinity and the container's quota, and tells each worker its share through this variable.
    cores = min(joblib.cpu_count(), int(os.environ.get("NUMBA_NUM_THREADS") or 1 << 30))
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
    queue, ended = list(reversed(range(count))), list[int]()

    def worker() -> None:
        while True:
            try:
                item = queue.pop()
            except IndexError:
                return
            work(item)
            ended.append(sizes[item] if sizes else 1)

    def report() -> None:
        poll(sum(ended.pop() for _ in range(len(ended))))

    try:
        Threads().run([worker] * min(n_threads, count), report)
    finally:
        queue.clear()
