"""A population on each island: its generations, the order of the genes that it votes for, and its checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace

import numpy as np
import pandas as pd

from gasvm_gpu.core.chromosome import Field, Population
from gasvm_gpu.core.operators import ranking
from gasvm_gpu.core.problem import Floats, Folds
from gasvm_gpu.driver.steps import KEY, Batch, Generation, Keep, State, Steps, Stop
from gasvm_gpu.engines.protocols import Evolve, Evolved, Plan, Snapshot, Summary, Task
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.exploring import trimmed_leads
from gasvm_gpu.search.filters import inverse
from gasvm_gpu.search.planning import WIDE_ISLAND_POPULATION
from gasvm_gpu.search.preparation import Prepared
from gasvm_gpu.search.stage import RANKING_TOL, Stage

_USUAL_C, _USUAL_RELATIVE_GAMMA = (1, 32), (0.18, 2.8)
# How many columns matter is unknown, so the first masks take turns at favouring this many.
_FAVOURED = (2, 4, 8, 16, 32)
_FAVOURED_CHANCE = 0.75  # past the favoured genes it falls with the square of the rank
_LEAST_CHANCE = 1e-3  # the genes beyond would make a fiftieth of a mask, and take most of the draws
_GUIDED_ONE_IN = 20
_TRIMMING_DEAL = 1 << 30  # past any generation's
_QUORUM = 0.15  # fewer votes are mutation's, and say less than the filters do

InnerFolds = Callable[[int], Sequence[Folds]]  # for each island, from the generation


class Populations:
    """`filters` are the orders to start from, (filters, islands, genes)."""

    def __init__(self, stage: Stage, folds: InnerFolds, filters: Ranks, guided: bool) -> None:
        self.stage, self._folds, self.n_scored = stage, folds, 0
        self._density = _first_density(stage, filters) if guided else None
        in_turn = (filters * len(filters) + np.arange(len(filters))[:, None, None]).min(axis=0)
        self._order = in_turn.argsort(axis=1)  # each island's genes, as the filters take turns to name them
        breeding = stage.plan.breeding
        self.explores = guided and breeding.population_size > 3 * breeding.n_guided
        self._latest: Evolved | Snapshot | None = None
        self._tasks: Sequence[Task] = ()

    def advance(self, number: int) -> Steps[Summary]:
        """Breed generation `number` from 0, and score it on each island's folds."""
        stage, size = self.stage, self.stage.plan.breeding.population_size
        if stage.schedule.resampled or not self._tasks:  # on the same tasks, a copy of a parent needs no fit
            self._tasks = stage.tasks(size, self._folds(number), RANKING_TOL)
        (evolved,) = yield Batch([Evolve(stage.problem, stage.plan, self._tasks, number, self._latest, self._density)])
        self._latest, self.n_scored = evolved, self.n_scored + size * len(self._tasks)
        return evolved.summary

    def snapshot(self) -> Snapshot:
        assert self._latest
        return self._latest if isinstance(self._latest, Snapshot) else self._latest.snapshot()

    def state(self) -> State:
        return vars(self.snapshot()) | {"n_scored": self.n_scored}

    def restore(self, state: State) -> None:
        self._latest, self.n_scored = Snapshot(state["population"], state["fitness"]), state["n_scored"]

    def vote(self) -> Steps[Ranks]:
        """Each island's order: its trimmed lead if it explores, the genes of its fittest masks, then the filters'."""
        last, layout, breeding = self.snapshot(), self.stage.plan.layout, self.stage.plan.breeding
        n_voters = (min(last.fitness.shape[1], breeding.n_guided) + 1) // 2
        voters = (own[ranking(fitness)[:n_voters]] for own, fitness in zip(last.population, last.fitness, strict=True))
        votes = np.array([layout.masks(own).mean(axis=0) for own in voters])
        if self.explores:  # on folds of its own, on which a lead's luck is gone
            votes += 2 * (yield from trimmed_leads(self.stage, last, self._folds(_TRIMMING_DEAL)))
        each = np.arange(len(votes))[:, None]
        return inverse(np, self._order[each, ranking((votes * (votes > _QUORUM))[each, self._order])])


def for_islands(plan: Plan, guided: bool) -> Plan:
    """A small population would spend itself on finding C and gamma, so it keeps to the usual part of their ranges.
    A large one would crowd round the filters' favourites, so most of it starts from small masks of any genes."""
    layout, size = plan.layout, plan.breeding.population_size
    gamma = _within(layout.gamma, *_USUAL_RELATIVE_GAMMA) if layout.relative_gamma else layout.gamma
    breeding = replace(plan.breeding, n_guided=max(WIDE_ISLAND_POPULATION, size // _GUIDED_ONE_IN) if guided else size)
    return replace(plan, layout=replace(layout, C=_within(layout.C, *_USUAL_C), gamma=gamma), breeding=breeding)


def _within(field: Field, low: float, high: float) -> Field:
    ends = np.clip(np.log2([low, high]) if field.exponential else [low, high], field.low, field.high)
    return Field(float(ends[0]), float(ends[1]), field.exponential)


def _first_density(stage: Stage, filters: Ranks) -> Floats:
    """(islands, kinds, genes). The first masks take turns at favouring each filter's genes, and selection tells which
    suits the table. A mask past the cap is trimmed blindly, so none favours many more genes than fit."""
    genes = stage.genes
    favoured = np.minimum(_FAVOURED, genes.max_size if genes.max_size < genes.sizes.sum() else np.inf)
    chances = np.minimum(_FAVOURED_CHANCE, np.square(favoured[:, None] / np.arange(1, len(genes) + 1)))
    chances[chances < _LEAST_CHANCE] = 0
    return np.array([chances.take(own, axis=1) for own in filters.swapaxes(0, 1)]).reshape(
        filters.shape[1], -1, len(genes)
    )


def _checks(populations: Populations) -> tuple[int, ...]:
    """The generations after which the islands vote. They do not follow the limit, which a resumed search may raise."""
    return (1, 2) * populations.explores + (3, 6, 9, 13, 18)


class Evolution:
    def __init__(self, prepared: Prepared, saved: State | None) -> None:
        self._prepared, self._settings, self._saved = prepared, prepared.settings, saved
        self.history = [Generation(**row) for row in saved["history"]] if saved else []
        self.votes: list[Ranks] = list(saved["votes"]) if saved else []  # one for each check
        # The fittest chromosome of all generations, or of the last where each has its own folds; and its generation.
        self.champion: tuple[Population, int] | None = saved["champion"] if saved else None
        if len(self.history) > (limit := self._settings.generation_limit):
            cause = f"the checkpoint is at generation {len(self.history)}, past "
            raise InputError(cause, Setting("max_generations", limit), "; raise the limit, or choose another path")

    def run(self, populations: Populations, gains_no_more: Callable[[], Steps[bool]] | None = None) -> Steps[Stop]:
        history, patience = self.history, self._settings.patience
        if saved := self._saved:
            populations.restore(saved["populations"])
            yield Keep(KEY, lambda: saved, self._shown(history[-1]), is_new=False)
        while len(history) < self._settings.generation_limit:
            if patience and history and len(history) - self._fittest().generation >= patience:
                return Stop.PATIENCE
            if gains_no_more and len(history) in _checks(populations):
                self.votes = yield from self.votes_now(populations)
                if (yield from gains_no_more()):
                    return Stop.NO_GAIN
            summary, stage = (yield from populations.advance(len(history))), populations.stage
            best = stage.plan.layout.decode(summary.best)
            fitness = summary.best_fitness, summary.mean_fitness, summary.best_score
            own = int(stage.genes.sizes[best.masks[0]].sum()), float(best.C[0]), float(best.gamma[0])
            history.append(Generation(len(history) + 1, *fitness, *own, summary.n_unconverged))
            if stage.schedule.resampled or self._fittest() is history[-1]:
                self.champion = summary.best, len(history)
            if (yield Keep(KEY, lambda: self._state(populations), self._shown(history[-1]))):
                return Stop.CALLBACK
        return Stop.GENERATIONS

    def votes_now(self, populations: Populations) -> Steps[list[Ranks]]:
        """Those of the earlier checks, and that of the last generation."""
        n_earlier = sum(check < len(self.history) for check in _checks(populations))
        return self.votes if len(self.votes) > n_earlier else [*self.votes, (yield from populations.vote())]

    def table(self) -> pd.DataFrame:
        """`history_`"""
        rows = [vars(self._shown(row)) for row in self.history]
        return pd.DataFrame(rows, columns=[each.name for each in fields(Generation)])

    def _fittest(self) -> Generation:
        return max(self.history, key=lambda row: row.best_fitness)

    def _shown(self, row: Generation) -> Generation:
        return replace(row, best_score=row.best_score * self._prepared.scoring.unit)

    def _state(self, populations: Populations) -> State:
        return {
            "identity": self._prepared.identity,
            "auto": self._settings.meanings,
            "history": list(map(asdict, self.history)),
            "votes": list(self.votes),
            "champion": self.champion,
            "populations": populations.state(),
        }
