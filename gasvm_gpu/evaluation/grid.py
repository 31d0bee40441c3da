"""The grid search that a search is compared with: all the columns, with C and gamma tuned."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from gasvm_gpu.core.problem import Candidates, Floats
from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.driver.steps import Batch, Steps, with_notices
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.rows import Rows, Training
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.search.islands import Islands
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.rivals import choose_scaling
from gasvm_gpu.search.stage import Stage

# LIBSVM's customary grid.
GRID_C = 2.0 ** np.arange(-5, 16, 2)
GRID_GAMMA = 2.0 ** np.arange(-15, 4, 2)
GRID_EPSILON = np.array([0.1, 0.01, 0.03, 0.2, 0.4])  # of the deviation: the first, then each at the best point
_LARGEST_POLY_BASE = 8.0  # gamma x.x of a usual row; beyond it a polynomial fit is ill-conditioned and endless
_FINALISTS = 12


def grid_winner(
    settings: Settings, training: Training, scoring_rows: Rows | None, notices: Notices
) -> Steps[FittedModel]:
    """Tuned with the first folds and kernel, scoring, class weights and engine of these seeded settings, and fitted.

    Where the search goes from a sample to more rows, the best points do too. A tie goes to the smaller C, and then to
    the smaller gamma: the smoother model.
    """
    settings = replace(settings, probability=False, **UNCONSTRAINED)
    prepared = prepare(training, settings, notices, scoring_rows)
    stage = yield from choose_scaling(prepared, first := prepared.stage(), Islands.of(first))

    def scored(stage: Stage, points: Candidates, C_path: tuple[float, ...] = ()) -> Steps[Floats]:
        job = stage.job(points, stage.schedule.first)
        (scores,) = yield Batch([replace(job, task=replace(job.task, C_path=C_path))])
        if not scores.converged.all():
            notices.add("some points of the grid had a fit that reached the step limit")
        return stage.score(scores, stage.schedule.first)

    points, later = _grid(stage), prepared.finals(stage)
    scores = yield from scored(stage, points, tuple(GRID_C.tolist()))
    if stage.plan.layout.epsilon:
        at_best = replace(points[[int(scores.argmax())] * len(GRID_EPSILON)], epsilon=GRID_EPSILON)
        epsilon = GRID_EPSILON[(yield from scored(stage, at_best)).argmax()]
        points, later = replace(points, epsilon=np.full(len(points), epsilon)), chain([stage], later)
    for final in later:
        points = points[np.sort(np.argsort(-scores, kind="stable")[:_FINALISTS])]
        scores = yield from scored(final, points)
    unbounded = replace(
        prepared, settings=replace(settings, C_range=(0, np.inf), gamma_range="auto", epsilon_range="auto")
    )
    found = unbounded.findings(stage, points[[int(scores.argmax())]], scores.max(), scores.max())
    fit = partial(fit_model, settings, found, training)  # with no time limit, since max_time is the search's alone
    return (yield from with_notices(notices, lambda held, clock: fit(held, clock.lasting(None))))


def _grid(stage: Stage) -> Candidates:
    problem = stage.problem
    gammas = GRID_GAMMA if "gamma" in problem.kernel.uses else GRID_GAMMA[:1]
    if "degree" in problem.kernel.uses:
        gammas = gammas[: max(1, (gammas * np.square(problem.matrix).sum(axis=1).mean() <= _LARGEST_POLY_BASE).sum())]
    Cs, gammas = (axis.ravel() for axis in np.meshgrid(GRID_C, gammas, indexing="ij"))
    epsilons = np.full(len(Cs), GRID_EPSILON[0] if stage.plan.layout.epsilon else 0.0)
    return Candidates(Cs, gammas, np.ones((len(Cs), len(stage.genes)), np.bool_), epsilons)
