"""Parquet files."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gasvm_gpu.files.blocks import BLOCK_CELLS, Block, Contents
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.limits import check_bytes, check_shape
from gasvm_gpu.files.source import Source

_WHOLE = {pa.int64(): pd.Int64Dtype()}  # as floats, long ids with a gap among them would lose their last digits


def read(source: Source) -> Contents:
    with source.parsing("Parquet") as stream:
        file = ParquetFile(stream)
        schema, about = file.schema_arrow, file.metadata
    check_shape(1 if source.streaming else about.num_rows, len(schema), source.name)
    sizes = [about.row_group(group).total_byte_size for group in range(about.num_row_groups)]
    check_bytes(max(sizes, default=0) if source.streaming else sum(sizes), source.name)
    # pandas stores its index last, where it would be taken for the label.
    names, index = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
    unnamed = () if source.options.transpose else "__index_level_"  # which then names the features
    order = [place for place, name in enumerate(names) if not name.startswith(unnamed)]
    order.sort(key=lambda place: names[place] not in index)
    types = [schema.field(place).type for place in order]
    nominal = frozenset(place for place, kind in enumerate(types) if pa.types.is_dictionary(kind))
    nested = {"they hold lists or records": [place for place, kind in enumerate(types) if pa.types.is_nested(kind)]}
    return Contents(tuple(text_of(names[place]) for place in order), _blocks(source, order), nominal, ignored=nested)


def _blocks(source: Source, order: list[int]) -> Iterator[Block]:
    first = 1
    with source.parsing("Parquet") as stream:
        for batch in ParquetFile(stream).iter_batches(max(1024, BLOCK_CELLS // max(1, len(order)))):
            frame = batch.select(order).to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=_WHOLE.get)
            yield Block.of_frame(frame, pd.RangeIndex(first, first := first + len(frame), name="row"))
