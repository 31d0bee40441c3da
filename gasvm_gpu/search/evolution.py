"""The generations of a search: their history, their limits, and the state from which a stopped search goes on."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace

import pandas as pd

from gasvm_gpu.core.chromosome import Population
from gasvm_gpu.driver.steps import Generation, Keep, State, Steps, Stop
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.populations import Populations
from gasvm_gpu.search.preparation import Prepared

KEY = "search"  # in the checkpoint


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
