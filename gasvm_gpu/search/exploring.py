"""What a large population adds: its leads are trimmed, and a set that few islands found is shared with the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from gasvm_gpu.core.chromosome import Bits, Layout
from gasvm_gpu.core.operators import SCATTERED_SIZES, ranking
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.driver.steps import Batch, Steps
from gasvm_gpu.engines.protocols import Job, Snapshot
from gasvm_gpu.errors import Message, Setting
from gasvm_gpu.search.curves import Curve, Order, consensus
from gasvm_gpu.search.stage import RANKING_TOL, Islands, Stage

_CHROMOSOMES_PER_LEAD, _FEWEST_LEADS = 200, 2
_SMALL = 20  # genes, at most, in a mask that can show what a few of them do together
_STANDS_OUT = 3.5  # standard errors of one fold's score
_HITS = 4  # masks that hold a set, on average, for a search to be fairly sure of finding it


def trimmed_leads(stage: Stage, last: Snapshot, folds: Sequence[Folds]) -> Steps[Bits]:
    """(islands, genes): the fittest subset of any of an island's fittest small masks.

    A few columns that matter only together show faintly among the others of their mask, and breeding would part them.
    So each round scores every mask without each of its genes, drops the third that is missed least, and keeps the
    better half of the masks.
    """
    layout, optional = stage.plan.layout, ~stage.genes.required
    leads = [_leads(layout, *island) for island in zip(last.population, last.fitness, strict=True)]
    best, records = np.zeros((len(leads), len(optional)), np.bool_), np.full(len(leads), -np.inf)
    while any(map(len, leads)):
        asked = [
            Candidates.joined([own[:0], *(_without_each(stage, own[[at]]) for at in range(len(own)))]) for own in leads
        ]
        tasks = stage.tasks(len(asked[0]), folds, RANKING_TOL)
        answers = yield Batch(list(map(Job, [stage.problem] * len(asked), asked, tasks)))
        for island, own in enumerate(leads):
            fitness = stage.fitness(stage.score(answers[island], folds[island]), asked[island].masks)
            if len(own) and fitness.max() > records[island]:
                best[island], records[island] = asked[island].masks[fitness.argmax()], fitness.max()
            by_lead = np.split(fitness, np.cumsum((own.masks & optional).sum(axis=1))[:-1]) if len(own) else []
            kept = []
            for lead in ranking(np.array([each.max() for each in by_lead]))[: (len(own) + 1) // 2].tolist():
                mask, genes = own.masks[[lead]], np.flatnonzero(own.masks[lead] & optional)
                mask[0, genes[ranking(by_lead[lead])[: max(1, len(genes) // 3)]]] = False
                kept += [stage.with_masks(own[[lead]], mask)] * (int((mask & optional).sum()) > 1)
            leads[island] = Candidates.joined([own[:0], *kept])
    return best


def _leads(layout: Layout, population: np.ndarray, fitness: np.ndarray) -> Candidates:
    rows, genes = layout.genes_on(population)
    sizes = np.bincount(rows, ~layout.genes.required[genes], len(population))
    order = ranking(fitness)
    order = order[(sizes[order] > 1) & (sizes[order] <= _SMALL)]
    return layout.decode(population[order[: max(_FEWEST_LEADS, len(population) // _CHROMOSOMES_PER_LEAD)]])


def _without_each(stage: Stage, lead: Candidates) -> Candidates:
    genes = np.flatnonzero(lead.masks[0] & ~stage.genes.required)
    return stage.with_masks(lead, lead.masks & (np.arange(len(stage.genes)) != genes[:, None]))


def shared(islands: Islands, votes: Curve, filters: Sequence[Curve]) -> Order | None:
    """If some islands' own folds put their orders far above the filters', an order in which the others follow them.

    Those others' rows had a part in it, so only the finders' folds validate it.
    """
    usual = np.hstack([curve.scores.reshape(len(islands), -1) for curve in filters])
    usual = usual[:, usual.mean(axis=0).argmax()]
    error = islands.error(usual, is_rate=True) * np.sqrt(len(islands))
    found = votes.scores.max(axis=(1, 2)) > np.maximum(usual, usual.mean()) + _STANDS_OUT * error
    if found.all() or not found.any():
        return None
    ranks = np.where(found[:, None], votes.ranks, consensus(votes.ranks[found]))
    return replace(votes.order, ranks=ranks, finders=np.flatnonzero(found))


def coverage(layout: Layout, last: Snapshot) -> list[Message]:
    """For a search that ended at chance, unless it has so few columns that it tried them all together."""
    if len(layout.genes) <= 2 * min(SCATTERED_SIZES):
        return []
    n_genes, population = len(layout.genes), last.population.reshape(-1, layout.n_words)
    rows, genes = layout.genes_on(population)
    small = np.bincount(rows)[rows] <= _SMALL
    masks = sparse.csr_array((np.ones(small.sum()), (rows[small], genes[small])), (len(population), n_genes))
    share = sparse.triu(masks.T @ masks, 1).nnz / (n_genes * (n_genes - 1) / 2)
    sizes, needed = np.minimum(SCATTERED_SIZES, n_genes // 2), []
    for together, usable in ((2, sizes), (3, sizes[:1])):  # three columns show only in the smaller masks
        chance = sum(np.prod((size - np.arange(together)) / (n_genes - np.arange(together))) for size in usable)
        needed.append(int(float(f"{_HITS * len(sizes) / chance + 100:.1g}")))
    notice = Message(
        f"the search ended at chance. Columns that matter only together may have been missed: {share:.0%} of all pairs "
        "met in a small mask of its last generation. ",
        Setting("population_size", needed[0]),
        f" would try nearly every pair on each island, and {needed[1]:,} every three",
    )
    return [notice]
