"""Expression matrices as they are published: the Broad Institute's GCT, and the series matrix of NCBI's GEO."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile

import pyarrow.compute as pc

from gasvm_gpu.files.blocks import Contents
from gasvm_gpu.files.cells import are_gaps, folded, text_of
from gasvm_gpu.files.columns import spare_name
from gasvm_gpu.files.delimited import split_lines
from gasvm_gpu.files.layout import Layout
from gasvm_gpu.files.source import FORMAT, Source
from gasvm_gpu.files.transposing import transposed

_GCT_NULLS = ("-666", "-666.0")
_GEO_FIELD = re.compile(r"!sample_(title|source_name|description|characteristics)(?:_ch1|(_ch\d))?")
_GEO_CELL = re.compile(r'(?s)(?:^|\t)(?:"(.*?)"[ \n]*(?=\t|$)|([^\t]*))')  # GEO does not escape a quote within one
_KEY = re.compile(r"(?s)(?=[^:]*[^\W\d])([^:]*)(: ?)(.*)")  # with a letter, unlike 10:30
_NEXT_KEY = r";\s*([^\W\d][^;:=(]*(?:\(\w*\))?){0}|,\s*([^\W\d][^,;:=(]*(?:\(\w*\))?){0}"  # not Tg(fli1:EGFP)
_END = "!series_matrix_table_end"


def read(source: Source) -> Contents:
    return _read_gct(source) if source.format == "gct" else _read_series_matrix(source)


def _read_gct(source: Source) -> Contents:
    """Version 1.2 has two columns before the samples. 1.3 states their number, and that of the rows about samples."""
    lines = enumerate(source.lines(), 1)
    filled = (line for line in lines if line[1].strip())
    (_, version), (number, stated) = next(filled, (0, "")), next(filled, (0, ""))
    sizes = [int(size) for size in re.findall(r"\d{1,9}", stated)]
    if "#1." not in version or len(sizes) not in (2, 4) or re.search("[a-zA-Z]", stated):
        cause = "does not start with #1.2 or #1.3 and a line with its numbers of rows and samples"
        raise source.error(f"{cause}; if it is not GCT, set ", FORMAT)
    n_features, n_samples, n_descriptions, n_annotations = sizes if len(sizes) == 4 else (*sizes, 1, 0)
    header = next(lines, (0, ""))[1]
    separator = max("\t;,", key=header.count) if "\t" not in header else "\t"  # a spreadsheet may have saved it
    records = split_lines(chain([header], (line for _, line in lines)), separator, number, source)
    grid = Layout(records, source).grid()
    found = len(grid.index) - 1 - n_annotations, grid.width - 1 - n_descriptions
    if found != (n_features, n_samples):
        cause = f"it states {n_features:,} rows by {n_samples:,} samples, but has {found[0]:,} by {found[1]:,}"
        raise source.error(f"{cause}; if it is not cut off, correct that line", line=number)
    if "#1.3" in version:
        grid = replace(grid, cells=pc.if_else(are_gaps(grid.cells, _GCT_NULLS), "", grid.cells))
    annotations = tuple(range(1, 1 + n_annotations))
    return replace(transposed(grid, source, 1 + n_descriptions), annotations=annotations, targets=annotations)


def _read_series_matrix(source: Source) -> Contents:
    lines = source.lines()
    above = list(takewhile(lambda line: not line.lstrip('"').lower().startswith("!series_matrix_table_begin"), lines))
    table = list(lines)
    if not table:
        raise source.error("has no table below a line !series_matrix_table_begin; give GEO's _series_matrix.txt file")
    ends = (place for place, line in enumerate(table) if line[:30].lstrip('"').lower().startswith(_END))
    if (end := next(ends, None)) is None:
        raise source.error(f"is cut off: it has no line {_END}; download it again")
    if end < 2:
        way_out = "GEO has the counts of a sequencing study among its supplementary files"
        raise source.error(f"describes the samples but holds no measurements; {way_out}")
    grid = Layout(split_lines(table[:end], "\t", len(above) + 1, source), source).grid()
    contents = transposed(grid, source, 1)
    described, characteristics = _sample_fields("".join(above), grid.width - 1, source)
    columns = {spare_name(name, contents.header): cells for name, cells in (characteristics | described).items()}
    contents = contents.annotated(columns)
    # Titles and sources can be asked for, but with any characteristic they are not guessed.
    return replace(contents, targets=contents.annotations[: len(characteristics) or None])


def _sample_fields(text: str, n_samples: int, source: Source) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Titles and the like, and characteristics. GEO packs each sample's "key: value" upwards, so a line mixes keys."""
    described, characteristics = dict[str, list[str]](), dict[str, list[str]]()
    spellings, n_keyless = dict[str, str](), Counter[str]()
    for line in re.split(r'\n(?="?!)', text):  # a value may hold a line break
        field, *cells = (text_of(within.replace('""', '"') or plain) for within, plain in _GEO_CELL.findall(line))
        if not (found := _GEO_FIELD.fullmatch(field.lower())):
            continue
        if len(cells) < n_samples or any(cells[n_samples:]):
            raise source.error(f"has {len(cells)} values of {field} for {n_samples} samples; mend that line")
        has_keys, channel = found[1] == "characteristics", found[2] or ""
        columns, kind = characteristics if has_keys else described, found[1] + channel
        keyless = f"{kind}.{n_keyless[kind]}".removesuffix(".0")  # each line is a column of its own
        for sample, cell in enumerate(cells[:n_samples]):
            for key, value in _pairs(cell) if has_keys else [("", cell)]:
                name = spellings.setdefault(folded(key + channel), key + channel) if key else keyless
                if value:
                    column = columns.setdefault(name, [""] * n_samples)
                    column[sample] = "; ".join(filter(None, [column[sample], value]))
        n_keyless[kind] += keyless in columns
    return {name: cells for name, cells in described.items() if name not in characteristics}, characteristics


def _pairs(cell: str) -> Iterator[tuple[str, str]]:
    """The keys and values of "status: case; sex: F" or "status=case, sex=F". A bare value has the key ""."""
    key, mark, rest = found.groups() if (found := _KEY.fullmatch(cell)) else cell.partition("=")
    if not mark:
        return iter([("", cell)])
    parts = [key, *(part for part in re.split(_NEXT_KEY.format(mark), rest) if part is not None)]
    return ((name.strip(), value.strip(" ;")) for name, value in zip(parts[::2], parts[1::2], strict=True))
