"""From the settings and the columns to genes and a `Plan`, with each "auto" settled."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Field, Genes, Layout
from gasvm_gpu.core.fitness import CountMetric, ErrorMetric, Objective, RowMetric
from gasvm_gpu.core.identity import described
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.settings import GENETIC_POPULATION, REGRESSION, Settings
from gasvm_gpu.engines.protocols import Plan
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.features.table import Table
from gasvm_gpu.features.training import column_positions
from gasvm_gpu.search.guidance import FAVOURED, FAVOURED_CHANCE
from gasvm_gpu.wording import listed

Metric = CountMetric | ErrorMetric | RowMetric

RELATIVE_EPSILON_RANGE = (2.0**-8, 1.0)  # times the target's deviation
RELATIVE_GAMMA_RANGE = (2.0**-6, 2.0**4)  # times 1 / the selected columns' summed variance
UNGUIDED_GENES = 12  # on in a first mask, on average, unless that is more than half
FEATURE_WEIGHT, PRICED_FEATURE_WEIGHT = 0.03, 0.12  # whoever gives costs wants to save on them
REGRESSION_FEATURE_WEIGHT = 0.003  # on a narrow table's islands: R² shows gains too small to change a class
PENALTY_WIDTH = 100  # past this many features, each one still costs a hundredth of feature_weight
ISLAND_POPULATION, WIDE_ISLAND_POPULATION = 16, 30
MAX_POPULATION_BITS = 1 << 31


def settled(settings: Settings, n_genes: int, on_given_rows: bool) -> Settings:
    """With a strategy and a population's size. Rows that are given to supply the fitness leave none to validate on."""
    if on_given_rows and settings.strategy == "auto":
        settings = replace(settings, strategy="genetic")
    if settings.population_size != "auto":
        return settings
    size = ISLAND_POPULATION if n_genes <= PENALTY_WIDTH else WIDE_ISLAND_POPULATION
    size = GENETIC_POPULATION if settings.strategy == "genetic" else max(size, 2 * settings.n_elites)
    return replace(settings, population_size=size)


def meanings_of_auto(settings: Settings, plan: Plan, n_rows: int) -> dict[str, Any]:
    """For a checkpoint, so that a later release can go on with it though its own defaults differ."""
    layout, breeding = plan.layout, plan.breeding
    return {
        "strategy": "validated" if settings.strategy == "auto" else described(settings.strategy),
        "population_size": breeding.population_size,
        "max_generations": int(settings.generation_limit),
        "scaling": settings.scaling,
        "sample_size": n_rows,
        "feature_weight": {"weight": plan.objective.feature_weight, "surcharge": layout.genes.surcharge},
        "gamma_range": vars(layout.gamma) | {"relative": layout.relative_gamma},
        "epsilon_range": layout.epsilon and vars(layout.epsilon),
        "mutation_rate": {"parameters": breeding.parameter_mutation_rate, "mask": breeding.mask_mutation_rate},
        "initial_density": {"favoured": FAVOURED, "chance": FAVOURED_CHANCE, "unguided": breeding.initial_density},
    }


def make_plan(settings: Settings, genes: Genes, metric: Metric, seed: int, spread: float = 1.0) -> Plan:
    """`spread` is the deviation of a regression's target."""
    weight = settings.feature_weight
    if weight == "auto" and settings.feature_costs is not None and settings.feature_penalty == "linear":
        # By its cost alone a cheap column of noise would ride along for free, and cost accuracy.
        weight, genes = PRICED_FEATURE_WEIGHT, replace(genes, surcharge=float(genes.costs.sum() / genes.sizes.sum()))
    elif weight == "auto":
        narrow = settings.strategy != "genetic" and genes.sizes.sum() <= PENALTY_WIDTH
        weight = REGRESSION_FEATURE_WEIGHT if settings.task == REGRESSION and narrow else FEATURE_WEIGHT
    layout = _layout(settings, genes, spread)
    objective = _objective(settings, genes, metric, float(weight))
    return Plan(layout, _breeding(settings, layout), objective, seed)


def _layout(settings: Settings, genes: Genes, spread: float) -> Layout:
    exponential = settings.parameter_scale == "log"
    relative = isinstance(settings.gamma_range, str)
    C = _field("C_range", settings.C_range, exponential)
    gamma = _field("gamma_range", RELATIVE_GAMMA_RANGE if relative else settings.gamma_range, exponential)
    epsilon = None
    if settings.task == REGRESSION:
        bounds, unit = (
            (RELATIVE_EPSILON_RANGE, 1.0) if isinstance(given := settings.epsilon_range, str) else (given, spread)
        )
        epsilon = _field("epsilon_range", bounds, exponential, unit)
        if bounds[0] > unit:
            cause = f" starts above the target's deviation, {spread:.3g}, so no error would count; lower it"
            raise InputError(Setting("epsilon_range"), cause)
    return Layout(int(settings.parameter_bits), C, gamma, relative, genes, epsilon)


def _field(name: str, bounds: Any, exponential: bool, unit: float = 1.0) -> Field:
    pair = isinstance(bounds, Sequence | np.ndarray) and len(bounds) == 2
    numbers = pair and all(isinstance(bound, Real) for bound in bounds)
    if not (numbers and 1e-12 <= bounds[0] <= bounds[1] <= 1e12):
        raise InputError(
            Setting(name), f" is {bounds!r}; give (low, high) with 1e-12 <= low <= high <= 1e12, not exponents"
        )
    low, high = map(math.log2 if exponential else float, (bound / unit for bound in bounds))
    return Field(low, high, exponential)


def _breeding(settings: Settings, layout: Layout) -> Breeding:
    size, n_elites, genes = int(settings.population_size), int(settings.n_elites), layout.genes
    population = Setting("population_size", size)
    if n_elites >= size:
        raise InputError(Setting("n_elites", n_elites), " leaves no room for children in ", population, "; lower it")
    if size * layout.n_bits > MAX_POPULATION_BITS:
        most = MAX_POPULATION_BITS // layout.n_bits
        raise InputError(population, f" is past the limit of {most:,} for this many columns; lower it")
    density, rate = settings.initial_density, settings.mutation_rate
    if density == "auto":  # what is left if there is no time to guide the masks
        density = min(0.5, UNGUIDED_GENES / len(genes))
    return Breeding(
        population_size=size,
        n_elites=n_elites,
        initial_density=float(density),
        tournament=settings.selection == "tournament",
        uniform_crossover=settings.crossover == "uniform",
        crossover_rate=float(settings.crossover_rate),
        parameter_mutation_rate=1 / max(layout.parameter_bits, 10) if rate == "auto" else float(rate),
        mask_mutation_rate=None if rate == "auto" else float(rate),
    )


def _objective(settings: Settings, genes: Genes, metric: Metric, weight: float) -> Objective:
    n_features = len(genes) if settings.bands else int(genes.sizes.sum())  # a band is priced as one, however fine
    return Objective(
        metric,
        accuracy_weight=float(settings.accuracy_weight),
        feature_weight=weight,
        reciprocal=settings.feature_penalty == "reciprocal",
        cost_scale=float(genes.prices.sum() / n_features * min(n_features, PENALTY_WIDTH)),
    )


NO_GENE = -1


@dataclass(frozen=True, eq=False)
class GeneMap:
    genes: Genes
    feature_gene: NDArray[np.int32]  # (features,): NO_GENE for one that carries nothing or can never fit the cap
    kept: NDArray[np.bool_]  # (features,)

    def support(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return (mask[self.feature_gene] & (self.feature_gene != NO_GENE)) | self.kept

    def by_feature(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(self.kept, 1.0, shares[self.feature_gene] * (self.feature_gene != NO_GENE))


def map_genes(
    table: Table,
    variances: NDArray[np.float64],
    costs: Any,
    keep: Iterable[str | int] | None,
    groups: Any,
    max_features: int | None,
    bands: Sequence[Sequence[int]] = (),
) -> GeneMap:
    """`variances` has an entry per feature, which is 0 for one that was left out of the matrix."""
    unit = _units(table, groups, bands)
    kept = np.isin(unit, unit[column_positions(table, keep, "keep_features")])
    useful = np.bincount(unit, variances)[unit] > 0
    if not useful.any():
        raise InputError("no column can be used: each is constant, empty, or holds ids, dates or free text")
    room = table.n_columns if max_features is None else max_features
    if kept.sum() > room:
        names = _names(table, kept)
        raise InputError(
            Setting("keep_features"),
            f" holds {kept.sum()} columns ({names}), more than ",
            Setting("max_features", room),
        )
    useful &= kept | (np.bincount(unit)[unit] <= room - kept.sum())
    if not useful.any():
        raise InputError(
            Setting("max_features", room), " leaves no room for any usable column or group of columns; raise it"
        )

    feature_gene = np.full(table.n_columns, NO_GENE, np.int32)
    gene = feature_gene[useful] = np.unique(unit[useful], return_inverse=True)[1]
    genes = Genes(
        costs=np.bincount(gene, _costs(table, costs, useful)[useful]).astype(np.float64),
        sizes=np.bincount(gene).astype(np.int32),
        required=np.bincount(gene, kept[useful]) > 0,
        variances=np.bincount(gene, variances[useful]).astype(np.float64),
        max_size=int(min(room - np.count_nonzero(kept & ~useful), useful.sum())),
    )
    return GeneMap(genes, feature_gene, kept)


def _units(table: Table, groups: Any, bands: Sequence[Sequence[int]]) -> NDArray[np.intp]:
    """For each feature, the first feature of its group, or else of what is left of its band, or itself."""
    unit, seen = np.arange(table.n_columns), set[int]()
    for group in groups.values() if isinstance(groups, Mapping) else () if groups is None else groups:
        if np.isscalar(group):
            raise InputError(
                Setting("feature_groups"), f" holds {group!r}; give a list of lists of columns, as in [['a', 'b']]"
            )
        members = sorted(set(column_positions(table, group, "feature_groups")))
        if shared := seen.intersection(members):
            names = listed([table.name(position) for position in sorted(shared)])
            raise InputError(
                Setting("feature_groups"), f" overlap in {names}; merge those groups, or put each column in one"
            )
        seen.update(members)
        unit[members] = members[:1]
    for members in (sorted(set(band) - seen) for band in bands):
        unit[members] = members[:1]
    return unit


def _costs(table: Table, given: Any, needed: NDArray[np.bool_]) -> NDArray[np.float64]:
    if given is None:
        return np.ones(table.n_columns)
    if isinstance(given, str | os.PathLike):
        from gasvm_gpu.features.costs import read_costs

        given = read_costs(given)
    if isinstance(given, Mapping | pd.Series):
        by_position = {table.position(column, "feature_costs"): cost for column, cost in given.items()}
        absent = needed & ~np.isin(np.arange(table.n_columns), list(by_position))
        if absent.any():
            raise InputError(
                Setting("feature_costs"), f" has no cost for {_names(table, absent)}; give every column one"
            )
        given = [by_position.get(position, 1.0) for position in range(table.n_columns)]
    if (shape := np.asarray(given, dtype=object).shape) != (table.n_columns,):
        raise InputError(Setting("feature_costs"), f" has the shape {shape}, but X has {table.n_columns} columns")
    costs = pd.to_numeric(pd.Series(list(given)), errors="coerce").to_numpy(np.float64)
    for position in np.flatnonzero(~((costs >= 1e-100) & (costs <= 1e100))).tolist():
        name, cost = table.name(position), list(given)[position]
        raise InputError(
            Setting("feature_costs"), f" gives {name!r} the cost {cost}; costs must be positive, finite numbers"
        )
    return costs


def _names(table: Table, chosen: NDArray[np.bool_]) -> str:
    return listed([table.name(position) for position in np.flatnonzero(chosen).tolist()])
