"""The front: nested subsets, one for each size, with the winner among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.problem import Candidates, Floats, Folds
from gasvm_gpu.driver.steps import Batch, Steps
from gasvm_gpu.model.fitted import Findings, UnseenSplit, validated_at
from gasvm_gpu.search.curves import Curve, Rule, consensus, front_sizes, leading, possible_sizes
from gasvm_gpu.search.planning import NARROW
from gasvm_gpu.search.preparation import Prepared
from gasvm_gpu.search.stage import Islands, Stage

_FEWEST_SIZES = 12  # without validation, the front goes at least this far, or half as far again as the winner
# Among the lines around the winner, those that meet it again on more rows, which can make use of weaker columns.
_FINALISTS = (0, -1, 1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class Front:
    stage: Stage
    lines: Candidates
    winner: int
    scores: Floats  # (lines,): on the searched rows, so optimistic. NaN until they are scored
    fitness: Floats
    curve: Curve | None = None  # that has a size for each line
    validated: Floats | None = None  # (lines, 2): the score on rows that had no part in the subset, and its error

    @classmethod
    def of_curves(cls, rule: Rule, curves: Sequence[Curve]) -> Self:
        """The islands' consensus on the chosen curve, each size with the hyperparameters that validate best there."""
        choice = rule.choose(curves)
        curve = curves[choice.curve]
        stage = curve.stage.weighted(None if curve.weights is None else curve.weights.mean(axis=0))
        sizes, best = np.arange(len(curve.sizes)), rule.merits(curve, rule.error(curves)).argmax(axis=1)
        lines = stage.candidates(leading(stage.genes, consensus(curve.ranks), curve.sizes), curve.choices)
        scores, unscored = curve.scores[curve.finders][:, sizes, best], np.full(len(sizes), np.nan)
        validated = scores.mean(axis=0) - rule.selection_bias(curves), rule.islands.error(scores, stage.is_rate)
        lines = lines[sizes * len(curve.choices) + best]
        return cls(stage, lines, choice.size, unscored, unscored, curve, np.column_stack(validated))

    @classmethod
    def around(cls, stage: Stage, winner: Candidates, ranks: NDArray[np.integer]) -> Self:
        """The winner's genes come first, and all lines have its hyperparameters."""
        genes = stage.genes
        size, sizes = genes.sizes[winner.masks[0]].sum(), front_sizes(genes)
        sizes = np.union1d(sizes[sizes <= max(_FEWEST_SIZES, 1.5 * size)], size)
        lines = stage.with_masks(winner, leading(genes, np.lexsort((ranks, ~winner.masks[0])).argsort(), sizes))
        return cls(stage, lines, int(np.searchsorted(sizes, size)), *np.full((2, len(sizes)), np.nan))

    @classmethod
    def of_one(cls, stage: Stage, winner: Candidates | None = None) -> Self:
        """By default the first columns, where there was no time to rank them."""
        first = leading(stage.genes, np.arange(len(stage.genes)), possible_sizes(stage.genes, [NARROW]))
        return cls(stage, winner or stage.candidates(first, stage.usual[:1]), 0, *np.full((2, 1), np.nan))

    @property
    def finalists(self) -> Bits:
        numbers = np.clip(self.winner + np.array(_FINALISTS), 0, len(self.lines) - 1)
        return self.lines.masks[list(dict.fromkeys(numbers.tolist()))]

    def with_winner(self, best: Candidates, score: float, fitness: float) -> Self:
        """It has the columns of one of the lines, and takes that line's place."""
        alike = (self.lines.masks == best.masks).all(axis=1)
        at = self.winner if alike[self.winner] else int(alike.argmax())
        lines, is_winner = Candidates.joined([self.lines[:at], best, self.lines[at + 1 :]]), np.arange(len(alike)) == at
        scores, fitnesses = np.where(is_winner, score, self.scores), np.where(is_winner, fitness, self.fitness)
        return replace(self, lines=lines, winner=at, scores=scores, fitness=fitnesses)

    def scored(self, folds: Folds) -> Steps[Self]:
        (answer,) = yield Batch([self.stage.job(self.lines, folds)])
        scores = self.stage.score(answer, folds)
        return replace(self, scores=scores, fitness=self.stage.fitness(scores, self.lines.masks))

    def findings(self, prepared: Prepared, islands: Islands) -> Findings:
        """All but the account of the search itself."""
        table, stage, gene_map = self.table(prepared), self.stage, prepared.gene_map
        found = prepared.findings(stage, self.lines[[self.winner]], self.scores[self.winner], self.fitness[self.winner])
        found = replace(found, front=table, validated=validated_at(table.iloc[table["winner"].argmax()]))
        if not self.curve:
            return found
        curve, positions, chosen = self.curve, prepared.training.positions, []
        masks = leading(stage.genes, curve.ranks, curve.sizes[[self.winner]])[:, 0]
        for island in np.arange(len(islands))[curve.finders] if len(positions) == stage.problem.n_rows else ():
            rows = positions[islands.rows[island]], positions[islands.splits[island].slot_row]
            weights = None if curve.weights is None else gene_map.of_features(curve.weights[island])
            chosen.append(UnseenSplit(*rows, gene_map.support(masks[island]), weights, is_island=True))
        frequency = np.maximum(gene_map.of_features(masks[curve.finders].mean(axis=0)), gene_map.kept)
        return replace(found, frequency=frequency, islands=tuple(chosen))

    def table(self, prepared: Prepared) -> pd.DataFrame:
        """`front_`, in the user's units: the smallest or cheapest first."""
        settings, lines, unit = prepared.settings, self.lines, prepared.scoring.unit
        names = [prepared.training.names_of(prepared.gene_map.support(mask)) for mask in lines.masks]
        # Rounded, so that sums which are equal but for floating point are one cost.
        costs = [float(f"{self.stage.genes.costs[mask].sum():.12g}") for mask in lines.masks]
        columns = {
            "n_features": list(map(len, names)),
            **({} if settings.feature_costs is None else {"cost": costs}),
            "optimistic_score": self.scores * unit,
            "fitness": self.fitness,
            **prepared.parameters_of(lines),
            "winner": np.arange(len(lines)) == self.winner,
            "features": names,
        }
        if self.validated is not None:
            columns["validated_score"], columns["validated_error"] = self.validated.T * unit
        first_alike = {own: line for line, own in reversed(list(enumerate(names)))} | {names[self.winner]: self.winner}
        table = pd.DataFrame(columns).take(sorted(first_alike.values()))
        if "cost" in table:  # a higher cost must buy something
            table = table.sort_values("cost", kind="stable")
            score = table.get("validated_score", table["optimistic_score"])
            table = table[table["winner"] | ~(score <= score.cummax().shift())]
        return table.reset_index(drop=True)
