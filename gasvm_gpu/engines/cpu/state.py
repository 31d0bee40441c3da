"""The solver's state, in structs that Python fills and compiled code shares by one pointer, as C would.

Numba passes a tuple of arrays word by word to every call, which is slow to run and slower to compile.

A *position* numbers the rows that a mask leaves, sorted by class, with each class padded to whole vectors. After the
classes come the *outsiders*, which no split trains on. A fit's *rows* are those of its class pair: the first class's
positions, followed at once by the second's.
"""

import struct
from array import array
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, dataclass_transform, get_args, get_type_hints

import numpy as np

FLOATS, DOUBLES = 16, 8  # the lanes of a vector

# A contiguous array in Python, and a pointer to its first element in compiled code. None is a null pointer.
Bytes = Annotated[Any, np.dtype(np.uint8)]
Ints = Annotated[Any, np.dtype(np.int32)]
Longs = Annotated[Any, np.dtype(np.int64)]
Floats = Annotated[Any, np.dtype(np.float32)]
Doubles = Annotated[Any, np.dtype(np.float64)]
BIG = 1e30  # stands for infinity, and still does with a tag in its last bits


@dataclass_transform(eq_default=False)
@dataclass(eq=False)
class Struct:
    """A dataclass whose fields are pointers, structs, `int` or `float`, a word each.

    Compiled code may assign to the numbers. Python's copy of them stays as it was given.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False)

    @classmethod
    @cache
    def field_types(cls) -> dict[str, Any]:
        """A class, or for an array its dtype."""
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: (get_args(hints[field.name]) or [hints[field.name]])[-1] for field in fields(cls)}

    @classmethod
    @cache
    def array_types(cls) -> dict[str, np.dtype[Any]]:
        return {name: kind for name, kind in cls.field_types().items() if isinstance(kind, np.dtype)}

    @classmethod
    @cache
    def layout(cls) -> struct.Struct:
        """With a cache line on either side, between it and another thread's."""
        return struct.Struct(f"64x{''.join('d' if kind is float else 'q' for kind in cls.field_types().values())}64x")

    def __post_init__(self) -> None:
        values, words = vars(self), []
        for name, kind in self.field_types().items():
            if (value := values[name]) is None or kind is int:
                value = int(value or 0)
            elif isinstance(value, np.ndarray):
                assert value.dtype == kind and value.flags.c_contiguous, name
                value = value.ctypes.data
            words.append(value.address if isinstance(value, Struct) else value)
        self._words = array("q", self.layout().pack(*words))
        self.address: int = self._words.buffer_info()[0] + 64


class Table(Struct):
    """A `Problem`, with its `Dual`. A regression's one class is its pair."""

    n_rows: int
    n_columns: int
    n_classes: int
    n_pairs: int
    regression: int
    most_positions: int
    pair_rows: int  # of the largest pair
    basis_capacity: int
    column_length: int
    columns: Floats  # (columns, column_length): the rows, and then zeros for the padding
    column_gene: Ints  # (columns,)
    labels: Ints  # (rows,)
    by_class: Longs  # (rows,)
    first_of_class: Longs  # (classes + 1,): in `by_class`
    linear: Doubles  # (sides, rows)
    two_sided: Doubles  # (rows,): 0 for a censored row, whose coefficient is never below zero, and else 1
    first_lower: float
    second_lower: float
    first_upper: float
    second_upper: float
    kernel_kind: int
    degree: int
    coef0: float


class Splits(Struct):
    """The `Folds`. Their slots are listed by split and then by class, in the arrays named `held`."""

    n_splits: int
    n_slots: int
    most_held: int  # by one split
    weights: Doubles  # (splits, rows)
    n_trained: int
    n_used: int
    used: Longs  # the rows that any split trains on, and then those that are only held out
    bucket_mask: int  # for a hash table of the former
    first_held: Longs  # (splits * classes + 1,)
    held_row: Longs  # (slots,)
    held_slot: Longs  # (slots,)
    held_weight: Doubles  # (slots,): in the errors


class Selection(Struct):
    """One mask's columns and positions."""

    columns: Longs  # (n_columns,)
    class_start: Longs  # (classes + 1,)
    class_size: Longs  # (classes,)
    position: Longs  # (the table's rows,)
    row_at: Ints  # (positions,)
    linear: Doubles  # (sides, positions)
    two_sided: Doubles  # (positions,)
    weights: Doubles  # (splits, positions)
    hashes: Floats  # this and the rest are for finding equal rows
    buckets: Ints
    is_first: Ints
    next_equal: Ints
    last_chain: Longs  # (classes,)
    n_columns: int = 0
    n_classes: int = 0
    n_positions: int = 0


class Kernel(Struct):
    """One chromosome's kernel matrix, with a zero diagonal, a row at a time as it is needed.

    A class's block with itself serves every pair of that class. The pair being solved has a cache of rows, with
    the first class's entries followed at once by the second's. What is kept changes the speed, and never an entry.
    """

    points: Floats  # (selected columns, positions)
    norms: Doubles  # (positions,): gamma x . x + coef0
    distances_size: int
    distances: Floats  # (positions, positions): minus the points' squared distances, if `has_distances`
    row_known: Ints  # (positions,): whether that row is filled
    below: Ints  # (FLOATS,): the distance in memory from an entry of that matrix to those under it
    blocks_size: int
    class_blocks: Floats
    block_start: Longs  # (positions,): the row's start in class_blocks, or -1 if there is no room for it
    block_known: Bytes  # (positions,)
    cache_size: int
    cache: Floats  # (1 + lines, stride): the first is for an outsider
    row_line: Ints  # (rows,): -1 for a row that is not in the cache
    line_row: Ints  # (lines,)
    line_used: Longs  # (lines,): the clock at its last use
    stop: Longs  # the fit's
    order: Longs  # entries that idle threads may help with: pieces left and done, position, start, count, place
    kind: int = 0
    degree: int = 0
    coef0: float = 0.0
    n_positions: int = 0
    first_outsider: int = 0
    has_distances: int = 0
    has_weights: int = 0  # the pair is solved with the help of linear.py
    gamma: float = 0.0
    rate: float = 0.0  # for RBF, K = 2^-(rate * squared distance)
    pair: int = 0  # a number for the pair whose rows are in the cache, or -1
    n_selected: int = 0
    first_position: int = 0  # where the pair's first class starts
    second_position: int = 0
    n_first: int = 0
    n_second: int = 0
    stride: int = 0
    n_lines: int = 0
    clock: int = 0
    hand: int = 0  # counts the lines handed out or passed over


class Fit(Struct):
    """One class pair's problem on one split. Vectors have the shape (rows,), padded with rows whose box is [0, 0].

    In a regression a row's box reaches from zero to one side only, so that zero is a bound and epsilon a part of p.
    A row at zero changes sides in `choose_sides`. SMO and Newton then know nothing of the kink.
    """

    linear: Doubles  # p
    side: Doubles  # -1 or 1, in a regression
    two_sided: Doubles
    lower: Doubles
    upper: Doubles
    beta: Doubles
    gradient: Doubles  # -(K @ applied + p)
    applied: Doubles  # beta, as it was when the gradient was last brought up to date
    next_lower: Doubles  # scratch
    next_upper: Doubles  # scratch
    moved: Longs  # scratch
    rough_gradient: Floats  # SMO's own
    rise_marks: Ints  # `simd.marks` that bar the rows at their upper bound
    fall_marks: Ints  # and at their lower
    stop: Longs  # (1,): raised by another thread to abandon the batch
    spare_variance: float = 0.0  # of the rounding that the gradient may still take over from SMO
    regression: int = 0
    epsilon: float = 0.0
    n_rows: int = 0
    length: int = 0  # with the padding
    tag_mask: int = 0  # enough bits for a row's number
    highest: float = 0.0  # the gradient's, among the rows that can rise
    lowest: float = 0.0  # among those that can fall
    bias: float = 0.0
    n_free: int = 0  # rows strictly inside their box
    n_bound: int = 0  # rows at a bound other than zero


class Basis(Struct):
    """The rows that a Newton step moves, its members. Vectors have the shape (members,)."""

    directions: Doubles  # the triangular matrix Z, column after column
    row: Longs
    is_member: Doubles  # (rows,): BIG or 0
    ridge: Doubles  # what was added to the member's diagonal entry to keep its curvature positive
    anchor: Doubles  # the kernel between member 0 and each member
    given: Doubles  # scratch: a vector to multiply by Z Z'
    product: Doubles  # scratch
    rotations: Doubles  # scratch: (members, 3)
    capacity: int = 0
    size: int = 0


class Round(Struct):
    """A Newton round's working copies: of shape (members,), then (ENTRANTS,) for the rows that may enter."""

    beta: Doubles
    lower: Doubles
    upper: Doubles
    gradient: Doubles
    step: Doubles  # what is left of the Newton step
    unreported: Doubles  # the movement that the entrants' gradient has not seen
    coupling_row: Ints  # the member's row of `coupling`
    coupling: Floats  # (members + ENTRANTS, ENTRANTS): kernel entries
    entrant_row: Ints
    entrant_gradient: Doubles
    may_rise: Doubles  # 1 or 0
    may_fall: Doubles


class SavedFits(Struct):
    """What is kept of a path's fits, for each point and split, until every class pair is solved and they can vote."""

    beta: Doubles  # (saved, opposing class, positions); with two classes it is not needed
    bias: Doubles  # (saved, first class, second class)
    known: Doubles  # (saved, most_held, opposing class): decision values of the pairs that the row's class is in
    kernel_row: Floats  # (positions,)
    votes: Longs  # (classes,)


class Workspace(Struct):
    """What one thread owns."""

    selection: Selection
    kernel: Kernel
    fit: Fit
    basis: Basis
    round: Round
    fits: SavedFits


class Work(Struct):
    """A `Job`: its problem, its `Queue`, its candidates and its `Scores`."""

    table: Table
    splits: Splits
    point_C: Doubles
    point_candidate: Longs
    paths: Longs
    first_of_run: Longs
    n_runs: int
    n_taken: Longs  # (1,): runs
    n_finished: Longs  # (1,): fits, of the whole batch
    gamma: Doubles
    epsilon: Doubles
    n_genes: int
    masks: Bytes
    tol: float
    seeded_tol: float  # for a fit that starts from the split before
    max_iter: int
    may_seed: int  # whether a split may start from the one before
    least_known: float  # the size from which a decision value may be read off the gradient
    splits_at_once: int
    confusion: Ints
    converged: Bytes
    n_iter: Longs
    keep_predictions: int
    predictions: Ints
    keep_decisions: int
    decisions: Doubles
    errors: Doubles
    keep_coefficients: int
    coefficients: Doubles
    biases: Doubles
