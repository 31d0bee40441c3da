"""The container of models and checkpoints: a ZIP file of one JSON header and NumPy arrays, with no pickle."""

import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from gasvm_gpu import __version__
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.atomic import PathLike, replacing

MAX_BYTES = 8 << 30
_HEADER = "header.json"
_ARRAY_KINDS = "biufUO"
_ARRAY_TYPE = re.compile(r"str|object|bool|(u?int|float)\d+")


@dataclass(frozen=True)
class Format:
    kind: str  # as the user would call the file: "model", "checkpoint"
    version: int  # the newest that this release reads, and the one that it writes

    def write(self, path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """A file that goes on in an older format names it in its header."""
        marks = {"kind": f"gasvm-gpu {self.kind}", "format": self.version, "written_by": __version__}
        packed = io.BytesIO()  # ZIP needs true positions, which a device such as /dev/null does not give
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({**marks, **header}))
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    write_array(member, array, allow_pickle=False)
        with replacing(path) as stream:
            stream.write(packed.getbuffer())

    @contextmanager
    def reading(self, path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, NDArray[Any]]]]:
        """The header and the arrays. A missing or misshapen entry met inside the block is reported as damage."""
        try:
            yield self._content(path)
        except InputError:
            raise
        except Exception as error:  # the parsers of ZIP, JSON and .npy fail in many ways
            if isinstance(error, OSError) and error.filename:
                raise InputError(f"cannot read the {self.kind} {path}: {error.strerror}") from error
            message = f"{path} is cut off, damaged or not a gasvm {self.kind} ({error}); use another copy or path"
            raise InputError(message) from error

    def _content(self, path: PathLike) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB, the limit for a {self.kind}")
            header = json.loads(archive.read(_HEADER))
            if header["kind"] != f"gasvm-gpu {self.kind}":
                raise InputError(f"{path} holds a {header['kind']!r}, not a {self.kind}; give another path")
            if header["format"] > self.version:
                cause = f"{path} is a {self.kind} of format {header['format']}, newer than the {self.version}"
                raise InputError(f"{cause} that gasvm-gpu {__version__} reads; upgrade gasvm-gpu")
            # Each is read whole, since its checksum is verified only at the end.
            members = ((name, io.BytesIO(archive.read(name))) for name in set(archive.namelist()) - {_HEADER})
            return header, {name.removesuffix(".npy"): read_array(data, allow_pickle=False) for name, data in members}


def to_json(value: Any, describe: Callable[[object], str]) -> Any:
    """Whatever JSON lacks becomes an object with one key, its type. An object with code is only described."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return {"path": os.fsdecode(value)}
    if isinstance(value, Mapping | pd.Series):
        return {"dict" if isinstance(value, Mapping) else "series": to_json(list(map(list, value.items())), describe)}
    if isinstance(value, np.ndarray | pd.Index) and (array := np.asarray(value)).dtype.kind in _ARRAY_KINDS:
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        return {"array": {"dtype": dtype, "values": to_json(array.tolist(), describe)}}
    if isinstance(value, tuple | set):
        return {"tuple" if isinstance(value, tuple) else "set": to_json(list(value), describe)}
    if isinstance(value, Collection) and not callable(value):
        return [to_json(item, describe) for item in value]
    return {"description": describe(value)}


def from_json(stored: Any, stand_in: Callable[[str], object]) -> Any:
    """`stand_in` makes what takes the place of an object that was only described."""
    match stored:
        case list():
            return [from_json(item, stand_in) for item in stored]
        case {"path": str(path)}:
            return Path(path)
        case {"dict": list(pairs)}:
            return dict(from_json(pairs, stand_in))
        case {"series": list(pairs)}:
            return pd.Series(dict(from_json(pairs, stand_in)))
        case {"array": {"dtype": str(name), "values": values}} if _ARRAY_TYPE.fullmatch(name):
            return np.array(from_json(values, stand_in), dtype=name)
        case {"tuple": list(values)}:
            return tuple(from_json(values, stand_in))
        case {"set": list(values)}:
            return set(from_json(values, stand_in))
        case {"description": str(text)}:
            return stand_in(text)
        case dict():
            raise ValueError("a setting has an unknown type")
    return stored
