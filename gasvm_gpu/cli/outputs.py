"""Where results go: the checks before any long work, and JSON on standard output."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.atomic import check_writable


def check_outputs(inputs: Iterable[Path | None], results: Path | None = None, **files: Path | None) -> None:
    """Refuse outputs, named as their flags are, that cannot be written or would overwrite an input or each other.

    The folder of `results` may not hold an input or another output with a name like theirs.
    """
    taken = [("the input", path) for path in inputs if path]
    for name, path in files.items():
        if path is None or path.is_char_device():
            continue
        for owner, other in taken:
            if _same(path, other):
                raise InputError(f"--{name} {path} would overwrite {owner} {other}; choose another path")
        check_writable(path)
        taken.append((f"--{name}", path))
    for owner, other in taken:
        like_a_result = other.suffix.lower() in (".csv", ".svg", ".png") or other.name.lower() == "methods.txt"
        if results and (_same(results, other) or (like_a_result and _same(results, other.resolve().parent))):
            raise InputError(f"--results {results} could overwrite {owner} {other}; give it a folder of its own")
    check_folder(results)


def check_folder(folder: Path | None) -> None:
    """It need not exist yet, and is not made here."""
    if folder is None:
        return
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write into {folder}: {nearest} is a file; give a folder")
    try:
        check_writable(nearest / ".gasvm")
    except InputError as error:
        raise InputError(f"cannot write into {folder}: {nearest} is not writable; choose another folder") from error


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(as_json(result), indent=2, allow_nan=False))
