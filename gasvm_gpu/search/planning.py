"""From the settings to a `Plan`: the genes, which are the bits of a mask, the ranges, and each "auto"."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Field, Genes, Layout
from gasvm_gpu.core.fitness import Metric, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import GENETIC_POPULATION, Settings, is_auto
from gasvm_gpu.engines.protocols import Plan
from gasvm_gpu.errors import InputError, Setting, listed
from gasvm_gpu.features.table import Table, column_positions
from gasvm_gpu.targets.target import Target

NO_GENE = -1
_KEPT, _COSTS, _GROUPS = ("keep_features", "covariates"), Setting("feature_costs"), Setting("feature_groups")
NARROW = 100  # features, at most. On a wider table each still costs a hundredth of feature_weight
MANY_DECISIONS = 100_000  # held-out rows times pairs of classes: past this, a batch's decision values take much memory
C_RANGE, _LARGEST_C = (2.0**-5, 2.0**10), 1e7
EPSILON_RANGE = 2.0**-8, 1.0  # in deviations of the target
# A table is collinear if less than this share of its variance lies beyond its first few principal components.
_USUAL_REST, _COMPONENTS, _COMPONENT_ROWS = 0.05, 5, 100
# A C that is large enough for such a table needs a solver whose time grows with the cube of the rows.
_MOST_COLLINEARITY, _ROWS_FOR_LARGE_C, _MOST_WITHOUT = 1000.0, 700, 30.0
RELATIVE_GAMMA_RANGE = (2.0**-6, 2.0**4)  # times 1 / the selected columns' summed variance
UNGUIDED_GENES = 12  # on in a first mask, on average, unless that is more than half
FEATURE_WEIGHT, PRICED_FEATURE_WEIGHT = 0.03, 0.12  # whoever gives costs wants to save on them
FINE_FEATURE_WEIGHT = 0.003  # on a narrow table without classes: R² shows gains too small to change a class
ISLAND_POPULATION, WIDE_ISLAND_POPULATION = 16, 30
MAX_POPULATION_BITS = 1 << 31


@dataclass(frozen=True, eq=False)
class GeneMap:
    genes: Genes
    feature_gene: NDArray[np.int32]  # (features,): NO_GENE for one that carries nothing or can never fit the cap
    kept: NDArray[np.bool_]  # (features,)
    covariates: NDArray[np.bool_]  # (genes,)

    def support(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return (mask[self.feature_gene] & (self.feature_gene != NO_GENE)) | self.kept

    def of_features(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """From one for each gene. A feature without a gene has 0."""
        return values[self.feature_gene] * (self.feature_gene != NO_GENE)


def map_genes(
    table: Table, variances: NDArray[np.float64], settings: Settings, bands: Sequence[Sequence[int]] = ()
) -> GeneMap:
    """`variances` has an entry per feature, which is 0 for one that was left out of the matrix."""
    unit = _units(table, settings.feature_groups, bands)
    wanted, covariates = (np.isin(unit, unit[column_positions(table, getattr(settings, name), name)]) for name in _KEPT)
    kept = wanted | covariates
    useful = np.bincount(unit, variances)[unit] > 0
    if not useful.any():
        raise InputError("no column can be used: each is constant, empty, or holds ids, dates or free text")
    room = settings.max_features or table.n_columns
    if kept.sum() > room:
        cause = f" holds {kept.sum()} columns ({_names(table, kept)}), more than "
        raise InputError(Setting(_KEPT[int(covariates.any())]), cause, Setting("max_features", room))
    useful &= kept | (np.bincount(unit)[unit] <= room - kept.sum())
    if not useful.any():
        raise InputError(
            Setting("max_features", room), " leaves no room for any usable column or group of columns; raise it"
        )

    feature_gene = np.full(table.n_columns, NO_GENE, np.int32)
    gene = feature_gene[useful] = np.unique(unit[useful], return_inverse=True)[1]
    genes = Genes(
        costs=np.bincount(gene, _costs(table, settings.feature_costs, useful)[useful]).astype(np.float64),
        sizes=np.bincount(gene).astype(np.int32),
        required=np.bincount(gene, kept[useful]) > 0,
        variances=np.bincount(gene, variances[useful]).astype(np.float64),
        max_size=int(min(room - np.count_nonzero(kept & ~useful), useful.sum())),
    )
    return GeneMap(genes, feature_gene, kept, np.bincount(gene, covariates[useful]) > 0)


def _units(table: Table, groups: Any, bands: Sequence[Sequence[int]]) -> NDArray[np.intp]:
    """For each feature, the first feature of its group, or else of what is left of its band, or itself."""
    unit, seen = np.arange(table.n_columns), set[int]()
    for group in groups.values() if isinstance(groups, Mapping) else () if groups is None else groups:
        if np.isscalar(group):
            raise InputError(_GROUPS, f" holds {group!r}; give a list of lists of columns, as in [['a', 'b']]")
        members = sorted(set(column_positions(table, group, "feature_groups")))
        if shared := seen.intersection(members):
            names = listed([table.name(position) for position in sorted(shared)])
            raise InputError(_GROUPS, f" overlap in {names}; merge those groups, or put each column in one")
        seen.update(members)
        unit[members] = members[:1]
    for members in (sorted(set(band) - seen) for band in bands):
        unit[members] = members[:1]
    return unit


def _costs(table: Table, given: Any, needed: NDArray[np.bool_]) -> NDArray[np.float64]:
    if given is None:
        return np.ones(table.n_columns)
    if isinstance(given, str | os.PathLike):
        from gasvm_gpu.features.reading import read_costs

        given = read_costs(given)
    if isinstance(given, Mapping | pd.Series):
        by_position = {table.position(column, "feature_costs"): cost for column, cost in given.items()}
        absent = needed & ~np.isin(np.arange(table.n_columns), list(by_position))
        if absent.any():
            raise InputError(_COSTS, f" has no cost for {_names(table, absent)}; give every column one")
        given = [by_position.get(position, 1.0) for position in range(table.n_columns)]
    if (shape := np.asarray(given, dtype=object).shape) != (table.n_columns,):
        raise InputError(_COSTS, f" has the shape {shape}, but X has {table.n_columns} columns")
    costs = pd.to_numeric(pd.Series(list(given)), errors="coerce").to_numpy(np.float64)
    for position in np.flatnonzero(~((costs >= 1e-100) & (costs <= 1e100))).tolist():
        name, cost = table.name(position), list(given)[position]
        raise InputError(_COSTS, f" gives {name!r} the cost {cost}; costs must be positive, finite numbers")
    return costs


def _names(table: Table, chosen: NDArray[np.bool_]) -> str:
    return listed([table.name(position) for position in np.flatnonzero(chosen).tolist()])


def settled(settings: Settings, genes: Genes, on_given_rows: bool) -> Settings:
    """With a strategy and a population's size."""
    settings = settings.with_strategy(on_given_rows)
    size = max(ISLAND_POPULATION if len(genes) <= NARROW else WIDE_ISLAND_POPULATION, 2 * settings.n_elites)
    return settings.meaning(population_size=GENETIC_POPULATION if settings.strategy == "genetic" else size)


def collinearity_of(matrix: Floats, settings: Settings) -> float:
    """1 for most tables. The columns of a spectrum are nearly equal, and its signal is in their small differences."""
    rows = matrix[:: len(matrix) // _COMPONENT_ROWS + 1]
    if settings.strategy == "genetic" or min(rows.shape) < 4 * _COMPONENTS:
        return 1.0
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0).clip(1e-12)
    variances = np.linalg.eigvalsh(rows @ rows.T)
    needed = _USUAL_REST * variances.sum() / max(variances[:-_COMPONENTS].sum(), 1e-12)
    most = _MOST_COLLINEARITY if len(matrix) <= _ROWS_FOR_LARGE_C else _MOST_WITHOUT
    return float(f"{np.clip(needed, 1, most):.1g}")


def make_plan(settings: Settings, genes: Genes, metric: Metric, target: Target, collinearity: float = 1.0) -> Plan:
    weight = settings.feature_weight
    if weight == "auto" and settings.feature_costs is not None and settings.feature_penalty == "linear":
        # By its cost alone a cheap column of noise would ride along for free, and cost accuracy.
        weight, genes = PRICED_FEATURE_WEIGHT, replace(genes, surcharge=float(genes.costs.sum() / genes.sizes.sum()))
    elif weight == "auto":
        fine = settings.strategy != "genetic" and genes.sizes.sum() <= NARROW and not target.has_classes
        weight = FINE_FEATURE_WEIGHT if fine else FEATURE_WEIGHT
    layout = _layout(settings, genes, target, collinearity)
    n_features = len(genes) if settings.bands else int(genes.sizes.sum())  # a band is priced as one, however fine
    cost_scale = float(genes.prices.sum() / n_features * min(n_features, NARROW))
    reciprocal = settings.feature_penalty == "reciprocal"
    objective = Objective(metric, float(settings.accuracy_weight), float(weight), reciprocal, cost_scale)
    return Plan(layout, _breeding(settings, layout), objective, settings.random_state)


def _layout(settings: Settings, genes: Genes, target: Target, collinearity: float) -> Layout:
    exponential, relative = settings.parameter_scale == "log", isinstance(settings.gamma_range, str)
    usual_C = C_RANGE[0], min(C_RANGE[1] * collinearity**2, _LARGEST_C)
    C = _field("C_range", usual_C if is_auto(settings.C_range) else settings.C_range, exponential)
    gamma = _field("gamma_range", RELATIVE_GAMMA_RANGE if relative else settings.gamma_range, exponential)
    epsilon, unit = None, abs(target.scale.spread)
    if not target.has_classes:
        given = settings.epsilon_range
        bounds = tuple(end * unit for end in EPSILON_RANGE) if isinstance(given, str) else given
        epsilon = _field("epsilon_range", bounds, exponential, unit)
        if bounds[0] > unit:
            cause = f" starts above the target's deviation, {unit:.3g}, so no error would count; lower it"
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
