"""The connection to a Dask cluster, and which of its workers may be used."""

import asyncio
import math
import pkgutil
import threading
import time
import warnings
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import distributed
from distributed import Client, KilledWorker, Security, rpc

from gasvm_gpu import __version__
from gasvm_gpu.errors import EngineUnavailableError, InputError

FIRST_ANSWER_SECONDS = 5.0
OUTAGE_SECONDS = 15.0  # once work has begun: long enough for a worker to be restarted
_ALL_PAUSED = "all its workers are paused for lack of memory, and need a higher --memory-limit"
_ROLL_CALL_SECONDS = 0.5
_VERSION = "gasvm_gpu:__version__"  # looked up by the standard library, which is there whatever else is not


@dataclass(frozen=True)
class Roll:
    """The workers that have our version."""

    threads: dict[str, int]  # by address, of those that take work
    paused: frozenset[str] = frozenset()  # for lack of memory
    stalled: frozenset[str] = frozenset()  # the keys of their tasks, which Dask leaves with them


class Cluster:
    """A connection that was opened here is closed with this object. The user's own `Client` is left open."""

    def __init__(self, scheduler: Any) -> None:
        if isinstance(scheduler, Client):
            if scheduler.status != "running" or scheduler.asynchronous:
                raise InputError("the Dask Client is closed or asynchronous; give an open, ordinary one")
            self.client, self.address = scheduler, scheduler.scheduler.address
        else:
            self.client, self.address = _connect(scheduler), scheduler
            # On a thread, since the collector may run on the client's event loop, for which closing waits.
            weakref.finalize(self, threading.Thread(target=self.client.close).start).atexit = False
        with self.answering():
            version = self.client.sync(_scheduler_version, self.client, callback_timeout=FIRST_ANSWER_SECONDS)
            _require_our_version(f"scheduler at {self.address}", version)
            self.roll = self.client.sync(_roll_call, self.client, Roll({}), callback_timeout=FIRST_ANSWER_SECONDS)
        if not self.roll.threads and self.roll.paused:
            raise self.lost(_ALL_PAUSED)
        if not self.roll.threads:
            raise EngineUnavailableError(
                f"the Dask cluster at {self.address} has no workers; start one with `dask worker {self.address}`"
            )
        self._next_roll_call, self._unstaffed_since = time.monotonic() + _ROLL_CALL_SECONDS, math.inf
        self._roll_call: Future[Roll] | None = None

    def submit(self, kind: str, worker: str, *call: Any) -> distributed.Future:
        """A task that prefers this worker. `kind` is a part of its key."""
        if self.client.status != "running":
            raise self.lost("the connection is closed")
        key = f"gasvm-{kind}-{uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(*call, key=key, workers=[worker], allow_other_workers=True)

    def in_background(self, ask: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """Run it on the client's event loop, so that the caller stays free to poll."""

        async def answer() -> Any:
            return await ask()

        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(answer(), loop.asyncio_loop)

    def keep_up(self) -> None:
        """Follow the workers that come and go. It never waits, so it is to be called again and again."""
        if self._roll_call and self._roll_call.done():
            answered, self._roll_call = self._roll_call, None
            self.roll, self._next_roll_call = answered.result(), time.monotonic() + _ROLL_CALL_SECONDS
        self._unstaffed_since = math.inf if self.roll.threads else min(self._unstaffed_since, time.monotonic())
        if time.monotonic() - self._unstaffed_since > OUTAGE_SECONDS:
            self._unstaffed_since = math.inf  # a later batch waits anew
            raise self.lost(_ALL_PAUSED if self.roll.paused else "it has no workers left")
        if not self._roll_call and time.monotonic() >= self._next_roll_call:
            client, known = self.client, self.roll
            self._roll_call = self.in_background(lambda: asyncio.wait_for(_roll_call(client, known), OUTAGE_SECONDS))

    @contextmanager
    def answering(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise self.lost("several workers died on the same fits, perhaps for lack of memory") from error
        except (OSError, CancelledError) as error:
            raise self.lost(str(error) or "no answer in time") from error

    def lost(self, cause: str) -> EngineUnavailableError:
        return EngineUnavailableError(
            f"the Dask cluster at {self.address} stopped working ({cause}); see its logs, then run again"
        )


def _connect(address: Any) -> Client:
    advice = "give a running scheduler's address, such as tcp://127.0.0.1:8786"
    if not (isinstance(address, str) and address.strip()):
        raise InputError(f"scheduler is {address!r}; {advice}, or a distributed.Client")
    try:
        with ThreadPoolExecutor(1) as pool:  # in a notebook, this thread already has an event loop
            kind = pool.submit(asyncio.run, _kind_of_server(address.strip())).result()
        if kind != "Scheduler":
            raise ValueError(f"a {kind} answers there")
        return Client(address.strip(), timeout=FIRST_ANSWER_SECONDS, set_as_default=False)
    except OSError as error:
        raise EngineUnavailableError(
            f"no Dask scheduler answers at {address!r} within {FIRST_ANSWER_SECONDS:g} s; {advice}"
        ) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot use the scheduler address {address!r} ({error}); {advice}") from error


async def _kind_of_server(address: str) -> str:
    """Asked first, since `Client` waits for ever on a port that accepts the connection and then says nothing."""
    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        return (await asyncio.wait_for(server.identity(), FIRST_ANSWER_SECONDS))["type"]


async def _scheduler_version(client: Client) -> object:
    """The scheduler unpickles every task, so it needs the package too."""
    try:
        return await client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except ImportError as error:
        return error


async def _roll_call(client: Client, known: Roll) -> Roll:
    if client.status != "running":
        raise ConnectionError("the connection is closed")
    present, threads = await client.nthreads(), await client.scheduler.ncores_running()
    if newcomers := [worker for worker in threads if worker not in known.threads]:
        versions = await client.run(pkgutil.resolve_name, _VERSION, workers=newcomers, on_error="return")
        for worker in newcomers:
            if isinstance(versions[worker], OSError):  # it has gone again
                del threads[worker]
            else:
                _require_our_version(f"worker at {worker}", versions[worker])
    paused = frozenset(present.keys() - threads.keys())
    processing = await client.processing() if paused else {}
    return Roll(threads, paused, frozenset(key for worker in paused for key in processing.get(worker, ())))


def _require_our_version(who: str, version: object) -> None:
    if version != __version__:
        found = f"has gasvm-gpu {version}" if isinstance(version, str) else f"cannot import gasvm-gpu ({version})"
        raise EngineUnavailableError(f"the Dask {who} {found}; install {__version__} there, as here, and restart it")
