"""A search from start to end, as steps for the driver."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gasvm_gpu.core.progress import announce
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import ChooseEngine, Compute, Deadline, Recall, State, Steps, Stop, Stopped, resumed
from gasvm_gpu.errors import Notices, Setting
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.training import Training
from gasvm_gpu.model.final_fit import fit_model, search_share
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.search.choice import Rule
from gasvm_gpu.search.curves import Curve, Order, Ranks, extended, validate
from gasvm_gpu.search.evolution import KEY, Evolution
from gasvm_gpu.search.filters import alone, rank_genes, together
from gasvm_gpu.search.front import Front
from gasvm_gpu.search.islands import N_ISLANDS, Islands
from gasvm_gpu.search.own_strategy import OwnPopulations
from gasvm_gpu.search.populations import Populations, near_usual
from gasvm_gpu.search.preparation import Prepared, prepare
from gasvm_gpu.search.scaling_choice import choose_scaling
from gasvm_gpu.search.tuning import Tuner
from gasvm_gpu.wording import counted

_RANKING_TOL = 0.1  # of the solver, for fits that only rank an island's chromosomes
# The shares of a search's time by which the scaling is chosen, and the generations end. Where finals on more rows
# follow, all that comes before them has the last.
_SCALING_SHARE, _GENERATIONS_SHARE, _SHARE_BEFORE_FINALS = 0.25, 0.7, 0.65
_LEAST_SECONDS = 2.0  # for the filters, without which there is no answer at all


def fit(training: Training, settings: Settings, notices: Notices) -> Steps[FittedModel]:
    settings = yield from resumed(settings, KEY)
    found = yield from search(training, settings, notices)
    return (yield Compute(partial(fit_model, settings, found, training, notices)))


def search(
    training: Training, settings: Settings, notices: Notices, scoring_rows: Rows | None = None, with_front: bool = True
) -> Steps[Findings]:
    """`scoring_rows` supply the fitness in place of cross-validation, and nothing else."""
    prepared = prepare(training, (yield from resumed(settings, KEY)), notices, scoring_rows)
    saved = yield Recall(KEY, lambda: prepared.identity)
    kind = _PlainSearch if prepared.settings.strategy == "genetic" else _Search
    return (yield from kind(prepared, notices, saved).run(with_front))


class _Search:
    """Islands order the genes, and the folds that they have not seen choose among the orders.

    Time or Ctrl-C may stop any step, so the attributes always hold the best answer so far.
    """

    generations_share = _GENERATIONS_SHARE

    def __init__(self, prepared: Prepared, notices: Notices, saved: State | None) -> None:
        self.prepared, self.settings, self.notices = prepared, prepared.settings, notices
        self.stage, self.evolution = prepared.stage(), Evolution(prepared, saved)
        self.islands = Islands.of(self.stage)
        self.rule = Rule.of(self.settings, self.stage, self.islands)
        self.filter_curves, self.vote_curves = list[Curve](), list[Curve]()
        self.populations: Populations | None = None
        self.stop = Stop.GENERATIONS

    def run(self, with_front: bool) -> Steps[Findings]:
        prepared, end = self.prepared, search_share(len(self.prepared.training))
        before_finals = end * (_SHARE_BEFORE_FINALS if prepared.samples else 1.0)
        engine = yield ChooseEngine(self.stage.problem, self.stage.plan.breeding.population_size * len(self.islands))
        with suppress(Stopped):
            yield Deadline(before_finals * _SCALING_SHARE)
            self.stage = yield from choose_scaling(prepared, self.stage, self.islands)
        with self.until_stopped():
            yield Deadline(before_finals, _LEAST_SECONDS)
            self.populations = yield from self.start()
            yield Deadline(before_finals * self.generations_share)
            self.stop = yield from self.evolve(self.populations)
        with self.until_stopped():
            yield Deadline(before_finals)
            yield from self.conclude()
        front = self.front()
        tuner = Tuner(front.lines[[front.winner]], front.scores[front.winner], front.fitness[front.winner])
        with self.until_stopped():
            front = yield from self.finish(front, tuner, with_front)
        with self.until_stopped():
            yield Deadline(end)
            if prepared.samples and self.stop != Stop.INTERRUPT:
                announce(self.settings, "scoring the finalists on more rows")
                yield from tuner.hold_finals(prepared.finals(front.stage), front.finalists)
        yield Deadline(None)
        return self.findings(front.with_winner(tuner.best, tuner.score, tuner.fitness), engine)

    def start(self) -> Steps[Populations]:
        if len(self.islands) < N_ISLANDS and not self.stage.schedule.given:
            self.notices.add(
                f"there are too few rows or groups for {N_ISLANDS} islands, so the search has "
                f"{counted(len(self.islands), 'island')}, and its validated scores are rough"
            )
        filters = yield from self.validate_filters()
        folds = partial(self.islands.inner_folds, self.stage)
        if not isinstance(self.settings.strategy, str):
            return OwnPopulations(self.stage, folds, filters, self.settings.strategy)
        stage = replace(self.stage, plan=near_usual(self.stage.plan))
        return Populations(stage, folds, filters, self.settings.initial_density == "auto", _RANKING_TOL)

    def validate_filters(self) -> Steps[Ranks]:
        """With each kernel. The search goes on with the one whose curve is chosen."""
        filters = yield Compute(partial(rank_genes, self.stage, (alone, together), self.islands.rows))
        orders = []
        for stage in self.prepared.with_each_kernel(self.stage):
            orders += [Order.of(stage, filters[0], up_to_all=True), Order.of(stage, filters[1])]
        self.filter_curves = yield from validate(self.islands, orders)
        self.stage = self.filter_curves[self.rule.choose(self.filter_curves).curve].stage
        return filters

    def evolve(self, populations: Populations) -> Steps[Stop]:
        def gains_no_more() -> Steps[bool]:
            yield from self.validate_votes(self.evolution.votes)
            return self.settings.max_generations == "auto" and self.rule.has_stalled(self.curves, len(self.vote_curves))

        return (yield from self.evolution.run(populations, gains_no_more))

    def validate_votes(self, votes: list[Ranks]) -> Steps[None]:
        if orders := [Order.of(self.stage, ranks) for ranks in votes[len(self.vote_curves) :]]:
            self.vote_curves += yield from validate(self.islands, orders)

    def conclude(self) -> Steps[None]:
        """The last generation votes too, and the chosen curve is measured at every size."""
        if self.populations and self.evolution.history:
            yield from self.validate_votes(self.evolution.votes_now(self.populations))
        if self.curves:
            chosen = self.curves[self.rule.choose(self.curves).curve]
            curves = self.filter_curves if chosen in self.filter_curves else self.vote_curves
            curves[curves.index(chosen)] = yield from extended(self.islands, chosen)

    def front(self) -> Front:
        if not self.evolution.history:
            outcome = "chosen by the filters alone" if self.curves else "not tuned at all, and has no score"
            ending = f" ran out within the first generation, so the model is {outcome}; allow more time"
            self.notices.add(Setting("max_time"), ending)
        return Front.of_curves(self.rule, self.curves) if self.curves else Front.untuned(self.stage)

    def finish(self, front: Front, tuner: Tuner, with_front: bool) -> Steps[Front]:
        yield from tuner.tune(front.stage, self.islands)
        return (yield from front.scored(self.islands.folds)) if with_front else front

    @property
    def curves(self) -> list[Curve]:
        return self.filter_curves + self.vote_curves

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stopped:
            self.stop = stopped.reason

    def findings(self, front: Front, engine: str) -> Findings:
        if n_unconverged := sum(row.n_unconverged for row in self.evolution.history):
            cause = f"{n_unconverged} chromosomes had a fit that reached the step limit; a lower "
            self.notices.add(cause, Setting("C_range"), " avoids that")
        n_scored = sum(curve.scores.size for curve in self.curves) + (
            self.populations.n_scored if self.populations else 0
        )
        found = front.findings(self.prepared, self.islands)
        return replace(found, history=self.evolution.table(), engine=engine, stop=str(self.stop), evaluations=n_scored)


class _PlainSearch(_Search):
    """The paper's algorithm: one population on all the rows, whose fittest chromosome wins."""

    generations_share = 1.0

    def start(self) -> Steps[Populations]:
        if self.settings.max_time or len(self.settings.kernel_names) > 1:  # for an answer in any case, or for a kernel
            yield from self.validate_filters()
        schedule, guided = self.stage.schedule, self.settings.initial_density == "auto"
        rows = schedule.first.weights.max(axis=0, keepdims=True) > 0
        filters = yield Compute(partial(rank_genes, self.stage, (alone, together)[: 1 + guided], rows))
        return Populations(self.stage, lambda generation: [schedule.folds(generation)], filters, guided)

    def evolve(self, populations: Populations) -> Steps[Stop]:
        return (yield from self.evolution.run(populations))

    def conclude(self) -> Steps[None]:
        yield from ()

    def front(self) -> Front:
        if not (champion := self.evolution.champion):
            return super().front()
        winner, row = self.stage.plan.layout.decode(champion[0]), self.evolution.history[champion[1] - 1]
        ranks = self.populations.vote()[0] if self.populations else np.arange(len(self.stage.genes))
        return Front.around(self.stage, winner, ranks).with_winner(winner, row.best_score, row.best_fitness)

    def finish(self, front: Front, tuner: Tuner, with_front: bool) -> Steps[Front]:
        folds = self.stage.schedule.folds(max(len(self.evolution.history) - 1, 0))
        return (yield from front.scored(folds)) if with_front else front
