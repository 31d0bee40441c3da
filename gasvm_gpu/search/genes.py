"""From the columns and the constraints on them to genes: the bits of a mask."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Genes
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.features.table import Table, column_positions
from gasvm_gpu.wording import listed

NO_GENE = -1
_KEPT = ("keep_features", "covariates")
_COSTS, _GROUPS = Setting("feature_costs"), Setting("feature_groups")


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
