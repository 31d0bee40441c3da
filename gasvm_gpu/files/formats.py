"""Telling a file's format from its content, since names such as .dat and .data say nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain, islice

from gasvm_gpu.errors import Setting
from gasvm_gpu.files.blocks import Block, Contents
from gasvm_gpu.files.columns import refuse_duplicates
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import NO_HEADER, Source
from gasvm_gpu.files.transposing import transposed_contents

# A format is read by `read` in the module of its name, or else in this one. Each loads with its library when needed.
_MODULES = {"csv": "delimited", "xlsx": "workbook", "keel": "arff", "gct": "expression", "geo": "expression"}
_MODULES |= dict.fromkeys(("spss", "stata", "sas"), "stat_packages")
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


def read_contents(source: Source) -> Contents:
    """With at least one block, and within the limits."""
    source.format = name = format_of(source)
    contents: Contents = import_module(f"{__package__}.{_MODULES.get(name, name)}").read(source)
    if source.options.transpose and not contents.transposed:
        contents = transposed_contents(replace(contents, blocks=_checked_blocks(contents, source)), source)
    refuse_duplicates([name or str(place) + "\0" for place, name in enumerate(contents.header)], source.name)
    return replace(contents, blocks=_checked_blocks(contents, source))


def format_of(source: Source) -> str:
    for cause, signature in _UNREADABLE.items():
        if re.match(signature, source.start) and source.options.format != "csv":
            raise source.error(cause)
    signed = (name for name, signature in _SIGNATURES.items() if re.match(signature, source.start, re.DOTALL))
    if name := source.options.format or next(signed, None) or (source.options.separator and "csv"):
        return name
    filled = filter(None, (line[:1000].strip() for line in islice(source.lines(), source.options.skip_rows, None)))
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
        raise source.error("holds JSON or markup, not a table; save it as CSV, or force ", forced)
    paired = [bool(_PAIRS.match(line)) for line in head if not re.fullmatch(r"[+-]?[\d.]+", line)]  # or a bare label
    return "libsvm" if paired and paired[0] and sum(paired) >= len(paired) / 2 else "csv"


def _checked_blocks(contents: Contents, source: Source) -> Iterator[Block]:
    n_rows = 0
    for block in contents.blocks:
        n_rows += len(block.index)
        check_shape(1 if source.streaming else n_rows, len(contents.header), source.name)
        if n_rows:
            yield block
    if not n_rows:
        raise source.error("has a header but no rows of data; export it again, or give ", NO_HEADER, " if that is data")
