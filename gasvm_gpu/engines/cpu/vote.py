"""From the class pairs' fits to each held-out row's class, by LIBSVM's vote; or from a regression's to its errors.

A decision value is a float64 sum over beta, the same for equal rows. A fit's gradient gives the values of its pair's
held-out rows at no cost, but their labels have had a part in its rounding. So it stands in for that sum only in a
regression's errors, and for a sign that is beyond doubt.
"""

from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, inlined, is_set, offset
from gasvm_gpu.engines.cpu.kernel_rows import compute_entries, diagonal_entry, fill_pair, kernel_row
from gasvm_gpu.engines.cpu.simd import filled, if_greater, lane_numbers, load, load_widened, store, total
from gasvm_gpu.engines.cpu.state import BIG, DOUBLES, Doubles, Floats, Work, Workspace
from gasvm_gpu.engines.fast_solver import CLOSE_CALL, CLOSE_CALL_SHARE


@compiled
def _dot(beta: Doubles, entries: Floats, start: int, end: int) -> float:
    sums = filled(beta, 0.0)
    for t in range(start, end, DOUBLES):
        sums = sums + load(beta, t) * load_widened(entries, t)
    return total(sums)


@compiled
def _summed(space: Workspace, position: int, row: int) -> float:
    """The fit's decision value for its row at this position, or for an outsider."""
    kernel, fit, entries = space.kernel, space.fit, space.kernel.cache
    if is_set(fit.stop):
        return 0.0
    if position < kernel.first_outsider:
        entries = kernel_row(kernel, row)
    else:
        fill_pair(kernel, position, ZERO)
    return _dot(fit.beta, entries, ZERO, fit.n_rows) + fit.bias


@compiled
def record_errors(work: Work, space: Workspace, candidate: int, split: int) -> None:
    splits, fit, squared, absolute = work.splits, space.fit, 0.0, 0.0
    for held in range(splits.first_held[split], splits.first_held[split + 1]):
        row = space.selection.position[splits.held_row[held]]
        if row >= space.kernel.first_outsider or work.least_known > BIG:
            predicted = _summed(space, row, row)
        else:
            predicted = fit.bias - fit.linear[row] - fit.gradient[row]
        if work.keep_decisions:
            work.decisions[candidate * splits.n_slots + splits.held_slot[held]] = predicted
        size, weight = abs(predicted + space.selection.linear[row]), splits.held_weight[held]
        squared, absolute = squared + weight * size * size, absolute + weight * size
    errors = offset(work.errors, 2 * (candidate * splits.n_splits + split))
    errors[0], errors[1] = squared, absolute


@compiled
def record_coefficients(work: Work, space: Workspace, candidate: int, split: int, first: int, second: int) -> None:
    """As `Scores` has them: by the table's rows, which share their position's by weight, and for the kernel itself."""
    table, selection, bias = work.table, space.selection, space.fit.bias
    n_classes, fitted = table.n_classes, candidate * work.splits.n_splits + split
    weights = offset(work.splits.weights, split * table.n_rows)
    for side in range(1 + (first != second)):
        label, opponent = (second, first) if side else (first, max(0, second - 1))
        beta = offset(space.fit.beta, side * selection.class_size[first] - selection.class_start[label])
        kept = offset(work.coefficients, (fitted * max(1, n_classes - 1) + opponent) * table.n_rows)
        for index in range(table.first_of_class[label], table.first_of_class[label + 1]):
            row = table.by_class[index]
            if weights[row] > 0.0:
                at = selection.position[row]
                kept[row] = beta[at] * (weights[row] / selection.weights[split * selection.n_positions + at])
                bias -= 0.5 * kept[row] * diagonal_entry(space.kernel, at)
    pair = max(0, first * (2 * n_classes - first - 3) // 2 + second - 1)
    work.biases[fitted * table.n_pairs + pair] = bias


@compiled
def record_pair(work: Work, space: Workspace, split: int, saved: int, first: int, second: int) -> bool:
    """Save what the vote needs of a pair's fit. Returns whether many of its held-out rows are close calls."""
    splits, fit, fits, selection = work.splits, space.fit, space.fits, space.selection
    n_classes, n_held, n_close = selection.n_classes, 0, 0
    known, first_held = _known_values(work, space, split, saved), offset(splits.first_held, split * n_classes)
    fits.bias[(saved * n_classes + first) * n_classes + second] = fit.bias
    for side in range(2):
        own, other = (second, first) if side else (first, second)
        start, size = selection.class_start[own], selection.class_size[own]
        first_row = side * selection.class_size[first]
        for held in range(first_held[own], first_held[own + 1]):
            position, value = selection.position[splits.held_row[held]], 0.0  # which is too small to be trusted
            row = first_row + position - start
            if position < space.kernel.first_outsider:
                value = fit.bias - fit.linear[row] - fit.gradient[row]
                n_held, n_close = n_held + 1, n_close + (abs(value) < CLOSE_CALL * work.seeded_tol)
            if n_classes == 2 and abs(value) < work.least_known:
                value = _summed(space, position, row)
            known[held * n_classes + other] = value
        beta = offset(fits.beta, (saved * n_classes + other) * selection.n_positions + start)
        for t in range(0, size if n_classes > 2 else 0, DOUBLES):  # with zeros for the padding
            store(beta, t, if_greater(float(size - t), lane_numbers(), load(fit.beta, first_row + t), 0.0))
    return n_close > CLOSE_CALL_SHARE * n_held


@inlined
def _known_values(work: Work, space: Workspace, split: int, saved: int) -> Doubles:
    """(held-out rows, opposing class): the values of the pairs that the row's own class is in."""
    splits, n_classes = work.splits, space.selection.n_classes
    return offset(space.fits.known, (saved * splits.most_held - splits.first_held[split * n_classes]) * n_classes)


@compiled
def vote(work: Work, space: Workspace, candidate: int, split: int, saved: int) -> None:
    """Fill in a split's scores. A class that wins all its own pairs has won, and most rows need no more than that."""
    splits, selection, n_classes = work.splits, space.selection, space.selection.n_classes
    first_held, known_values = offset(splits.first_held, split * n_classes), _known_values(work, space, split, saved)
    confusion = offset(work.confusion, (candidate * splits.n_splits + split) * n_classes * n_classes)
    for own in range(n_classes):
        for held in range(first_held[own], first_held[own + 1]):
            known, slot = offset(known_values, held * n_classes), candidate * splits.n_slots + splits.held_slot[held]
            winner, n_wins = own, 0
            for other in range(n_classes):
                n_wins += (other != own) & ((-known[other] if own < other else known[other]) >= work.least_known)
            if n_wins < n_classes - 1:
                if n_classes > 2 and not is_set(space.fit.stop):
                    position = selection.position[splits.held_row[held]]
                    compute_entries(space.kernel, position, ZERO, space.kernel.first_outsider, space.fits.kernel_row)
                winner = _elect(work, space, saved, own, known, offset(work.decisions, slot * work.table.n_pairs))
            confusion[own * n_classes + winner] += 1
            if work.keep_predictions:
                work.predictions[slot] = winner


@inlined
def _elect(work: Work, space: Workspace, saved: int, own: int, known: Doubles, decisions: Doubles) -> int:
    """A knockout finds a class that wins all its pairs in two decisions a class. Failing that, every pair votes."""
    n_classes, votes, pair, winner = space.selection.n_classes, space.fits.votes, ZERO, ZERO
    if not work.keep_decisions:
        for other in range(1, n_classes):
            if not _decision(work, space, saved, own, known, winner, other) < 0.0:
                winner = other
        while pair < winner and not _decision(work, space, saved, own, known, pair, winner) < 0.0:
            pair += 1
        if pair == winner:
            return winner
    pair = winner = ZERO
    for label in range(n_classes):
        votes[label] = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            decision = _decision(work, space, saved, own, known, first, second)
            votes[first if decision < 0.0 else second] += 1
            if work.keep_decisions:
                decisions[pair] = decision
            pair += 1
        if votes[first] > votes[winner]:
            winner = first
    return winner


@compiled
def _decision(work: Work, space: Workspace, saved: int, own: int, known: Doubles, first: int, second: int) -> float:
    selection, fits, n_classes = space.selection, space.fits, space.selection.n_classes
    if (first == own or second == own) and (n_classes == 2 or abs(known[first + second - own]) >= work.least_known):
        return known[first + second - own]
    value = fits.bias[(saved * n_classes + first) * n_classes + second]
    for side in range(2):
        label, other = (second, first) if side else (first, second)
        beta = offset(fits.beta, (saved * n_classes + other) * selection.n_positions)
        start = selection.class_start[label]
        value += _dot(beta, fits.kernel_row, start, start + selection.class_size[label])
    return value
