"""The solver's state."""

from dataclasses import dataclass

from gasvm_gpu.engines.cpu.structs import Bytes, Doubles, Floats, Ints, Longs, Struct

BIG = 1e30  # stands for infinity, and still does with a tag in its last bits
RBF, LINEAR, POLY = range(3)  # in the order of `KERNEL_NAMES`


@dataclass(eq=False)
class Rows(Struct):
    """The problem's rows or a mask's, in their `Places`, and their `Dual`. A regression's one class is its pair."""

    n_classes: int
    n_places: int
    n_columns: int
    column_length: int
    class_start: Longs  # (classes + 1,)
    class_size: Longs  # (classes,)
    columns: Floats  # (columns, column_length): all the table's rows, and a zero for the padding
    place_row: Ints  # (places,): where each is in a column
    column_gene: Ints  # (columns,)
    linear: Doubles  # (sides, places)
    first_lower: float
    second_lower: float
    first_upper: float
    second_upper: float
    regression: int


@dataclass(eq=False)
class Splits(Struct):
    """The folds. A turn is a slot in the order of split, then class."""

    n_splits: int
    n_slots: int
    weights: Doubles  # (splits, places)
    used: Bytes  # (places,): whether any split trains on it or holds it out
    first_turn: Longs  # (splits * classes + 1,)
    turn_place: Longs  # (slots,)
    turn_slot: Longs  # (slots,)
    turn_weight: Doubles  # (slots,): in the errors


@dataclass(eq=False)
class Selection(Struct):
    """One mask's columns and rows. Everything after it works on `rows`, and has their places."""

    rows: Rows
    columns: Longs  # (n_columns,)
    of_place: Longs  # (the problem's places,): the place that stands for each, or one past all if none does
    weights: Doubles  # scratch
    hashes: Floats  # (column_length,)
    buckets: Ints  # a hash table of places
    bucket_mask: int
    n_columns: int = 0
    is_whole: int = 0  # every row has kept its place


@dataclass(eq=False)
class Kernel(Struct):
    """One chromosome's kernel matrix, with a zero diagonal, a row at a time as it is needed.

    A class's block with itself serves every pair of that class. The pair being solved has a cache of rows, with
    the first class's entries followed at once by the second's. What is kept changes the speed, and never an entry.
    """

    kind: int  # RBF, LINEAR or POLY
    degree: int
    coef0: float
    points: Floats  # (selected columns, places)
    norms: Doubles  # (places,): gamma x . x + coef0, for POLY only
    distances_size: int
    distances: Floats  # (places, places): minus the points' squared distances, if `has_distances`
    below: Ints  # (FLOATS,): the distance in memory from an entry of that matrix to those under it
    own_size: int
    own_blocks: Floats
    own_start: Longs  # (places,): the row's start in own_blocks, or -1 if there is no room for it
    own_known: Bytes  # (places,)
    cache_size: int
    cache: Floats  # (lines, stride)
    row_line: Ints  # (rows,): -1 for a row that is not in the cache
    line_row: Ints  # (lines,)
    line_used: Longs  # (lines,): the clock at its last use
    stop: Longs  # the fit's
    n_places: int = 0
    has_distances: int = 0
    gamma: float = 0.0
    rate: float = 0.0  # for RBF, K = 2^-(rate * squared distance)
    pair: int = 0  # a number for the pair whose rows are in the cache, or -1
    n_selected: int = 0
    first_place: int = 0  # where the pair's first class starts
    second_place: int = 0
    n_first: int = 0
    n_second: int = 0
    stride: int = 0
    n_lines: int = 0
    clock: int = 0
    hand: int = 0  # counts the lines handed out or passed over


@dataclass(eq=False)
class Fit(Struct):
    """One class pair's problem on one split. Vectors have the shape (rows,), padded with rows whose box is [0, 0].

    In a regression a row's box reaches from zero to one side only, so that zero is a bound and epsilon a part of p.
    A row at zero changes sides in `choose_sides`. SMO and Newton then know nothing of the kink.
    """

    linear: Doubles  # p
    side: Doubles  # -1 or 1, in a regression
    lower: Doubles
    upper: Doubles
    beta: Doubles
    gradient: Doubles  # -(K @ applied + p)
    applied: Doubles  # beta, as it was when the gradient was last brought up to date
    next_lower: Doubles  # scratch
    next_upper: Doubles  # scratch
    moved: Longs  # scratch
    rough_gradient: Floats  # SMO's own
    cannot_rise: Floats  # BIG at the upper bound, else 0
    cannot_fall: Floats  # BIG at the lower bound, else 0
    rise_marks: Ints  # the same two as `simd.marks`
    fall_marks: Ints
    stop: Longs  # (1,): raised by another thread to abandon the batch
    shortcuts: int = 0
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


@dataclass(eq=False)
class Basis(Struct):
    """The rows that a Newton step moves, its members. Vectors have the shape (members,)."""

    capacity: int
    directions: Doubles  # the triangular matrix Z, column after column
    row: Longs
    is_member: Doubles  # (rows,): BIG or 0
    ridge: Doubles  # what was added to the member's diagonal entry to keep its curvature positive
    anchor: Doubles  # the kernel between member 0 and each member
    given: Doubles  # scratch: a vector to multiply by Z Z'
    product: Doubles  # scratch
    rotations: Doubles  # scratch: (members, 3)
    size: int = 0


@dataclass(eq=False)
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


@dataclass(eq=False)
class PairFits(Struct):
    """Fits that are kept until every class pair is solved. A shelf has those of one rung on one split."""

    n_rungs: int
    n_splits: int  # at a time
    most_turns: int  # of a split
    beta: Doubles  # (shelves, opposing class, places); with two classes it is not needed
    bias: Doubles  # (shelves, first class, second class)
    own_decisions: Doubles  # (shelves, most_turns, opposing class): of the pairs that the row's class is in
    kernel_row: Floats  # (places,)
    votes: Longs  # (classes,)
    first_rung: int = 0  # of the climb under way, and those of its splits that are on the shelves
    end_rung: int = 0
    first_split: int = 0
    end_split: int = 0
    seeded: int = 0


@dataclass(eq=False)
class Workspace(Struct):
    """What one thread owns."""

    selection: Selection
    kernel: Kernel
    fit: Fit
    basis: Basis
    round: Round
    fits: PairFits


@dataclass(eq=False)
class Queue(Struct):
    """The climbs of queue.py. Equal masks are together, and among them equal gammas."""

    rung_C: Doubles  # (rungs,)
    rung_candidate: Longs  # (rungs,): -1 where a climb only passes; never its last
    first_rung: Longs  # (climbs,), as are the next five
    end_rung: Longs
    first_split: Longs
    end_split: Longs
    seeded: Longs  # whether a split starts from the one before
    mask_number: Longs  # rising, and equal for equal masks
    n_runs: int
    first_of_run: Longs  # (runs + 1,): a thread takes a run of climbs at a time
    n_taken: Longs  # (1,): runs
    n_finished: Longs  # (1,): candidates times splits


@dataclass(eq=False)
class Batch(Struct):
    """The candidates, and their `Scores`."""

    queue: Queue
    n_genes: int
    gamma: Doubles
    epsilon: Doubles
    masks: Bytes
    tol: float
    max_iter: int
    seeding: int
    shortcuts: int
    confusion: Ints
    converged: Bytes
    n_iter: Longs
    keep_predictions: int
    predictions: Ints
    keep_decisions: int
    decisions: Doubles
    errors: Doubles
