"""Writing a file so that a crash, a full disk or a second run cannot spoil it."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gasvm_gpu.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only if the block ends without an error."""
    try:
        if (device := _device(Path(path))) is not None:
            sys.stdout.flush()  # what was printed comes first
            with open(device, "wb", closefd=isinstance(device, Path)) as stream:
                yield stream
        else:
            with _draft_for(path) as (draft, target):
                with draft.open("wb") as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                draft.replace(target)
    except OSError as error:
        raise OSError(error.errno or errno.EIO, f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: PathLike) -> None:
    """Refuse now, before any long work, a path that `replacing` could not write later."""
    try:
        if isinstance(device := _device(Path(path)), int):
            os.write(device, b"")
        elif device is None:
            with _draft_for(path):
                pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from error


@contextmanager
def locked(checkpoint: PathLike) -> Iterator[None]:
    """One run at a time, even if one dies. The lock is a file beside the checkpoint, which each write replaces."""
    if Path(checkpoint).is_char_device():
        yield
        return
    from filelock import FileLock, Timeout

    check_writable(checkpoint)
    target = Path(os.path.realpath(checkpoint))
    lock = target.with_name(f".{target.name[:240]}.lock")
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        cause = f"another run is using the checkpoint {checkpoint}"
        raise InputError(f"{cause}; wait for it, stop it, or choose another path") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()  # while it is held, so that no later run's lock is taken away


def _device(path: Path) -> int | Path | None:
    """A device or a pipe, such as /dev/null, which must be written to and never replaced.

    /dev/stdout and its like give their descriptor: opened again, the shell's file would lose its content or its place.
    """
    for _ in range(40):  # links may form a loop
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return path if path.is_char_device() or path.is_fifo() else None


@contextmanager
def _draft_for(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """An empty file with the target's permissions, and the target beside it: the file that `path` leads to."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise OSError(errno.EISDIR, "it is a folder, not a file")
    if target.exists() and not os.access(target, os.W_OK):  # a rename would not ask
        raise OSError(errno.EACCES, "it is read-only")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        with suppress(OSError):  # there may be no target yet, and some file systems have no permissions
            shutil.copymode(target, draft)
        yield draft, target
    finally:
        with suppress(OSError):
            draft.unlink()
