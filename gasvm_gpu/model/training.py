"""Which method fits a winner, and how the fit keeps to the time that is left."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import numpy as np

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.progress import status
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import Notices, Setting
from gasvm_gpu.model.exact import LIBSVM_MOST_ROWS, fit_by_libsvm, fit_by_our_solver
from gasvm_gpu.model.examples import Examples, Parameters, Rows
from gasvm_gpu.model.low_rank import Stage, drawn, low_rank_stages, shuffled_members
from gasvm_gpu.model.machine import SupportVectorMachine

EXACT_MOST_PAIR_ROWS, EXACT_MOST_ROWS = 50_000, 200_000  # past either, "auto" is "low_rank"
_EXACT_SHARE = 0.7  # of the time; if it is not done by then, the rest goes to a low-rank fit
_SECONDS_PER_LINE = 5
_CHECKED_ROWS, _CHECKED_SHARE = 10_000, 0.08
_SHORT_OF_VECTORS = 0.01  # what the landmarks gain over the first stage's few, in accuracy or R²
_WORTH_THE_VECTORS = 0.0005  # what the exact fit must gain, since it makes the model far larger
_EXACT_WEIGHTS = (0.0, 1 / 3, 2 / 3, 1.0)


def is_low_rank(settings: Settings, labels: np.ndarray) -> bool:
    if settings.final_fit != "auto":
        return settings.final_fit == "low_rank"
    return _exact_share(labels) < 1


def _exact_share(labels: np.ndarray) -> float:
    """Of these rows, that "auto" would fit exactly."""
    return float(min(EXACT_MOST_ROWS / len(labels), EXACT_MOST_PAIR_ROWS / np.sort(np.bincount(labels))[-2:].sum()))


def fit_winner(
    examples: Examples, parameters: Parameters, settings: Settings, clock: Clock, notices: Notices, title: str
) -> SupportVectorMachine:
    """There is a machine however little time `clock` has left. `title` heads the lines of progress."""
    if not examples.matrix.shape[1]:  # an empty panel: every row gets the same answer
        alike = replace(examples, matrix=np.zeros((len(examples), 1)))
        flat = fit_winner(alike, parameters, settings, clock, notices, title)
        return replace(flat, vectors=flat.vectors[:, :0])
    n_threads, low_rank = thread_count(settings.n_jobs), is_low_rank(settings, examples.labels)
    if not low_rank and (machine := fit_by_libsvm(examples, parameters)):
        return machine
    started, title = time.monotonic(), f"{title} on {len(examples):,} rows"
    with status(settings, None) as show:

        def poll(limit: Clock | None, doing: str) -> None:
            if (seconds := round(time.monotonic() - started)) >= _SECONDS_PER_LINE:
                show(f"{title}  {doing}  {timedelta(seconds=seconds)}", seconds // _SECONDS_PER_LINE)
            if limit:
                limit.poll()

        def fit_exactly(rows: Examples, doing: str) -> SupportVectorMachine:
            limit = clock.part(_EXACT_SHARE, least=1.0 if len(examples) <= LIBSVM_MOST_ROWS else 0.0)
            return fit_by_our_solver(rows, parameters, n_threads, lambda n_ended: poll(limit, doing))

        if not low_rank:
            with suppress(OutOfTime):
                return fit_exactly(examples, "exact")
        stages = list[Stage]()

        def between_blocks(n_rows: int) -> None:
            poll(clock if stages else None, f"low rank, at {n_rows:,} rows")

        with suppress(OutOfTime):
            for stage in low_rank_stages(examples, parameters, n_threads, between_blocks):
                stages.append(stage)
        last = stages[-1]
        if last.is_final and settings.final_fit == "low_rank":
            return last.machine
        if last.is_final and low_rank:
            machines, share = [stage.machine for stage in stages], _exact_share(examples.labels)
            blend = Blend(examples, machines, share, lambda: poll(clock, "checking"))
            with suppress(OutOfTime):
                return _with_enough_vectors(last.machine, blend, fit_exactly, notices)
    notices.add(
        Setting("max_time"),
        f" cut the final fit short, so it is of low rank, with {len(last.machine.vectors):,} vectors from "
        f"{last.n_rows:,} of the {len(examples):,} rows; a refit has no time limit",
    )
    return last.machine


class Blend:
    """Where a boundary needs more vectors than a low-rank fit has, an exact fit of a sample is mixed into it.

    The one has seen every row and the other has the detail, so a mean of their decision values often beats both.
    `stages` are the machines of a whole low-rank fit. `share` of the rows may be fitted exactly.
    """

    def __init__(
        self, examples: Examples, stages: Sequence[SupportVectorMachine], share: float, poll: Callable[[], None]
    ) -> None:
        self._examples, self._stages, self._poll = examples, stages, poll
        self._members, self._share = shuffled_members(examples), min(share, 1 - _CHECKED_SHARE)
        checked = min(_CHECKED_SHARE, _CHECKED_ROWS / len(examples))
        # Samples take each class's first rows, so the last ones are new to them.
        self._checked: Rows = np.concatenate([rows[len(rows) - int(checked * len(rows)) :] for rows in self._members])

    def is_needed(self) -> bool:
        few, many = (self._loss(self._decisions(machine)) for machine in self._stages[:2])
        return few - many > _SHORT_OF_VECTORS

    def sample(self) -> Examples:
        members, factors = drawn(self._members, self._share)
        sample = self._examples[np.concatenate(members)]
        return replace(sample, weights=sample.weights * factors[sample.labels])

    def exact_weight(self, exact: SupportVectorMachine) -> float:
        """The last stage was trained on the checked rows, and the one before on too few. The truth lies between."""
        own, others = self._decisions(exact), [self._decisions(machine) for machine in self._stages[1:][-2:]]

        def cost(weight: float) -> float:
            losses = [self._loss(weight * own + (1 - weight) * other) for other in others]
            return float(np.mean(losses)) + _WORTH_THE_VECTORS * (weight > 0)

        return min(_EXACT_WEIGHTS, key=cost)

    def _decisions(self, machine: SupportVectorMachine) -> Floats:
        parts = []
        for part in machine.pair_decisions(self._examples.matrix[self._checked]):
            self._poll()
            parts.append(part)
        return np.concatenate(parts)

    def _loss(self, decisions: Floats) -> float:
        examples, rows = self._examples, self._checked
        misses = examples.target.losses(examples.scale.restored(decisions), rows)
        return float(np.average(misses, weights=examples.weights[rows]))


def _with_enough_vectors(
    machine: SupportVectorMachine,
    blend: Blend,
    fit_exactly: Callable[[Examples, str], SupportVectorMachine],
    notices: Notices,
) -> SupportVectorMachine:
    method = "of low rank"
    if blend.is_needed():
        sample = blend.sample()
        exact = fit_exactly(sample, f"exact, on {len(sample):,} of them")
        weight, of_sample = blend.exact_weight(exact), f"an exact one of {len(sample):,} rows"
        if weight == 1:
            machine, method = exact, of_sample
        elif weight > 0:
            machine, method = machine.mixed(exact, weight), f"a mean of a low-rank one and {of_sample}"
    notices.add(
        f"the table is large, so the final fit is {method}, with {len(machine.vectors):,} vectors; ",
        *(Setting("final_fit", '"exact"'), " takes a time that grows with the square of the rows"),
    )
    return machine
