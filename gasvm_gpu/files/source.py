"""A file as bytes and as lines of text, decompressed, with what the user and the model have said of it."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.files import limits
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.wording import quoted, suggestion

FORMATS = ("csv", "xlsx", "parquet", "arff", "keel", "libsvm", "spss", "stata", "sas", "gct", "geo", "matlab")
FORMAT, SEPARATOR, DECIMAL = Setting("format", ""), Setting("separator", ""), Setting("decimal", "")
SKIP_ROWS, ENCODING, SHEET = Setting("skip_rows", ""), Setting("encoding", ""), Setting("sheet", "")
HEADER, NO_HEADER = Setting("header", True, "--header"), Setting("header", False, "--no-header")
TRANSPOSE, LABELS = Setting("transpose", True, "--transpose"), Setting("labels", "")

_FORMAT_NAMES = {"tsv": "csv", "xls": "xlsx", "ods": "xlsx", "excel": "xlsx", "svmlight": "libsvm"}
_FORMAT_NAMES |= {"sav": "spss", "dta": "stata", "xpt": "sas", "sas7bdat": "sas", "mat": "matlab"}
_MARK_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|", "point": "."}
_CONTROL_BYTES = bytes([*range(9), *range(14, 32)])
_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_PIECE = 2**20
# A table has too few words to tell more code pages apart: given more, the library takes "°C" for Korean.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "mac-roman"]


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the matter to be worked out from the file."""

    format: str | None = None
    separator: str | None = None  # " " stands for any run of spaces and tabs
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None  # lines above the header, or above the data if there is none
    encoding: str | None = None
    sheet: str | int | None = None  # a name, or a number from 1
    transpose: bool = False  # the features are in the rows
    labels: PathLike | None = None  # a file that describes the samples

    def __post_init__(self) -> None:
        for field, names in (("format", _FORMAT_NAMES), ("separator", _MARK_NAMES), ("decimal", _MARK_NAMES)):
            if (value := getattr(self, field)) is not None:
                spelling = str(value).lower() if len(str(value)) > 1 else str(value)
                object.__setattr__(self, field, names.get(spelling, spelling))
        if self.format not in (None, *FORMATS):
            way_out = suggestion(str(self.format), FORMATS, "formats")
            raise InputError(FORMAT, f": no format {quoted(self.format)}; {way_out}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(SEPARATOR, f" cannot be {quoted(self.separator)}; give one character, 'tab' or 'space'")
        if self.decimal not in (None, ".", ","):
            raise InputError(DECIMAL, f" cannot be {quoted(self.decimal)}; give '.' or ','")
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header cannot be {self.header!r}; give True or False, and skip_rows for lines above it")
        if self.skip_rows is not None and (not isinstance(self.skip_rows, int) or self.skip_rows < 0):
            raise InputError(SKIP_ROWS, f" cannot be {self.skip_rows!r}; give a number of lines, 0 or more")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, UnicodeError) as error:
            usual = "usual ones are utf-8, cp1252 and utf-16"
            raise InputError(ENCODING, f": no text encoding {quoted(self.encoding)}; {usual}") from error


class Source:
    """Can be opened again and again. Notices about the reading collect in `notices`, unshown."""

    def __init__(self, path: PathLike, options: ReadOptions, streaming: bool = False) -> None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise InputError(f"cannot read a {type(path).__name__}; give the path of a file")
        self.name, self.options, self.notices = str(path), options, Notices.silent()
        self.streaming = streaming  # the rows are not held in memory, so their number has no limit
        self.features: tuple[str, ...] = ()  # of the model that the file has to fit, if there is one
        self.needed: tuple[str, ...] = ()  # those of them that it cannot do without
        self.target: str | int | None = None  # the label column, as the user or the model names it
        self.n_lines = 0  # known once `lines` has begun
        self._path = Path(path).expanduser()
        self._piped: bytes | None = None
        self._packed: IO[bytes] | None = None  # what the decompressor is reading
        if self._path.is_dir():
            raise InputError(f"{self.name} is a folder; give a file in it")
        try:
            with self._path.open("rb") as stream:
                if not self._path.is_file():  # a pipe can be read only once
                    self._piped = b"".join(self._pieces(stream))
                start = (self._piped or stream.read(8))[:8]
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}; check the path") from error
        self._decompressor = next((tool for magic, tool in _DECOMPRESSORS.items() if re.match(magic, start)), None)

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        with self._raw() as raw:
            if self._decompressor is None:
                yield raw
                return
            try:
                with self._decompressor(raw) as stream:
                    self._packed = raw
                    yield io.BytesIO(b"".join(self._pieces(stream))) if seekable else stream
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{self.name} is cut off or damaged ({error}); compress or copy it again") from error

    def lines(self) -> Iterator[str]:
        """With their line ends, whichever kind they are."""
        encoding = self._encoding
        with self.open() as stream, io.TextIOWrapper(stream, encoding) as text:
            try:
                yield text.readline().lstrip("\ufeff")
                yield from text
            except UnicodeError as error:
                raise InputError(f"{self.name} is not {encoding} text; name its encoding with ", ENCODING) from error

    def sha256(self) -> str:
        with self._raw() as raw:
            return hashlib.file_digest(raw, "sha256").hexdigest()  # type: ignore[arg-type,call-overload]

    @cached_property
    def _encoding(self) -> str:
        sample = self._survey()
        if self.options.encoding:
            return self.options.encoding
        if len(sample.translate(None, _CONTROL_BYTES)) == len(sample):
            with suppress(UnicodeError):  # the usual file needs no detector, which is slow to load
                codecs.utf_8_decode(sample)  # it may end within a letter
                return "utf-8"
        from chardet import detect

        encoding = detect(sample, include_encodings=_ENCODINGS, max_bytes=_PIECE, compat_names=False)["encoding"]
        if encoding is None:
            way_out = "save it as CSV, xlsx or Parquet, or if it is text, name its encoding with "
            raise InputError(f"{self.name} is a binary file, not a table; {way_out}", ENCODING)
        if not encoding.startswith(("ascii", "utf")):
            self.notices.add(f"read as {encoding} text; if letters look wrong, name another with ", ENCODING)
        return encoding

    def _survey(self) -> bytes:
        """One quick pass that enforces the limits before any parsing. Returns a piece, not ASCII if there is one."""
        sample, n_lines, unbroken = b"", 0, 0
        with self.open() as stream:
            for piece in self._pieces(stream, bounded=not self.streaming or self._decompressor is not None):
                breaks = piece.count(b"\n") or piece.count(b"\r")
                n_lines, unbroken = n_lines + breaks, 0 if breaks else unbroken + len(piece)
                if unbroken > limits.MAX_LINE_BYTES:
                    raise InputError(
                        f"{self.name}, line {n_lines + 1}: longer than the limit of {limits.MAX_LINE_BYTES >> 20} MiB; "
                        "check that the file is a table with one row on each line"
                    )
                if not self.streaming:
                    limits.check_shape(n_lines - 1, 1, self.name)
                if not sample or (sample.isascii() and not piece.isascii()):
                    sample = piece
        self.n_lines = n_lines
        return sample

    def _pieces(self, stream: IO[bytes], bounded: bool = True) -> Iterator[bytes]:
        size = 0
        while piece := stream.read(_PIECE):
            size += len(piece)
            if bounded:
                limits.check_bytes(size, self.name)
            if self._packed and size > limits.MAX_BYTES / 16 and self._projected(self._packed, size) > limits.MAX_BYTES:
                raise InputError(
                    f"{self.name} would unpack to more than the limit of {limits.MAX_BYTES / 2**30:g} GiB, to judge by "
                    "its start; use a sample of the rows, or unpack it yourself"
                )
            yield piece

    def _projected(self, packed: IO[bytes], size: int) -> float:
        """The whole size, from the rate so far: to unpack up to the limit would take many seconds."""
        used = packed.tell()
        projected = size * (packed.seek(-4, io.SEEK_END) + 4) / used
        stated = int.from_bytes(packed.read(), "little")  # by gzip, unless it is cut off, in parts or over 4 GiB
        packed.seek(used)
        return stated if self._decompressor is gzip.open and 0.5 < stated / projected < 1.5 else projected

    def _raw(self) -> IO[bytes]:
        return self._path.open("rb") if self._piped is None else io.BytesIO(self._piped)
