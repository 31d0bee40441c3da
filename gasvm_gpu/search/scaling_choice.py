"""scaling="auto": min-max, unless another is clearly better on the islands' held-out folds."""

from functools import partial

import numpy as np

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.driver.steps import Compute, Steps
from gasvm_gpu.features.scaling import SCALINGS
from gasvm_gpu.search.choice import Rule
from gasvm_gpu.search.curves import Order, possible_sizes, validate
from gasvm_gpu.search.filters import alone
from gasvm_gpu.search.islands import Islands
from gasvm_gpu.search.planning import NARROW
from gasvm_gpu.search.preparation import Prepared
from gasvm_gpu.search.stage import RANKING_TOL, Stage


def choose_scaling(prepared: Prepared, first: Stage, islands: Islands) -> Steps[Stage]:
    """Each is tried with all the columns, or on a wide table with those that each island's filter ranks highest."""
    if prepared.settings.scaling != "auto" or first.is_spectrum:
        return first  # the others bend each column in its own way, which drowns a spectrum's small differences

    orders = []
    for scaling in SCALINGS:
        stage = first if scaling == first.scaling else (yield Compute(partial(_scaled, prepared, scaling)))
        size, ranks = possible_sizes(stage.genes, [NARROW]), np.zeros((len(islands), len(stage.genes)), np.int32)
        if size[0] < stage.genes.sizes.sum():
            (ranks,) = yield from prepared.ranks(stage, [alone], islands.rows)
        orders.append(Order(stage, ranks, size, stage.usual, tol=RANKING_TOL))
    curves = yield from validate(islands, orders)
    return curves[Rule(islands, by_doubling=True).choose(curves).curve].stage


def _scaled(prepared: Prepared, scaling: str, clock: Clock) -> Stage:
    clock.poll()
    return prepared.stage(scaling)
