"""A file: its bytes, its lines and its format, and what the user and the model have said of it."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO

from xopen import xopen

from gasvm_gpu.errors import InputError, Notices, Part, Setting, quoted, suggestion
from gasvm_gpu.files import limits
from gasvm_gpu.files.atomic import PathLike

FORMATS = ("csv", "xlsx", "parquet", "arff", "keel", "libsvm", "spss", "stata", "sas", "gct", "geo", "matlab")
FORMAT, SEPARATOR, DECIMAL = Setting("format", ""), Setting("separator", ""), Setting("decimal", "")
SKIP_ROWS, ENCODING, SHEET = Setting("skip_rows", ""), Setting("encoding", ""), Setting("sheet", "")
HEADER, NO_HEADER = Setting("header", True, "--header"), Setting("header", False, "--no-header")
TRANSPOSE, LABELS = Setting("transpose", True, "--transpose"), Setting("labels", "")

_MARK_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|", "point": "."}
_PIECE = 2**20
# A table has too few words to tell more code pages apart: given more, the library takes "°C" for Korean.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "mac-roman"]
_SIGNATURES = {
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    # Version 4 starts with five integers, in either byte order, and a variable's name.
    "matlab": rb"MATLAB 5|(.\0{3}.{8}[\0\1]\0{3}.\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}.)[A-Za-z]\w*\0",
    "spss": rb"\$FL[23]@\(#\)|.{,200}SPSS PORT FILE",
    "stata": rb"<stata_dta>|[f-s][\x01\x02]\x01",
    "sas": rb"HEADER RECORD\*{7}LIB|\x00{12}\xc2\xea\x81\x60",
}
_UNREADABLE = {
    "is of MATLAB's version 7.3; save it again with save(..., '-v7')": rb"MATLAB 7\.3",
    "is in GEO's SOFT format; give the study's _series_matrix.txt file": rb"\^(DATABASE|DATASET|SERIES|SAMPLE) *=",
    "is in HDF5, as gctx and h5ad files are; save the table as CSV or Parquet": rb"\x89HDF",
    "is one of R's own files; save the table with write.csv": rb"RD[AX]\d\n|X\n\0\0\0",
    "is in Matrix Market's format, which has no names or labels; save the table as CSV": rb"%%MatrixMarket",
    "was written by SAS's CPORT; save it as sas7bdat, or with the XPORT engine": rb"\*\*COMPRESSED\*\*",
}
_OPENINGS = {"gct": r'"?#1\.[23]"?[\s,;]*$', "geo": r'(?i)"?!(series|sample)_'}
_PAIRS = re.compile(r"([^\s:,;]+\s+|\d+(,\d+)+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:\S+|\s*#|\s*$)")
_BARE_LABEL = re.compile(r"[+-]?[\d.]+")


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
        for field in ("format", "separator", "decimal"):
            if (value := getattr(self, field)) is not None:
                spelling = str(value).lower() if len(str(value)) > 1 else str(value)
                object.__setattr__(self, field, _MARK_NAMES.get(spelling, spelling))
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


@dataclass
class DecimalMark:
    """Settles 1.234 and 1,234: by the user's word, else by the rest of the column, else by the rest of the file."""

    given: str | None  # by the user, or by the format
    semicolons: bool = False  # they separate the fields where the decimal mark is a comma
    commas_lead_by: int = 0  # over the cells read so far
    columns_with_commas: frozenset[int] = frozenset()


class Source:
    """A file that can be opened again and again. Notices about its reading collect in `notices`, unshown."""

    features: tuple[str, ...] = ()  # of the model that the file has to fit, if there is one
    needed: tuple[str, ...] = ()  # those of them that it cannot do without
    ranges: dict[str, tuple[float, float]]  # in training, of those that are numbers
    non_samples: tuple[str, ...] = ()  # columns that the model's turned table had besides its samples
    target: str | int | None = None  # the label column, as the user or the model names it
    measured = False  # the target is known to be a regression's
    samples: tuple[str, ...] = ()  # as its label file names them
    is_label_file = False
    n_lines = 0  # known once `lines` has begun

    def __init__(self, path: PathLike, options: ReadOptions, streaming: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"cannot read a {type(path).__name__}; give the path of a file")
        self.name, self.options, self.notices, self.ranges = str(path), options, Notices.silent(), {}
        self.decimal = DecimalMark(options.decimal)
        self.streaming = streaming  # the rows are not held in memory, so their number has no limit
        self._path = Path(path).expanduser()
        if self._path.is_dir():
            raise InputError(f"{self.name} is a folder; give a file in it")
        try:
            with self._path.open("rb") as stream:  # a pipe can be read only once
                self._piped = None if self._path.is_file() else b"".join(self._pieces(stream))
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}; check the path") from error
        with self._unpacked() as (stream, _):
            self.start = stream.read(1000)  # the bytes that tell the format

    def error(self, cause: str, *way_out: Part, line: int | None = None) -> InputError:
        return InputError(f"{self.name} {cause}" if line is None else f"{self.name}, line {line}: {cause}", *way_out)

    @contextmanager
    def parsing(self, kind: str, *way_out: Part) -> Iterator[IO[bytes]]:
        """The bytes, for a library that seeks in them."""
        with self._unpacked(kind, *way_out) as (stream, is_packed):
            yield io.BytesIO(b"".join(self._pieces(stream))) if is_packed else stream

    def lines(self) -> Iterator[str]:
        """With their line ends, whichever kind they are."""
        with self._unpacked() as (stream, _), io.TextIOWrapper(stream, self._encoding) as text:
            try:
                yield text.readline().lstrip("\ufeff")
                yield from text
            except UnicodeError as error:
                raise self.error(f"is not {self._encoding} text; name its encoding with ", ENCODING) from error

    @cached_property
    def format(self) -> str:
        """One of FORMATS. The content tells it, since names such as .dat and .data say nothing."""
        for cause, signature in _UNREADABLE.items():
            if re.match(signature, self.start) and self.options.format != "csv":
                raise self.error(cause)
        signed = (name for name, signature in _SIGNATURES.items() if re.match(signature, self.start, re.DOTALL))
        if name := self.options.format or next(signed, None) or (self.options.separator and "csv"):
            return name
        filled = filter(None, (line[:1000].strip() for line in islice(self.lines(), self.options.skip_rows, None)))
        opening = next(filled, "")
        for name, pattern in _OPENINGS.items():
            if re.match(pattern, opening):
                return name
        head = list(islice((line for line in chain([opening], filled) if not line.startswith(("%", "#"))), 20))
        first = head[0].lower() if head else ""
        if first.startswith(("@relation", "@attribute")):
            return "arff"
        if re.match(r'\[\s*($|[{\[])|\{\s*($|")|<(\?xml|!doctype|html|table)', first):
            forced = Setting("format", "'csv'", "--format csv")
            raise self.error("holds JSON or markup, not a table; save it as CSV, or force ", forced)
        paired = [bool(_PAIRS.match(line)) for line in head if not _BARE_LABEL.fullmatch(line)]
        return "libsvm" if paired and paired[0] and sum(paired) >= len(paired) / 2 else "csv"

    @cached_property
    def _encoding(self) -> str:
        from chardet import detect

        sample = self._survey()
        if self.options.encoding:
            return self.options.encoding
        encoding = detect(sample, include_encodings=_ENCODINGS, max_bytes=2 * _PIECE, compat_names=False)["encoding"]
        if encoding is None:
            way_out = "save it as CSV, xlsx or Parquet, or if it is text, name its encoding with "
            raise self.error(f"is a binary file, not a table; {way_out}", ENCODING)
        if not encoding.startswith(("ascii", "utf")):
            self.notices.add(f"read as {encoding} text; if letters look wrong, name another with ", ENCODING)
        return encoding

    def _survey(self) -> bytes:
        """One quick pass that enforces the limits before any parsing. Returns a piece, not ASCII if there is one."""
        sample, unbroken = b"", 0
        with self._unpacked() as (stream, is_packed):
            pieces = self._pieces(stream, bounded=is_packed or not self.streaming)
            for piece, following in pairwise(chain(pieces, [b""])):
                breaks = piece.count(b"\n") or piece.count(b"\r")
                self.n_lines, unbroken = self.n_lines + breaks, 0 if breaks else unbroken + len(piece)
                if unbroken > limits.MAX_LINE_BYTES:
                    cause = f"longer than the limit of {limits.MAX_LINE_BYTES >> 20} MiB"
                    raise self.error(f"{cause}; check that each row is on a line of its own", line=self.n_lines + 1)
                if not self.streaming:
                    limits.check_shape(self.n_lines - 1, 1, self.name)
                if not sample or (sample[:_PIECE].isascii() and not piece.isascii()):
                    sample = piece + following[:4]  # the piece may end within a letter
        return sample

    def _pieces(self, stream: IO[bytes], bounded: bool = True) -> Iterator[bytes]:
        for n_before, piece in enumerate(iter(lambda: stream.read(_PIECE), b"")):
            if bounded:
                limits.check_bytes(n_before * _PIECE + len(piece), self.name)
            yield piece

    @contextmanager
    def _unpacked(self, kind: str = "a table", *way_out: Part) -> Iterator[tuple[IO[bytes], bool]]:
        """The bytes, and whether they were compressed. A failure in the block shows that they are not of `kind`."""
        try:
            # Without its name, so that the content tells the compression: a browser may have unpacked a .gz already.
            raw = os.fdopen(os.open(self._path, os.O_RDONLY), "rb") if self._piped is None else io.BytesIO(self._piped)
            with raw, xopen(raw, "rb", threads=0) as stream:
                yield stream, stream is not raw
        except InputError:
            raise
        except Exception as error:  # each decompressor and parser has errors of its own
            cause = f"cannot be read as {kind} ({' '.join(str(error).split())[:200]})"
            raise self.error(f"{cause}; if it is cut off or damaged, export it again", *way_out) from error
