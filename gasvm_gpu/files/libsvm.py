"""LIBSVM's sparse text format."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from gasvm_gpu.errors import quoted
from gasvm_gpu.files.blocks import BLOCK_CELLS, Block, Contents
from gasvm_gpu.files.columns import column_number, numbered_name
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import FORMAT, Source

_LABEL = re.compile(r"([^\s:]+)(?:\s+|$)")
_Row = tuple[int, str, str]  # line, label, index:value pairs


def read(source: Source) -> Contents:
    rows = _rows(source)
    if source.features:  # the file leaves out zeros, so only the model can say how many columns there are
        indices = _model_indices(source)
        batches = iter(lambda: list(islice(rows, max(1, BLOCK_CELLS // len(indices)))), [])
        blocks = (_block(batch, _parsed(batch, source), indices) for batch in batches)
        return Contents((*source.features, ""), blocks, target=len(indices))
    if not (everything := list(rows)):
        raise source.error("is empty; export it again")
    matrix = _parsed(everything, source)
    check_shape(len(everything), matrix.shape[1], source.name)
    indices = list(range(0 if (matrix.indices == 0).any() else 1, matrix.shape[1]))
    block = _block(everything, matrix, indices)
    return Contents((*map(numbered_name, indices), "class"), iter([block]), target=len(indices))


def _model_indices(source: Source) -> list[int]:
    """The index of each of the model's features: that in its name, or else its place, from 0 if the file has a 0."""
    numbers = [number for number in map(column_number, source.features) if number is not None]
    if len(numbers) == len(source.features):
        return numbers
    first = 0 if any(re.match(r"(qid:\d+\s+)?0:", pairs) for _, _, pairs in _rows(source)) else 1
    return list(range(first, first + len(source.features)))


def _rows(source: Source) -> Iterator[_Row]:
    for number, line in islice(enumerate(source.lines(), 1), source.options.skip_rows, None):
        if text := line.partition("#")[0].strip():
            label = _LABEL.match(text)
            if label and re.fullmatch(r"\d+(,\d+)+", label[1]):
                cause = f"{quoted(label[1])} lists several labels, and multi-label data is not supported"
                raise source.error(f"{cause}; write a file for each label, with 1 or 0 on every line", line=number)
            yield (number, label[1], text[label.end() :]) if label else (number, "", text)


def _block(rows: list[_Row], matrix: Any, indices: list[int]) -> Block:
    matrix.resize(len(rows), max(indices, default=0) + 1)
    frame = pd.DataFrame(matrix[:, indices].toarray(), pd.Index([line for line, _, _ in rows], name="line"))
    frame[len(indices)] = np.array([label for _, label, _ in rows], dtype=object)
    return Block.of_frame(frame, frame.index)


def _parsed(rows: list[_Row], source: Source) -> Any:
    text = "".join(f"0 {pairs}\n" for _, _, pairs in rows)
    try:
        return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
    except (ValueError, OverflowError) as error:
        if len(rows) == 1:
            cause = f"{quoted(rows[0][2])} is not a run of index:value pairs with rising indices; mend the line"
            raise source.error(f"{cause}, or set ", FORMAT, " if this is not LIBSVM", line=rows[0][0]) from error
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):  # the library does not say which line
            _parsed(half, source)
        raise
