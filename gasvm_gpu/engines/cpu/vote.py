"""From the class pairs' fits to each held-out row's class, by LIBSVM's vote; or from a regression's to its errors."""

from gasvm_gpu.engines.cpu.compiling import compiled, inlined, is_set, offset
from gasvm_gpu.engines.cpu.kernel_rows import compute_entries
from gasvm_gpu.engines.cpu.simd import filled, if_greater, lane_numbers, load, load_widened, store, total
from gasvm_gpu.engines.cpu.state import Batch, Fit, PairFits, Rows, Splits, Workspace
from gasvm_gpu.engines.cpu.structs import DOUBLES, Doubles


@compiled
def record_errors(rows: Rows, splits: Splits, space: Workspace, batch: Batch, candidate: int, split: int) -> None:
    fit, squared, absolute = space.fit, 0.0, 0.0
    for turn in range(splits.first_turn[split], splits.first_turn[split + 1]):
        row = space.selection.of_place[splits.turn_place[turn]]
        predicted = _held_out_decision(fit, row)
        size, weight = abs(predicted + rows.linear[row]), splits.turn_weight[turn]
        squared, absolute = squared + weight * size * size, absolute + weight * size
        if batch.keep_decisions:
            batch.decisions[candidate * splits.n_slots + splits.turn_slot[turn]] = predicted
    errors = offset(batch.errors, 2 * (candidate * splits.n_splits + split))
    errors[0], errors[1], space.fits.bias[0] = squared, absolute, fit.bias


@inlined
def _held_out_decision(fit: Fit, row: int) -> float:
    return -fit.linear[row] - fit.gradient[row] + fit.bias


@compiled
def record_fit(rows: Rows, splits: Splits, space: Workspace, split: int, shelf: int, first: int, second: int) -> None:
    """Keep what the vote needs of a pair's fit."""
    fit, fits, of_place = space.fit, space.fits, space.selection.of_place
    n_classes, decisions = rows.n_classes, _own_decisions(rows, splits, fits, split, shelf)
    fits.bias[(shelf * n_classes + first) * n_classes + second] = fit.bias
    for own, other, first_row in ((first, second, 0), (second, first, rows.class_size[first])):
        start = rows.class_start[own]
        for turn in range(splits.first_turn[split * n_classes + own], splits.first_turn[split * n_classes + own + 1]):
            row = first_row + of_place[splits.turn_place[turn]] - start
            decisions[turn * n_classes + other] = _held_out_decision(fit, row)
        if n_classes > 2:
            beta = offset(fits.beta, (shelf * n_classes + other) * rows.n_places + start)
            size = rows.class_size[own]
            for t in range(0, size, DOUBLES):  # zeros for the padding, where another job may have had rows
                store(beta, t, if_greater(float(size - t), lane_numbers(), load(fit.applied, first_row + t), 0.0))


@inlined
def _own_decisions(rows: Rows, splits: Splits, fits: PairFits, split: int, shelf: int) -> Doubles:
    """To be indexed by the split's turns."""
    first_turn = splits.first_turn[split * rows.n_classes]
    return offset(fits.own_decisions, (shelf * fits.most_turns - first_turn) * rows.n_classes)


@compiled
def vote(rows: Rows, splits: Splits, space: Workspace, batch: Batch, candidate: int, split: int, shelf: int) -> None:
    """Fill in a split's scores. A class that wins all its own pairs has won, and most rows need no more than that."""
    kernel, fits, stop = space.kernel, space.fits, space.fit.stop
    n_classes, own_decisions = rows.n_classes, _own_decisions(rows, splits, fits, split, shelf)
    n_pairs = n_classes * (n_classes - 1) // 2
    confusion = offset(batch.confusion, (candidate * splits.n_splits + split) * n_classes * n_classes)
    for own in range(n_classes):
        for turn in range(splits.first_turn[split * n_classes + own], splits.first_turn[split * n_classes + own + 1]):
            known = offset(own_decisions, turn * n_classes)
            slot, winner = candidate * splits.n_slots + splits.turn_slot[turn], own
            if batch.keep_decisions or not _wins_all(known, own, n_classes):
                if n_classes > 2 and not is_set(stop):
                    place = space.selection.of_place[splits.turn_place[turn]]
                    compute_entries(kernel, place, rows.class_start[0], rows.n_places, fits.kernel_row)
                winner = -1 if batch.keep_decisions else _unbeaten(rows, fits, shelf, own, known)
                if winner < 0:
                    decisions = offset(batch.decisions, slot * n_pairs)
                    winner = _count_votes(rows, fits, shelf, own, known, batch.keep_decisions, decisions)
            confusion[own * n_classes + winner] += 1
            if batch.keep_predictions:
                batch.predictions[slot] = winner


@inlined
def _wins_all(known: Doubles, own: int, n_classes: int) -> bool:
    wins = 0
    for other in range(n_classes):
        wins += (other != own) & ((known[other] < 0.0) == (own < other))
    return wins == n_classes - 1


@inlined
def _unbeaten(rows: Rows, fits: PairFits, shelf: int, own: int, known: Doubles) -> int:
    """The class that wins all its pairs, or -1. A knockout finds it in two decisions a class."""
    leader = 0
    for other in range(1, rows.n_classes):
        if not _decision(rows, fits, shelf, own, known, leader, other) < 0.0:
            leader = other
    for other in range(leader):
        if _decision(rows, fits, shelf, own, known, other, leader) < 0.0:
            return -1
    return leader


@inlined
def _count_votes(rows: Rows, fits: PairFits, shelf: int, own: int, known: Doubles, keep: int, kept: Doubles) -> int:
    n_classes, votes, pair, winner = rows.n_classes, fits.votes, 0, 0
    for label in range(n_classes):
        votes[label] = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            decision = _decision(rows, fits, shelf, own, known, first, second)
            votes[first] += decision < 0.0
            votes[second] += not decision < 0.0
            if keep:
                kept[pair] = decision
            pair += 1
        if votes[first] > votes[winner]:
            winner = first
    return winner


@compiled
def _decision(rows: Rows, fits: PairFits, shelf: int, own: int, known: Doubles, first: int, second: int) -> float:
    if first == own or second == own:
        return known[first + second - own]
    pulls = _pull(rows, fits, shelf, first, second) + _pull(rows, fits, shelf, second, first)
    return total(pulls) + fits.bias[(shelf * rows.n_classes + first) * rows.n_classes + second]


@inlined
def _pull(rows: Rows, fits: PairFits, shelf: int, label: int, other: int) -> Doubles:
    """A class's part of the decision value of its pair with `other`, still spread over the lanes."""
    beta = offset(fits.beta, (shelf * rows.n_classes + other) * rows.n_places)
    sums, start = filled(beta, 0.0), rows.class_start[label]
    for t in range(start, start + rows.class_size[label], DOUBLES):
        sums = sums + load(beta, t) * load_widened(fits.kernel_row, t)
    return sums
