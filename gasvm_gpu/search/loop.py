"""A search from start to end: the generations, the winner, the finals on more rows, and the front."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace

import numpy as np
import pandas as pd

from gasvm_gpu.core.progress import announce
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.engines.evaluator import Meter, OutOfTime
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.training import Training
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.final_fit import search_share
from gasvm_gpu.model.fitted import Findings, Island, validated_at
from gasvm_gpu.search.checkpoint import read_checkpoint, seed_of
from gasvm_gpu.search.front import cost_of
from gasvm_gpu.search.islands import N_ISLANDS
from gasvm_gpu.search.planning import meanings_of_auto
from gasvm_gpu.search.preparation import Prepared, prepare
from gasvm_gpu.search.progress import announce_engine, watching
from gasvm_gpu.search.sampling import leaders
from gasvm_gpu.search.scaling_choice import with_scaling
from gasvm_gpu.search.strategies import strategy_for
from gasvm_gpu.search.strategy import (
    Callback,
    Generation,
    History,
    Outcome,
    Point,
    Search,
    Stop,
    Strategy,
    limit_reached,
)

_GENERATIONS_SHARE = 0.65  # of max_time, when finals follow

Observer = Callable[[History, Strategy], object]  # called after each generation; a true result stops the search


@dataclass(frozen=True)
class Controls:
    """How a search is followed and stopped. None of it changes the course of one."""

    notices: Notices = field(default_factory=Notices)
    checkpoint: PathLike | None = None
    callback: Callback | None = None
    finish_on_interrupt: bool = False  # Ctrl-C gives the best so far, where there is one
    with_front: bool = True
    clock: Meter | None = None  # of max_time, where that began before the search

    def __post_init__(self) -> None:
        if not (self.callback is None or callable(self.callback)):
            raise InputError(f"callback is {self.callback!r}; give a function that takes a generation's row")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint is {self.checkpoint!r}; give the path of a file")


def evolve(search: Search, strategy: Strategy, history: History, observers: Sequence[Observer]) -> Stop:
    """Add generations to `history` until a limit is reached."""
    while not (stop := limit_reached(history, search.settings.generation_limit, search.settings.patience)):
        search.evaluator.meter.poll()
        if not (requests := strategy.ask(history)):
            return Stop.NO_GAIN
        answers = strategy.evaluator.answer(requests)
        history.append(strategy.tell(history, answers))
        if any(observer(history, strategy) for observer in observers):
            return Stop.CALLBACK
    return stop


def run_search(
    settings: Settings,
    training: Training,
    controls: Controls | None = None,
    scoring_rows: Rows | None = None,
) -> Findings:
    """A search for each kernel, and the best of them, within the time that a final fit can spare.

    `scoring_rows` supply the fitness in place of cross-validation, and nothing else.
    """
    controls, kernels, results = controls or Controls(), settings.kernel_names, list[Findings]()
    whole, clock = controls.clock or Meter(settings.max_time), None
    if len(kernels) > 1:  # one seed gives them the same folds
        saved = None if controls.checkpoint is None else read_checkpoint(controls.checkpoint)
        settings = replace(settings, random_state=seed_of(settings, saved))
    stop = ""
    while len(results) < len(kernels) and stop not in (Stop.INTERRUPT, Stop.CALLBACK):
        kernel = kernels[len(results)]
        try:
            prepared = prepare(training, settings, controls.notices, controls.checkpoint, scoring_rows, kernel)
            clock = clock or whole.part(search_share(training.table.n_rows))  # of what preparing has left
            own = replace(controls, clock=clock.part(1 / (len(kernels) - len(results))))
            results.append(_search(prepared, training, own))
            stop = results[-1].stop
        except KeyboardInterrupt:
            if not (controls.finish_on_interrupt and results):
                raise
            stop = Stop.INTERRUPT
    validated = all(np.isfinite(found.validated[0]) for found in results)
    best = max(results, key=lambda found: np.nan_to_num(found.validated[0] if validated else found.score, nan=-np.inf))
    stop = str(stop) if stop in (Stop.INTERRUPT, Stop.CALLBACK) else best.stop
    return replace(best, stop=stop, evaluations=sum(found.evaluations for found in results))


def _search(prepared: Prepared, training: Training, controls: Controls) -> Findings:
    settings, kernel, unit = prepared.settings, prepared.stage.problem.kernel.name, prepared.score_unit
    meter = controls.clock or Meter()
    at_once = int(settings.population_size) * (1 if settings.strategy == "genetic" else N_ISLANDS)
    with meter.paused():
        engine = engine_for(settings, controls.notices, prepared.stage.problem, at_once)
    announce_engine(settings, engine)
    if len(settings.kernel_names) > 1:
        announce(settings, f"kernel: {kernel}")

    def shown(row: Generation) -> Generation:
        return replace(row, best_score=row.best_score * unit)

    prepared = with_scaling(prepared, engine, meter)
    settings, stage, checkpoint = prepared.settings, prepared.stage, prepared.checkpoint
    with meter.paused():
        evaluator = engine.evaluator(stage.problem, stage.plan, meter)
    search, saved = Search(settings, evaluator, stage.schedule, controls.notices), checkpoint and checkpoint.latest
    history, meter.n_candidates = (list(saved.history), saved.evaluations) if saved else ([], meter.n_candidates)
    ending, share = _Ending(history, controls.finish_on_interrupt), _GENERATIONS_SHARE if prepared.finals else 1.0

    with meter.allowing(share):
        strategy = strategy_for(settings)(search, saved.state if saved else None)
        with ExitStack() as stack:
            observers = [stack.enter_context(watching(settings, meter, history, unit))]
            if checkpoint:
                auto = meanings_of_auto(settings, stage.plan, stage.problem.n_rows)
                observers.append(stack.enter_context(checkpoint.keeping(meter, auto)))
            if callback := controls.callback:
                observers.append(lambda history, strategy: callback(shown(history[-1])))
            with ending.noting(), meter.allowing(share * strategy.time_share):
                ending.stop = evolve(search, strategy, history, observers)
        if ending.stop != Stop.INTERRUPT:
            with ending.noting():
                strategy.conclude(history)
        winner = strategy.winner(history)
    if prepared.finals and ending.may_go_on:
        announce(settings, "scoring the finalists on more rows")
        with ending.noting():
            for leader in leaders(prepared.finals, engine, meter, winner, strategy.finalists(winner)):
                winner = leader
    if controls.with_front and ending.may_go_on and meter.seconds_left > 0:
        with ending.noting(), suppress(OutOfTime):
            strategy.explore(history, winner)
    outcome = strategy.outcome(winner)

    if n_unconverged := sum(row.n_unconverged for row in history):
        cause = f"{n_unconverged} chromosomes had a fit that reached the step limit; a lower "
        controls.notices.add(cause, Setting("C_range"), " avoids that")
    front, positions = _front_table(outcome, prepared, training), training.positions
    return Findings(
        _within(winner.C, settings.C_range),
        _within(winner.gamma, settings.gamma_range),
        prepared.gene_map.support(winner.mask),
        winner.score * unit,
        winner.fitness,
        pd.DataFrame(map(asdict, map(shown, history)), columns=[each.name for each in fields(Generation)]),
        front,
        engine.name,
        str(ending.stop),
        stage.plan.seed,
        meter.n_candidates,
        settings.scaling,
        None if outcome.frequency is None else prepared.gene_map.by_feature(outcome.frequency),
        validated_at(front[front["winner"]].iloc[0]),
        kernel,
        _epsilon(winner, settings, training),
        tuple(
            Island(positions[split.weights[0] > 0], positions[split.slot_row], prepared.gene_map.support(mask))
            for split, mask in (() if prepared.finals else outcome.islands)
        ),
    )


@dataclass
class _Ending:
    history: History
    finish_on_interrupt: bool
    stop: Stop | None = None

    @property
    def may_go_on(self) -> bool:
        return bool(self.history) and self.stop != Stop.INTERRUPT

    @contextmanager
    def noting(self) -> Iterator[None]:
        """The time limit, or Ctrl-C where the best so far is wanted, ends only the block."""
        try:
            yield
        except OutOfTime:
            self.stop = Stop.TIME
        except KeyboardInterrupt:
            if not (self.finish_on_interrupt and self.history):
                raise
            self.stop = Stop.INTERRUPT


def _front_table(outcome: Outcome, prepared: Prepared, training: Training) -> pd.DataFrame:
    points, settings, gene_map = outcome.points, prepared.settings, prepared.gene_map
    with_costs, unit = settings.feature_costs is not None, prepared.score_unit
    validated = None if outcome.validated is None else outcome.validated * unit
    epsilons = [_epsilon(point, settings, training) for point in points]
    columns = (np.flatnonzero(gene_map.support(point.mask)).tolist() for point in points)
    names = [tuple(map(training.table.name, positions)) for positions in columns]
    return pd.DataFrame(
        {
            "n_features": list(map(len, names)),
            **({"cost": [cost_of(gene_map.genes, point.mask) for point in points]} if with_costs else {}),
            "optimistic_score": [point.score * unit for point in points],
            "fitness": [point.fitness for point in points],
            "C": [_within(point.C, settings.C_range) for point in points],
            "gamma": [_within(point.gamma, settings.gamma_range) for point in points],
            **({} if None in epsilons else {"epsilon": epsilons}),
            "winner": [point is outcome.winner for point in points],
            "features": names,
            **({} if validated is None else {"validated_score": validated[:, 0], "validated_error": validated[:, 1]}),
        }
    )


def _epsilon(point: Point, settings: Settings, training: Training) -> float | None:
    """In the target's units."""
    return None if point.epsilon is None else _within(point.epsilon * training.scale.spread, settings.epsilon_range)


def _within(value: float, bounds: tuple[float, float] | str) -> float:
    """2 ** log2(bound) may round to just outside the range."""
    return value if isinstance(bounds, str) else float(np.clip(value, *bounds))
