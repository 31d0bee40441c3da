"""The validated search: islands order the genes, and the folds that they have not seen choose among the orders."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.philox import Key
from gasvm_gpu.engines.evaluator import OutOfTime
from gasvm_gpu.engines.protocols import Request
from gasvm_gpu.errors import Setting
from gasvm_gpu.search.choice import SOUND_SIZE, Rule
from gasvm_gpu.search.curve import ALL_SIZES, FEW_SIZES, Curve, Places, consensus, leading, possible_sizes
from gasvm_gpu.search.front import cost_of
from gasvm_gpu.search.guidance import places_alone, places_together
from gasvm_gpu.search.islands import N_ISLANDS, Islands
from gasvm_gpu.search.populations import Populations, evolving_plan
from gasvm_gpu.search.shapes import shaped, tuned
from gasvm_gpu.search.strategy import (
    GRACE_SECONDS,
    Generation,
    History,
    Outcome,
    Point,
    Search,
    State,
    assessed,
    points_of,
)
from gasvm_gpu.wording import counted

# The generations after which the islands' orders are validated. They do not follow the limit, which a resume may raise.
_CHECKS = (3, 6, 9, 13, 18)
_FILTERS = (places_alone, places_together)
_GAIN = 0.25  # standard errors by which a check must beat all before it
# Where a subset beats all the columns by so many standard errors, most are noise, and a gain may take long to come.
_NOISY, _NOISY_PATIENCE = 4, 2
_LARGER_FINALISTS = 4


class ValidatedStrategy:
    time_share = 0.7

    def __init__(self, search: Search, state: State | None) -> None:
        self._search, self._evaluator, self._genes = search, search.evaluator, search.evaluator.plan.layout.genes
        plan, ours = search.evaluator.plan, isinstance(search.settings.strategy, str)
        self.evaluator = search.evaluator.with_plan(evolving_plan(plan) if ours else plan)
        self._islands = Islands.of(search.evaluator.problem, search.schedule)
        self._rule = Rule.of(search, self._islands)
        self._curves: list[Curve] = []  # those of the filters, and then one for each check
        self._filtered: list[Places] = []
        self._populations: Populations
        self._chosen: Curve | None = None  # at all sizes
        self._tuned: Point | None = None
        self._scored: list[Point] = []
        if len(self._islands) < N_ISLANDS and not search.schedule.given:
            search.notices.add(
                f"there are too few rows or groups for {N_ISLANDS} islands, so the search has "
                f"{counted(len(self._islands), 'island')}, and its validated scores are rough"
            )
        with suppress(OutOfTime):
            if state:
                names = [field.name for field in fields(Curve)]
                numbers = range(sum(name.endswith("/scores") for name in state))
                self._curves = [Curve(*(state[f"curve{number}/{name}"] for name in names)) for number in numbers]
            else:
                self._filter()
            self._populations = Populations(search, self.evaluator, self._islands, self._curves[: len(_FILTERS)], state)

    def ask(self, history: History) -> Sequence[Request]:
        if len(self._curves) - len(_FILTERS) < sum(check <= len(history) for check in _CHECKS):
            self._curves.append(self._measure(self._populations.vote()))
        if self._search.settings.max_generations == "auto" and len(history) in _CHECKS and self._gains_no_more():
            return []
        return self._populations.ask(len(history))

    def tell(self, history: History, answers: Sequence[Any]) -> Generation:
        return self._populations.tell(history, answers)

    def state(self) -> State:
        named = ((f"curve{number}", vars(curve)) for number, curve in enumerate(self._curves))
        curves = {f"{curve}/{name}": array for curve, arrays in named for name, array in arrays.items()}
        return curves | self._populations.state()

    def conclude(self, history: History) -> None:
        with self._evaluator.meter.allowing(grace=0 if self._curves else GRACE_SECONDS):
            if not self._curves:
                self._filter()
        if history and len(self._curves) - len(_FILTERS) < 1 + sum(check < len(history) for check in _CHECKS):
            self._curves.append(self._measure(self._populations.vote()))
        few = self._curves[self._rule.choose(self._curves).curve]
        self._chosen = few.extended(self._evaluator, self._islands, ALL_SIZES, self._rule.shapes)
        folds = self._search.schedule.first
        self._tuned = tuned(self._evaluator, self.winner(history), folds, self._rule.error([self._chosen]))

    def winner(self, history: History) -> Point:
        if not history:
            outcome = "chosen by the filters alone" if self._curves else "not tuned at all, and has no score"
            ending = f" ran out within the first generation, so the model is {outcome}; allow more time"
            self._search.notices.add(Setting("max_time"), ending)
        if curve := self._curve():
            return self._tuned or self._points(curve)[self._rule.choose([curve]).size]
        place = consensus(self._filtered[0]) if self._filtered else np.arange(len(self._genes))
        mask = leading(self._genes, place, possible_sizes(self._genes, [SOUND_SIZE]))
        return points_of(self._evaluator.plan.layout, shaped(self._evaluator, mask, self._rule.shapes[:1]))[0]

    def finalists(self, winner: Point) -> Bits:
        """The winner's neighbours on the curve, most of them larger: more rows can make use of weaker columns."""
        curve = self._curve()
        assert curve
        masks, at = np.array([point.mask for point in self._points(curve)]), self._rule.choose([curve]).size
        steps = [0, -1, *2 ** np.arange(_LARGER_FINALISTS)]
        return masks[list(dict.fromkeys(np.clip(at + np.array(steps), 0, len(masks) - 1).tolist()))]

    def explore(self, history: History, winner: Point) -> None:
        if curve := self._curve():
            self._scored = assessed(self._evaluator, self._points(curve), self._search.schedule.first)

    def outcome(self, winner: Point) -> Outcome:
        if not (curve := self._curve()):
            return Outcome([winner], winner, np.full((1, 2), np.nan), winner.mask.astype(np.float64))
        scores = curve.scores[:, np.arange(len(curve.sizes)), self._rule.best_shapes(curve)]
        rivals = [curve if rival.places is curve.places else rival for rival in self._curves]
        figures = np.column_stack([scores.mean(axis=0) - self._rule.luck(rivals), self._islands.error(scores)])
        points = self._scored or self._points(curve)
        like = [number for number, point in enumerate(points) if np.array_equal(point.mask, winner.mask)]
        at = chosen if (chosen := self._rule.choose([curve]).size) in like else like[0]
        kept = self._on_front(points, figures[:, 0], at)
        chosen_by = np.array([leading(self._genes, place, curve.sizes[[at]])[0] for place in curve.places])
        islands = list(zip(self._islands.splits, chosen_by, strict=True))
        front = [winner if number == at else points[number] for number in kept]
        return Outcome(front, winner, figures[kept], chosen_by.mean(axis=0), islands)

    def _on_front(self, points: Sequence[Point], scores: Floats, winner: int) -> list[int]:
        """The numbers of the points that are worth a line, smallest or cheapest first."""
        priced, kept, record = self._search.settings.feature_costs is not None, [], -np.inf
        for number, point in enumerate(points):
            rivals = [points[winner], *points[max(0, number - 1) : number]]
            repeated = any(np.array_equal(point.mask, rival.mask) for rival in rivals)
            idle = priced and scores[number] <= record  # a higher cost must buy something
            if number == winner or not (repeated or idle):
                kept.append(number)
                record = max(record, scores[number])
        return sorted(kept, key=lambda number: cost_of(self._genes, points[number].mask)) if priced else kept

    def _filter(self) -> None:
        problem, key, poll = self._islands.problem, Key(self._evaluator.plan.seed, 0), self._evaluator.meter.poll
        for rank in _FILTERS:
            places = np.array(
                [rank(self._genes, problem, split, key, poll) for split in self._islands.splits], np.int32
            )
            self._filtered.append(places)
            self._curves.append(self._measure(places))

    def _measure(self, places: Places) -> Curve:
        """Orders differ little at large sizes, where fits cost most, and not at all with every gene."""
        most = min(SOUND_SIZE, self._genes.sizes.sum() - 1)
        sizes = [size for size in FEW_SIZES if not self._curves or min(size, self._genes.max_size) <= most] or [1]
        return Curve.measure(self._evaluator, self._islands, places, sizes, self._rule.shapes)

    def _gains_no_more(self) -> bool:
        rule, curves = self._rule, self._curves
        error, best = rule.error(curves), curves[rule.choose(curves).curve].scores.mean(axis=0)
        noisy = not rule.scant and best.max() > curves[0].scores[:, -1].mean(axis=0).max() + _NOISY * error
        patience = _NOISY_PATIENCE if noisy else 1
        if len(curves) - patience < len(_FILTERS):
            return False
        return rule.choose(curves).merit <= rule.choose(curves[:-patience]).merit + _GAIN * error

    def _curve(self) -> Curve | None:
        return self._chosen or (self._curves[self._rule.choose(self._curves).curve] if self._curves else None)

    def _points(self, curve: Curve) -> list[Point]:
        """The consensus at each size, with the shape that validates best there."""
        masks, shapes = leading(self._genes, consensus(curve.places), curve.sizes), self._rule.shapes
        chosen = np.arange(len(masks)) * len(shapes) + self._rule.best_shapes(curve)
        return points_of(self._evaluator.plan.layout, shaped(self._evaluator, masks, shapes)[chosen])
