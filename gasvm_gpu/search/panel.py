"""Searches whose columns are fixed beforehand: the panel within `max_fdr`, or the covariates alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.driver.steps import KEY, Compute, Steps, Together
from gasvm_gpu.errors import Notices, Setting
from gasvm_gpu.evidence.stability import Screen, find_q_values, p_values
from gasvm_gpu.features.rows import Training
from gasvm_gpu.model.fitted import Findings
from gasvm_gpu.search.curves import Order, Ranks, Rule, leading, validate
from gasvm_gpu.search.front import Front
from gasvm_gpu.search.planning import NO_GENE
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.stage import Islands

Search = Callable[[Training, Settings, Notices], Steps[Findings]]


def panel_search(search: Search, training: Training, settings: Settings, notices: Notices) -> Steps[Findings]:
    """The panel fits the rows that chose it. So it is validated by each island's own, which its fold had no part in."""
    assert settings.max_fdr
    prepared = prepare(training, settings, notices)
    genes, gene_map, gene = prepared.whole.genes, prepared.gene_map, prepared.gene_map.feature_gene
    q, decoys = yield from find_q_values(training, prepared.settings, KEY)

    def gene_ranks(values: NDArray[np.float64]) -> Ranks:
        """By each gene's lowest."""
        lowest = np.full(len(genes), np.inf)
        np.fmin.at(lowest, gene[gene != NO_GENE], values[gene != NO_GENE])
        return lowest.argsort(kind="stable").argsort().astype(np.int32)

    def ranks_on(rows: NDArray[np.intp], clock: Clock) -> Ranks:
        screen, p = Screen(training[rows], settings), np.full(len(q), np.inf)
        p[screen.tested] = p_values(stability := screen.stability(), decoys) - 1e-12 * stability.max(axis=0)
        return gene_ranks(p)

    passed = np.isin(np.arange(len(genes)), gene[q <= settings.max_fdr]) | genes.required
    size = np.array([min(genes.sizes[passed].sum(), genes.max_size)])
    mask = leading(genes, gene_ranks(q), size)[0] & passed
    found = yield from search_within(search, gene_map.support(mask), "panel", training, settings, notices)
    if not (mask & ~genes.required).any():
        outcome = "has only the columns that it must have" if mask.any() else "gives every row the same answer"
        notices.add("no column is within ", Setting("max_fdr", settings.max_fdr), f", so the model {outcome}")
        return replace(found, q_values=q)

    stage = prepared.stage(found.scaling).with_kernel(kernel_of(settings, found.kernel))
    islands, ranks = Islands.of(stage), []
    for rows in islands.rows:
        ranks.append((yield Compute(partial(ranks_on, stage.rows[rows]))))
    curves = yield from validate(islands, [Order(stage, np.array(ranks), size, stage.usual)])
    unseen = Front.of_curves(Rule.of(prepared.settings, stage, islands), curves).findings(prepared, islands)
    front = found.front.assign(validated_score=unseen.validated[0], validated_error=unseen.validated[1])
    own = {name: getattr(unseen, name) for name in ("validated", "frequency", "islands")}
    return replace(found, front=front, q_values=q, **own)


def search_within(
    search: Search, support: NDArray[np.bool_], name: str, training: Training, settings: Settings, notices: Notices
) -> Steps[Findings]:
    """With just these columns. With none, it is the model that guesses. `name` keeps it apart in the checkpoint."""
    usable = training.encoding.usable
    is_empty = not (support & usable).any()
    columns = np.flatnonzero(usable)[:1] if is_empty else np.flatnonzero(support)  # a search needs one
    fixed = {"keep_features": columns, "max_features": len(columns), "feature_costs": settings.feature_costs}
    within = replace(settings, **UNCONSTRAINED | fixed, scheduler=None)
    if settings.max_fdr:  # the islands' own panels, which validate it, have none
        within = replace(within, column_weights=None)
    (found,) = yield Together({name: lambda n_jobs: search(training, within, notices)}, 1)
    if not is_empty:
        return found
    guessing = training.target.score_of_guessing(settings) * training.target.scoring(settings).unit
    line = {"optimistic_score": guessing, "validated_score": guessing, "validated_error": 0.0}
    front = found.front[found.front["winner"]].assign(
        n_features=support.sum(), features=[training.names_of(support)], **line
    )
    nothing = {"support": support, "front": front, "frequency": None, "islands": ()}
    return replace(found, score=guessing, validated=(guessing, 0.0), **nothing)
