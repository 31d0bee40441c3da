"""Where results go: the checks before any long work, and JSON on standard output."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gasvm_gpu.cli.options import OutputFlags
from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.atomic import check_writable


def check_outputs(
    inputs: Iterable[Path | None], files: Mapping[str, Path | None], folders: Mapping[str, Path | None] | None = None
) -> None:
    """Refuse outputs, keyed by their flags, that cannot be written or would overwrite an input or each other.

    A folder is filled with results, so it may not hold an input or another output with a name like theirs.
    """
    taken = [("the input", path) for path in inputs if path]
    for flag, path in files.items():
        if path is None or path.is_char_device():
            continue
        for owner, other in taken:
            if _same(path, other):
                raise InputError(f"{flag} {path} would overwrite {owner} {other}; choose another path")
        check_writable(path)
        taken.append((flag, path))
    for flag, folder in (folders or {}).items():
        if folder is None:
            continue
        for owner, other in taken:
            like_a_result = other.suffix.lower() in (".csv", ".svg", ".png") or other.name.lower() == "methods.txt"
            if _same(folder, other) or (like_a_result and _same(folder, other.resolve().parent)):
                raise InputError(f"{flag} {folder} could overwrite {owner} {other}; give it a folder of its own")
        _check_folder(folder)


def deliver(result: Any, output: OutputFlags, keys: Mapping[str, Any], keep: Callable[[], None] | None = None) -> None:
    """Write and show a search, an evaluation or a reproduction. `keys` go into the JSON, and `keep` saves a model.

    The result is shown even if a write fails, and the files are written even if nobody is reading.
    """
    try:
        if keep:
            keep()
        if output.results or output.report:
            from gasvm_gpu.report import files

            for path, write in ((output.results, files.write_results), (output.report, files.write_report)):
                if path:
                    write(result, path)
    finally:
        if output.json:
            print_json({**keys, **result.to_dict()})
        else:
            from gasvm_gpu.report.terminal import print_result

            print_result(result)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(as_json(result), indent=2, allow_nan=False))


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _check_folder(folder: Path) -> None:
    """It need not exist yet, and is not made here."""
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write into {folder}: {nearest} is a file; give a folder")
    try:
        check_writable(nearest / ".gasvm")
    except InputError as error:
        raise InputError(f"cannot write into {folder}: {nearest} is not writable; choose another folder") from error
