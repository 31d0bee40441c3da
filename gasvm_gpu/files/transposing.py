"""Tables with a feature in each row and a sample in each column, turned the usual way round."""

import re
from collections import Counter
from itertools import compress, count

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gasvm_gpu.errors import counted, listed
from gasvm_gpu.files.blocks import Block, Contents, joined
from gasvm_gpu.files.cells import Form, are_in_order, read_numerals, text_of
from gasvm_gpu.files.columns import find_samples, spare_name
from gasvm_gpu.files.source import HEADER, NO_HEADER, TRANSPOSE, Source

_JUDGED_ROWS = 200
_ABOUT_A_GENE = re.compile(r"(?i)(gene|transcript|effective)?[ ._]?(chr(om)?|start|end|strand|position|length)")


def transposed(grid: Block, source: Source, n_leading: int | None = None) -> Contents:
    """`grid` includes the file's header. `n_leading` columns come before the samples, if the format says so."""
    top = list(map(text_of, grid.columns(range(grid.width), [0]).to_pylist()))
    if len(grid.index) < 2:
        raise source.error("has no rows below the first; export it again")
    stated = (0, list(range(n_leading or 0, grid.width)), list[str]())
    names_place, samples, non_samples = stated if n_leading else _guessed_layout(grid, top, source)
    if not samples:
        raise source.error("has no column of samples; check whether it needs ", TRANSPOSE)
    names = [""] * len(grid.index) if names_place is None else list(map(text_of, grid.text(names_place).tolist()))
    if is_named := bool(n_leading) or _names_samples([top[place] for place in samples], source):
        names[0] = spare_name("sample", names[1:])
    index = pd.RangeIndex(1, len(samples) + 1, name="sample")
    block = Block(grid.cells, index, grid.column_starts[samples], grid.row_starts)
    header, namesakes = _told_apart(names, source)
    first, others = 0 if is_named else None, tuple(non_samples)
    return Contents(header, iter([block]), samples=first, transposed=True, non_samples=others, namesakes=namesakes)


def transposed_contents(contents: Contents, source: Source) -> Contents:
    """A table of any format is turned as text, with its header as the first row."""
    block, cells = joined(contents.blocks), []
    for place, name in enumerate(contents.header):
        is_real = not block.width and (column := block.frame.iloc[:, place]).dtype.kind == "f"
        values = pa.array(column.astype(np.float64) if is_real else block.text(place), from_pandas=True)
        cells += [pa.array([name], pa.large_string()), pc.cast(values, pa.large_string()).fill_null("")]
    n_rows = len(block.index) + 1
    grid = Block(pa.concat_arrays(cells), pd.RangeIndex(n_rows), np.arange(n_rows), np.arange(len(cells) // 2) * n_rows)
    source.decimal.given = source.options.decimal or "."
    return transposed(grid, source)


def _guessed_layout(grid: Block, top: list[str], source: Source) -> tuple[int | None, list[int], list[str]]:
    """The column of the features' names, those of the samples, and the names of the other columns of numbers."""
    rows = np.unique(np.linspace(1, len(grid.index) - 1, min(_JUDGED_ROWS, 1 + 10**6 // grid.width)).astype(np.intp))
    forms = read_numerals(grid.columns(range(grid.width), rows))[1].reshape(-1, len(rows))
    numbers, words = (forms >= Form.PADDED).sum(axis=1), (forms == Form.WORD).sum(axis=1)
    is_text = (words > 10 * numbers) & (2 * numbers.max() > len(rows))  # descriptions and detection calls
    for place in np.flatnonzero(numbers + words == 0).tolist():
        is_text[place] = not read_numerals(grid.text(place).tolist()[1:])[1].any()
    is_listed = [row is not None for row in find_samples(top, source.samples)]
    is_other = is_text | _are_not_samples(top, is_listed, source)
    counts_rows = grid.width > 2 and (np.diff(read_numerals(grid.text(0).tolist()[1:])[0]) == 1).all()
    first = int(counts_rows and _is_axis(grid, 1, top))  # wavelengths may follow an index
    has_names = not top[first] or words[first] > numbers[first] or _names_rows(grid.text(first)[1:])
    is_other[: first + 1] |= has_names and not (is_listed[first] and numbers[first] > words[first])
    others, n_leading = np.flatnonzero(is_other).tolist(), int(np.append(is_other, False).argmin())
    worded = [place for place in others if words[place] > numbers[place] and not _ABOUT_A_GENE.fullmatch(top[place])]
    places = [place for place in range(first, n_leading) if place == first or place in worded]
    places = places or worded or [place for place in others if _is_axis(grid, place, top)]
    names_place = max(places, key=lambda place: _merit(grid.text(place), place in worded, source), default=None)
    if names_place is None:
        source.notices.add("the first column holds measurements, so it is a sample, and the features are numbered")
    if others := [place for place in others if place != names_place and top[place]]:
        names = listed([top[place] for place in others])
        source.notices.add(f"left out {counted(len(others), 'column')}, not taken for samples: {names}")
    return names_place, np.flatnonzero(~is_other).tolist(), [top[place] for place in others if not is_text[place]]


def _are_not_samples(top: list[str], is_listed: list[bool], source: Source) -> list[bool]:
    """The label file says which columns are samples. One that it lacks, but that is named like them, may be a slip."""
    if not any(is_listed):
        return [name in source.non_samples or bool(_ABOUT_A_GENE.fullmatch(name)) for name in top]
    usual = set(compress(_patterns(top), is_listed))
    return [pattern not in usual for pattern in _patterns(top)]


def _merit(names: pd.Series, are_words: bool, source: Source) -> tuple[int, bool, int]:
    """Names that the model knows, or else words that mostly differ, or else whatever tells most rows apart."""
    n_names = names.nunique()
    return len(set(source.features).intersection(names)), are_words and 2 * n_names > len(names), n_names


def _is_axis(grid: Block, place: int, top: list[str]) -> bool:
    """Numbers in order, such as wavelengths, below a name that is not one of a series such as S1, S2."""
    values, patterns = read_numerals(grid.text(place).tolist()[1:])[0], _patterns(top)
    return np.isfinite(values).sum() > 5 and patterns.count(patterns[place]) == 1 and are_in_order(values)


def _patterns(names: list[str]) -> list[str]:
    return [re.sub(r"\d+", "0", name) for name in names]


def _names_rows(cells: pd.Series) -> bool:
    """Whether numbers name the rows: wavelengths are in order, and ids of genes are whole and do not repeat."""
    values, forms = read_numerals(cells.tolist())
    are_ids = (forms <= Form.WHOLE).all() and len(np.unique(values)) >= 0.95 * np.isfinite(values).sum()
    return are_ids or are_in_order(values)


def _names_samples(cells: list[str], source: Source) -> bool:
    """Whether the first row holds the samples' names. Otherwise it is one like the rest: labels, or a feature."""
    if source.options.header is not None:
        return source.options.header
    values, forms = read_numerals(cells)
    if len(set(cells)) <= 0.9 * len(cells) or (forms > Form.WHOLE).mean() > 0.5:
        source.notices.add("the first row is read as data, not as the samples' names; ", HEADER, " overrides that")
        return False
    if (forms == Form.WHOLE).all() and not (np.diff(values) == 1).all():
        source.notices.add("the first row's numbers are read as the samples' names; ", NO_HEADER, " overrides that")
    return True


def _told_apart(names: list[str], source: Source) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names made unique, and those of them that were not. Several probes often share a gene's symbol."""
    counts, header = Counter(names), list(names)
    numbers = {name: count(1) for name, n_rows in counts.items() if name and n_rows > 1}
    for place in np.flatnonzero(pd.Index(names).duplicated()):
        while names[place] and header[place] in counts:
            header[place] = f"{names[place]}.{next(numbers[names[place]])}"
    if numbers:
        way_out = "the later ones get .1, .2 and so on, so a later file must have its rows in the same order"
        source.notices.add(f"several rows are named {listed(list(numbers), 3)}; {way_out}")
    return tuple(header), tuple(unique for name, unique in zip(names, header, strict=True) if name in numbers)
