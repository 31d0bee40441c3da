"""A search from start to end, as steps for the driver."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gasvm_gpu.core.problem import Floats, Folds
from gasvm_gpu.core.progress import announce
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.driver.steps import KEY, ChooseEngine, Compute, Deadline, Recall, State, Steps, Stop, Stopped, resumed
from gasvm_gpu.errors import Notices, Setting, counted
from gasvm_gpu.features.rows import Rows, Training
from gasvm_gpu.model.final_fit import fit_model, search_share
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.search.curves import Curve, Order, Ranks, Rule, extended, validate
from gasvm_gpu.search.exploring import coverage, shared
from gasvm_gpu.search.filters import alone, together
from gasvm_gpu.search.front import Front
from gasvm_gpu.search.own_strategy import OwnPopulations
from gasvm_gpu.search.panel import panel_search
from gasvm_gpu.search.populations import Evolution, Populations, for_islands
from gasvm_gpu.search.preparation import Prepared, prepare
from gasvm_gpu.search.rivals import choose_scaling, other_kernels, reweighted
from gasvm_gpu.search.stage import N_ISLANDS, Islands, Stage
from gasvm_gpu.search.tuning import Tuner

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
    settings = yield from resumed(settings, KEY)
    if settings.max_fdr:
        return (yield from panel_search(search, training, settings, notices))
    prepared = prepare(training, settings, notices, scoring_rows)
    own = yield from _begin(prepared, notices)
    front = yield from own.choose_subset()
    return own.findings((yield from own.tune(front, with_front)))


def chosen_score(training: Training, settings: Settings, encoded: Floats) -> Steps[float]:
    """What a permutation test compares: the validated score, or without islands the winner's own."""
    prepared = prepare(training, (yield from resumed(settings, KEY)), Notices.silent(), encoded=encoded)
    front = yield from (yield from _begin(prepared, Notices.silent())).choose_subset()
    scores = front.scores if front.validated is None else front.validated[:, 0]
    return float(scores[front.winner] * prepared.scoring.unit)


def _begin(prepared: Prepared, notices: Notices) -> Steps["_Search"]:
    kind = _PlainSearch if prepared.settings.strategy == "genetic" else _Search
    return kind(prepared, notices, (yield Recall(KEY, lambda: prepared.identity)))


class _Search:
    """Islands order the genes, and the folds that they have not seen choose among the orders.

    Time or Ctrl-C may stop any step, so the attributes always hold the best answer so far.
    """

    generations_share = _GENERATIONS_SHARE
    checks = True  # the islands vote now and then, and the votes are validated

    def __init__(self, prepared: Prepared, notices: Notices, saved: State | None) -> None:
        self.prepared, self.settings, self.notices = prepared, prepared.settings, notices
        self.stage, self.evolution = prepared.stage(), Evolution(prepared, saved)
        self.islands = Islands.of(self.stage)
        self.rule = Rule.of(self.settings, self.stage, self.islands)
        self.curves: list[Curve] = []  # of the two filters, of each vote, and of the rivals
        self.populations: Populations | None = None
        self.n_votes, self.engine, self.stop = 0, "", Stop.GENERATIONS

    def choose_subset(self) -> Steps[Front]:
        share = search_share(len(self.prepared.training)) * (_SHARE_BEFORE_FINALS if self.prepared.samples else 1.0)
        self.engine = yield ChooseEngine(self.stage.problem, int(self.settings.population_size) * len(self.islands))
        with suppress(Stopped):
            yield Deadline(share * _SCALING_SHARE)
            self.stage = yield from choose_scaling(self.prepared, self.stage, self.islands)
        with self.until_stopped():
            yield Deadline(share, _LEAST_SECONDS)
            self.populations = yield from self.start()
            yield Deadline(share * self.generations_share)
            self.stop = yield from self.evolution.run(self.populations, self.gains_no_more if self.checks else None)
        with self.until_stopped():
            yield Deadline(share)
            yield from self.conclude()
        return self.front()

    def tune(self, front: Front, with_front: bool) -> Steps[Front]:
        tuner = Tuner(front.lines[[front.winner]], front.scores[front.winner], front.fitness[front.winner])
        with self.until_stopped():
            folds = yield from self.settle(tuner, front.stage)
            front = (yield from front.scored(folds)) if with_front else front
        with self.until_stopped():
            yield Deadline(search_share(len(self.prepared.training)))
            if self.prepared.samples and self.stop != Stop.INTERRUPT:
                announce(self.settings, "scoring the finalists on more rows")
                yield from tuner.hold_finals(self.prepared.finals(front.stage), front.finalists)
        yield Deadline(None)
        return front.with_winner(tuner.best, tuner.score, tuner.fitness)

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
        guided = self.settings.initial_density == "auto"
        stage = replace(self.stage, plan=for_islands(self.stage.plan, guided))
        return Populations(stage, folds, filters, guided)

    def validate_filters(self) -> Steps[Ranks]:
        filters = yield from self.prepared.ranks(self.stage, (alone, together), self.islands.rows)
        orders = Order.of(self.stage, filters[0], up_to_all=True), Order.of(self.stage, filters[1])
        self.curves = yield from validate(self.islands, orders)
        return filters

    def gains_no_more(self) -> Steps[bool]:
        yield from self.validate_votes(self.evolution.votes)
        return self.settings.max_generations == "auto" and self.rule.has_stalled(self.curves)

    def validate_votes(self, votes: list[Ranks]) -> Steps[None]:
        for ranks in votes[self.n_votes :]:
            (curve,) = yield from validate(self.islands, [Order.of(self.stage, ranks)])
            if order := shared(self.islands, curve, self.curves[:2]):
                (curve,) = yield from validate(self.islands, [order])
            self.curves, self.n_votes = [*self.curves, curve], self.n_votes + 1

    def validate_rivals(self, with_weights: bool) -> Steps[None]:
        choice = self.rule.choose(self.curves)
        kernels = [kernel_of(self.settings, name) for name in self.settings.kernel_names]
        if self.engine == "cuml" and self.settings.kernel == "auto":  # it has only LIBSVM's
            kernels = [kernel for kernel in kernels if kernel.in_libsvm]
        chosen = self.curves[choice.curve]
        orders = other_kernels(chosen, size := int(chosen.sizes[choice.size]), kernels)
        if with_weights and len(self.stage.genes) > 1:
            orders += yield from reweighted(self.islands, chosen, size, kernels)
        self.curves += yield from validate(self.islands, [replace(order, finders=chosen.finders) for order in orders])

    def conclude(self) -> Steps[None]:
        """The last generation votes too, the chosen curve meets its rivals, and the best is measured at every size."""
        if self.populations and self.evolution.history:
            yield from self.validate_votes((yield from self.evolution.votes_now(self.populations)))
        if self.curves:
            yield from self.validate_rivals(self.settings.column_weights == "auto")
            chosen = self.curves[number := self.rule.choose(self.curves).curve]
            useful = self.rule.merits(chosen, self.rule.error(self.curves)).argmax(axis=1)
            self.curves[number] = yield from extended(self.islands, chosen, np.union1d(0, useful).tolist())

    def front(self) -> Front:
        if not self.evolution.history:
            outcome = "chosen by the filters alone" if self.curves else "not tuned at all, and has no score"
            ending = f" ran out within the first generation, so the model is {outcome}; allow more time"
            self.notices.add(Setting("max_time"), ending)
        return Front.of_curves(self.rule, self.curves) if self.curves else Front.of_one(self.stage)

    def settle(self, tuner: Tuner, stage: Stage) -> Steps[Folds]:
        """Give the winner its hyperparameters and score. The result is the folds of that score."""
        yield from tuner.tune(stage, self.islands)
        return self.islands.folds

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stopped:
            self.stop = stopped.reason

    def findings(self, front: Front) -> Findings:
        found = front.findings(self.prepared, self.islands)
        history, populations = self.evolution.table(), self.populations
        if n_unconverged := history["n_unconverged"].sum():
            cause = f"{n_unconverged} chromosomes had a fit that reached the step limit; a lower "
            self.notices.add(cause, Setting("C_range"), " avoids that")
        guessing = self.stage.target.score_of_guessing(self.settings) * self.prepared.scoring.unit
        if populations and len(history) and found.validated[0] < guessing + found.validated[1]:
            self.notices.extend(coverage(self.stage.plan.layout, populations.snapshot()))
        n_scored = sum(curve.scores.size for curve in self.curves) + (populations.n_scored if populations else 0)
        return replace(found, history=history, engine=self.engine, stop=str(self.stop), evaluations=n_scored)


class _PlainSearch(_Search):
    """The paper's algorithm: one population on all the rows, whose fittest chromosome wins."""

    generations_share = 1.0
    checks = False
    votes: Ranks | None = None

    def start(self) -> Steps[Populations]:
        if self.settings.max_time or len(self.settings.kernel_names) > 1:  # for an answer in any case, or for a kernel
            yield from self.validate_filters()
            yield from self.validate_rivals(with_weights=False)
            self.stage = self.curves[self.rule.choose(self.curves).curve].stage
        schedule, guided = self.stage.schedule, self.settings.initial_density == "auto"
        rows = schedule.first.weights.max(axis=0, keepdims=True) > 0
        filters = yield from self.prepared.ranks(self.stage, (alone, together)[: 1 + guided], rows)
        return Populations(self.stage, lambda generation: [schedule.folds(generation)], filters, guided)

    def conclude(self) -> Steps[None]:
        if self.populations and self.evolution.history:
            self.votes = (yield from self.populations.vote())[0]

    def front(self) -> Front:
        if not (champion := self.evolution.champion):
            return super().front()
        winner, row = self.stage.plan.layout.decode(champion[0]), self.evolution.history[champion[1] - 1]
        ranks = np.arange(len(self.stage.genes)) if self.votes is None else self.votes
        return Front.around(self.stage, winner, ranks).with_winner(winner, row.best_score, row.best_fitness)

    def settle(self, tuner: Tuner, stage: Stage) -> Steps[Folds]:
        """The generations only ranked, so the winner is scored again at the full tolerance."""
        folds = stage.schedule.folds(max(len(self.evolution.history) - 1, 0))
        scored = yield from Front.of_one(stage, tuner.best).scored(folds)
        tuner.score, tuner.fitness = scored.scores[0], scored.fitness[0]
        return folds
