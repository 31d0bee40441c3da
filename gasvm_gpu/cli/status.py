"""What a command prints beside its report, and how it ends: on an error or a signal, with one plain line."""

import errno
import gc
import inspect
import json
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn

from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.core.settings import DECLARED
from gasvm_gpu.errors import EngineUnavailableError, InputError, Message, Notices, Setting
from gasvm_gpu.report.formats import printable

FAILED_CHECK = 1
BAD_INPUT = 2
INTERRUPTED = 128 + signal.SIGINT
CLOSED_PIPE = 141

_SECONDS_TO_RESPOND = 1.5


@contextmanager
def reporting_plainly() -> Iterator[None]:
    """Around a command. Anything that it does not catch is a bug, and keeps its traceback."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        _end(INTERRUPTED, "interrupted")
    except (InputError, EngineUnavailableError) as error:
        _end(BAD_INPUT, f"error: {spelt(error.message)}")
    except MemoryError:
        _end(BAD_INPUT, "error: out of memory; use fewer rows or columns, or a smaller --population")
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise SystemExit(CLOSED_PIPE) from None
        _end(BAD_INPUT, f"error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(as_json(result), indent=2, allow_nan=False))


def tell(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def spelt(message: str) -> str:
    """With each setting as it is typed."""

    def typed(setting: Setting) -> str:
        flag = DECLARED[setting.name].flag if setting.name in DECLARED else f"--{setting.name.replace('_', '-')}"
        return setting.typed or (flag if setting.value in (None, "") else f"{flag} {setting.value}")

    return "".join(part if isinstance(part, str) else typed(part) for part in Message(message).parts)


def told() -> Notices:
    """A command's notices, which are printed as they come."""
    return Notices(lambda notice: tell(f"warning: {notice}"), spelt)


def _end(status: int, message: str) -> NoReturn:
    with suppress(OSError):
        tell(message)
    raise SystemExit(status)


def stop_on_signals() -> None:
    """Ctrl-C raises `KeyboardInterrupt` and SIGTERM `SystemExit(143)`, so that checkpoints get written.

    Python runs a handler only when the main thread is between two instructions, which during a large final fit may
    be minutes away. Nothing is waiting to be written then, so a watching thread ends the process instead.
    """
    handled = threading.Semaphore(0)
    arrivals, announcer = socket.socketpair()

    def stop(number: int, frame: FrameType | None) -> None:
        handled.release()
        # An import that is cut short turns the exception into its own error, or prints it and goes on.
        if any("importlib._bootstrap" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            os._exit(128 + number)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def watch() -> None:
        with announcer:
            while True:
                number = arrivals.recv(1)[0]
                handler = inspect.unwrap(signal.getsignal(number))  # type: ignore[arg-type]  # a search wraps it
                if handler is stop and not handled.acquire(timeout=_SECONDS_TO_RESPOND):
                    os._exit(128 + number)

    announcer.setblocking(False)
    signal.set_wakeup_fd(announcer.fileno())
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    threading.Thread(target=watch, name="gasvm-signals", daemon=True).start()


def leave(status: int) -> NoReturn:
    """Exit without waiting for a worker that a stopped search has left inside a fit or the compiler."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:  # a closed pipe, of which an ordinary exit would complain
        os._exit(status)
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        os._exit(status)
    gc.freeze()  # or Python would spend tenths of a second on garbage as it ends
    sys.exit(status)
