"""What a mask leaves of the table: its columns, and the rows that the folds use, sorted by class.

Rows of one class that are equal in those columns have one gradient, so they share a position, with the sum of their
weights. A few categorical columns often leave a tenth of the rows.
"""

import math

import numpy as np

from gasvm_gpu.engines.cpu.compiling import compiled, inlined, offset
from gasvm_gpu.engines.cpu.simd import filled, load, store, tag_of
from gasvm_gpu.engines.cpu.state import DOUBLES, FLOATS, Bytes, Fit, Selection, Splits, Table

_MOST_COLUMNS = 64  # wider masks seldom make rows equal
_PROBES = 4  # a row whose equal is not found among so many keeps a position of its own


@compiled
def select(table: Table, splits: Splits, selection: Selection, mask: Bytes) -> None:
    n_columns = 0
    for column in range(table.n_columns):
        selection.columns[n_columns] = column
        n_columns += mask[table.column_gene[column]] != 0
    selection.n_columns, selection.n_classes = n_columns, table.n_classes
    _link_equal_rows(table, splits, selection)
    _rank_within_classes(table, splits, selection)

    end = 0
    for label in range(table.n_classes):
        selection.class_start[label] = end
        end += (selection.class_size[label] + FLOATS - 1) & -FLOATS
        store(selection.row_at, max(0, end - FLOATS), table.n_rows)  # the padding's row, which is all zeros
    selection.class_start[table.n_classes] = first_outsider = end
    selection.n_positions = end = end + (splits.n_used - splits.n_trained + FLOATS - 1 & -FLOATS)
    store(selection.row_at, max(first_outsider, end - FLOATS), table.n_rows)
    for t in range(0, splits.n_splits * end, DOUBLES):
        store(selection.weights, t, 0.0)
    for index in range(splits.n_used):
        row = splits.used[index]
        at = first_outsider + index - splits.n_trained
        if index < splits.n_trained:
            at = selection.position[row] + selection.class_start[table.labels[row]]
        selection.position[row], selection.row_at[at], selection.two_sided[at] = at, row, table.two_sided[row]
        selection.linear[at], selection.linear[end + at] = table.linear[row], table.linear[table.n_rows + row]
    used, position = splits.used, selection.position
    for split in range(splits.n_splits):
        given, summed = offset(splits.weights, split * table.n_rows), offset(selection.weights, split * end)
        for index in range(splits.n_trained):
            summed[position[used[index]]] += given[used[index]]


@inlined
def _link_equal_rows(table: Table, splits: Splits, selection: Selection) -> None:
    """Chain each row behind the first that equals it. A row's hash is the last bits of a weighted sum of its values."""
    hashes, buckets, next_equal = selection.hashes, selection.buckets, selection.next_equal
    for t in range(0, table.column_length, FLOATS):
        store(hashes, t, filled(hashes, math.pi))
        store(next_equal, t, -1)
        store(selection.is_first, t, 1)
    if table.regression or selection.n_columns > _MOST_COLUMNS:
        return
    for column in range(selection.n_columns):
        values = offset(table.columns, selection.columns[column] * table.column_length)
        factor = math.sqrt(column + math.e)
        for t in range(0, table.column_length, FLOATS):
            store(hashes, t, load(hashes, t) + factor * load(values, t))
    for t in range(0, splits.bucket_mask + _PROBES, FLOATS):
        store(buckets, t, -1)
    for index in range(splits.n_trained):
        row = splits.used[index]
        first = tag_of(hashes[row], splits.bucket_mask)
        for bucket in range(first, first + _PROBES):
            other = buckets[bucket]
            if other < 0:
                buckets[bucket] = row
                break
            equal, column = hashes[other] == hashes[row], 0
            while equal and column < selection.n_columns:
                values = offset(table.columns, selection.columns[column] * table.column_length)
                equal, column = values[other] == values[row], column + 1
            if equal:
                next_equal[row], next_equal[other], selection.is_first[row] = next_equal[other], row, 0
                break


@inlined
def _rank_within_classes(table: Table, splits: Splits, selection: Selection) -> None:
    """Chain by chain. The order of a class's training rows breaks SMO's ties, so no held-out label may change it."""
    for label in range(table.n_classes):
        selection.class_size[label], selection.last_chain[label] = 0, -1
    for index in range(splits.n_trained):
        chain = splits.used[index]
        row = chain if selection.is_first[chain] else -1
        while row >= 0:
            label = table.labels[row]
            selection.class_size[label] += selection.last_chain[label] != chain
            selection.position[row], selection.last_chain[label] = selection.class_size[label] - 1, chain
            row = selection.next_equal[row]


@compiled
def bias_with_no_free_row(
    table: Table, splits: Splits, selection: Selection, fit: Fit, C: float, split: int, first: int, second: int
) -> float:
    """The middle of the interval that the rows leave open, if the sum of their own bounds is exactly zero.

    Balanced class weights do so only to within rounding. One row is then a hair inside its box, and LIBSVM takes the
    bias from it: an end of the interval. A search must see that too, or its winner would fail when SVC refits it.
    """
    weights, coarse, fine = offset(splits.weights, split * table.n_rows), 0.0, 0.0  # each sum is exact
    for side in range(1 + (first != second)):
        label = second if side else first
        beta = offset(fit.beta, side * selection.class_size[first] - selection.class_start[label])
        for index in range(table.first_of_class[label], table.first_of_class[label + 1]):
            row = table.by_class[index]
            if weights[row] > 0.0 and beta[selection.position[row]] != 0.0:
                bound = math.copysign(C * weights[row], beta[selection.position[row]])
                leading = np.float64(np.float32(bound))
                coarse, fine = coarse + leading, fine + (bound - leading)
    excess = coarse + fine
    return fit.lowest if excess > 0.0 else fit.highest if excess < 0.0 else 0.5 * (fit.highest + fit.lowest)
