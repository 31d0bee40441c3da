"""Finding rows that depend on each other. Split at random, they let a model recall a target and not predict it.

Each test asks whether related rows (of one id, next in time, or nearest in the columns) agree on the target more than
the columns explain. Their *discord* is the squared difference of their targets, which is 1 for rows drawn at random.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import InputError, Message, Notices, Setting, quoted
from gasvm_gpu.features.copies import row_hashes
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.roles import read_dates
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import words_of

Codes = NDArray[np.intp]

OVERRULE = Message("; if the rows are independent, give ", Setting("independent_rows", True, "--independent-rows"))
_GROUPS = Setting("groups")

_FEWEST_ROWS, _FEWEST_GROUPS, _FEWEST_CLUSTERS = 40, 20, 12
_END_COLUMNS, _MOST_COLUMNS, _MOST_CELLS = 30, 200, 3_000_000
_PROBES, _MOST_NEIGHBOURS, _MOST_CLUSTERED = 400, 64, 50_000
_STANDARD_ERRORS = 4
_RECALLED = 0.4  # the persistence of the target times that of the columns; with less, a neighbour tells little
_SERIES = 0.8  # columns that persist like this are a series, however the classes are ordered
_UNRELATED = 0.8  # a mean discord that is near enough to chance
_GAP = 1.45  # a ratio of distances. On a lattice, such as one of answers yes and no, they grow by up to the root of 2
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|subj|participant|person|respondent|speaker|donor|pid|mrn"
    r"|(animal|customer|client|user)(?=[\W_]*[a-z]))[\W_]*(id|no|nr|nbr|num|number|code|name|key)?\W*"
)
_ID_SUFFIX = re.compile(r"(?i:(^|[^a-z])id$)|[a-z](Id|ID)$|[A-Z]{3}ID$")
_BIRTH_NAME = re.compile(r"(?i)birth|born|dob")  # such a date gives an age, which may well predict
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp|time[\W_]?(step|index))")


@dataclass(frozen=True, eq=False)
class Dependence:
    """How rows were found to be related, where the user did not say."""

    notice: str
    groups: Codes | None = None  # (rows,)
    times: Codes | None = None  # (rows,)
    id_column: str | None = None  # the groups are its values, so it is no feature


@dataclass(frozen=True, eq=False)
class _Sample:
    """As much of a table as the tests need. Copies of a row count once."""

    rows: Codes  # in the table, ascending
    original: Codes  # for each of `Table.sampled_rows`, which of `rows` it is a copy of
    features: dict[int, Feature]  # by position in the table
    matrix: Floats  # (rows, encoded columns), standardised
    source: Codes  # (encoded columns,): the position in the table
    labels: NDArray[np.int32]  # (rows,), all 0 in a regression
    target: Floats  # (rows, classes or 1): squared distances between its rows are discords

    def discord(self, first: Codes, second: Codes) -> Floats:
        differences = self.target.take(first, axis=0) - self.target.take(second, axis=0)
        return np.einsum("...i,...i", differences, differences)

    def can_hold_out(self, groups: Codes) -> bool:
        """Not if a class lies in a few groups: those are kinds of case, which new rows will have too."""
        spans = np.bincount(np.unique(np.c_[self.labels, groups], axis=0)[:, 0])
        return bool(np.average(spans[self.labels] >= 5) >= 0.8)


def find_dependence(table: Table, labels: NDArray[np.int32], targets: Floats | None) -> Dependence | None:
    """Refuses rows that are related in a way that no split can respect."""
    if table.n_rows < _FEWEST_ROWS or not (sample := _sample(table, labels, targets)):
        return None
    if by_id := _by_id(table, sample):
        return by_id
    near = _Neighbours(sample)
    if near.stand_apart() and (clusters := _by_clusters(table, sample, near)):
        return clusters
    # Clusters that do not stand apart may be stretches of a series, and then weaker signs of one will do.
    if not near.only_nearest_agree(dimensions=2.2):
        return _by_time(table, sample, near, _RECALLED)
    return _by_time(table, sample, near, _RECALLED / 2) or _by_clusters(table, sample, near)


def column_of_groups(table: Table, groups: NDArray[Any]) -> Dependence | None:
    """The column that holds the user's `groups`, if it was left among the features."""
    codes = pd.factorize(groups)[0]
    for place in _end_columns(table) if _FEWEST_GROUPS <= codes.max() + 1 < len(codes) else ():
        starts = (words_of(table.column(place).iloc[:end]).codes for end in (_FEWEST_ROWS, None))  # most fail early
        if all(np.array_equal(pd.factorize(start)[0], codes[: len(start)]) for start in starts):
            name = table.name(place)
            return Dependence(f"column {quoted(name)} holds the groups, so it is no feature", id_column=name)
    return None


def _end_columns(table: Table) -> list[int]:
    """The first and the last columns, among which an id is looked for."""
    places = range(table.n_columns)
    return sorted({*places[:_END_COLUMNS], *places[-_END_COLUMNS:]})


def _sample(table: Table, labels: NDArray[np.int32], targets: Floats | None) -> _Sample | None:
    rows, places = table.sampled_rows(), np.arange(table.n_columns)
    n_spread = min(_MOST_COLUMNS, _MOST_CELLS // len(rows), len(places))
    spread = np.linspace(0, places[-1], n_spread).astype(np.intp)
    places = np.union1d(_end_columns(table), spread)
    part = table.select(places).take(rows)
    encoding = fit_encoding(part)
    used = encoding.usable & (encoding.widths <= _FEWEST_GROUPS)
    if not used.any():
        return None
    matrix = encoding.transform(part, used, Notices.silent())
    distinct = ~pd.Index(hashes := row_hashes(Table.of_numbers(matrix), until_distinct=True)).duplicated()
    if distinct.sum() < _FEWEST_ROWS:  # a coarse table, whose equal rows are no copies
        distinct[:], hashes = True, rows.astype(np.uint64)
    rows, matrix = rows[distinct], matrix[distinct]
    matrix = ((matrix - matrix.mean(axis=0)) / matrix.std(axis=0).clip(1e-100)).astype(np.float32)
    classes = labels[rows] % 16  # beyond 16, some share a column, which bounds the memory and hides little
    target = classes[:, None] == np.unique(classes) if targets is None else rankdata(targets[rows])[:, None]
    if not (chance := 2 * target.var(axis=0).sum()):
        return None
    features = dict(zip(places.tolist(), encoding.features, strict=True))
    source, original = np.repeat(places[used], encoding.widths[used]), pd.factorize(hashes)[0]
    return _Sample(rows, original, features, matrix, source, labels[rows], target / chance**0.5)


def _clearly_below(discords: Floats, others: Floats, share: float) -> bool:
    """Whether the mean of `discords` is under this share of the others', and the difference is no luck."""
    if min(len(discords), len(others)) < 10:
        return False
    error = np.sqrt(np.append(discords, others).var() * (1 / len(discords) + 1 / len(others)))
    return bool(discords.mean() < min(share * others.mean(), others.mean() - max(0.1, _STANDARD_ERRORS * error)))


def _possible_ids(table: Table, sample: _Sample) -> Iterator[tuple[int, Codes, bool]]:
    """End columns with many values that repeat: the place, the ranks (-1 for a gap), and whether all are whole."""
    places = np.array([place for place in _end_columns(table) if sample.features[place].kind != "date"], np.intp)
    ends = table.select(places).take(sample.rows)
    numbers = iter(ends.numbers(np.flatnonzero(ends.is_numeric)).T)
    for end, place in enumerate(places.tolist()):
        if ends.is_numeric[end]:
            values = next(numbers)
            codes = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        else:
            codes = words_of(ends.column(end)).codes
        sizes = np.bincount(codes[codes >= 0])
        if 5 <= len(sizes) < 0.9 * sizes.sum() and sizes.max() <= len(codes) / 3:
            yield place, codes, not (ends.is_numeric[end] and (values % 1 > 0).any())


def _by_id(table: Table, sample: _Sample) -> Dependence | None:
    """A column that is named as a subject's id, or else the one that best acts as one."""
    discords = ((_discord_within(table, sample, *each), each[0], each[2]) for each in _possible_ids(table, sample))
    discord, place, is_whole = min(discords, default=(np.inf, 0, False))
    # A measurement that is taken once for each subject, such as a height, marks them too, and is still of use.
    return None if discord == np.inf else _grouped_by(table, place, is_id=is_whole)


def _grouped_by(table: Table, place: int, is_id: bool) -> Dependence:
    name, column = table.name(place), table.column(place)
    codes = pd.factorize(column)[0] if table.is_numeric[place] else words_of(column).codes
    groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    cause = f"column {quoted(name)} marks {groups.max() + 1:,} subjects with several rows each"
    effect = "a subject's rows are kept on one side of every split" + ", and the column is no feature" * is_id
    return Dependence(Message(f"{cause}, so {effect}", OVERRULE), groups, id_column=name if is_id else None)


def _discord_within(table: Table, sample: _Sample, place: int, codes: Codes, is_code: bool) -> float:
    """Of rows that share a value, if the column acts as an id, and else infinite. An id's name puts it below 0."""
    feature, sizes = sample.features[place], np.bincount(codes[codes >= 0])
    if is_code and _SUBJECT_NAME.fullmatch(feature.name):
        return -np.inf
    is_named = is_code and bool(_ID_SUFFIX.search(feature.name))
    if len(sizes) < (10 if is_named else max(_FEWEST_GROUPS, sizes.sum() ** 0.5)):
        return np.inf
    random = np.random.default_rng(0)
    order = np.lexsort((random.random(len(codes)), codes))[len(codes) - sizes.sum() :]
    pairs = (np.diff(codes[order]) == 0) & (sizes[codes[order[1:]]] < 5 * sizes.mean())  # not a floor or a default
    first, second = order[:-1][pairs], order[1:][pairs]
    strangers = random.choice(order, len(first))
    if table.is_numeric[place] and not is_named:  # a measurement predicts as well from the next value as from this
        beside = np.where(codes[first] == len(sizes) - 1, -1, 1) + codes[first]
        strangers = order[sizes.cumsum()[beside] - 1 - random.integers(sizes[beside])]
    within, share = sample.discord(first, second), 0.6 if is_named else 0.35
    if not (_clearly_below(within, sample.discord(first, strangers), share) and sample.can_hold_out(codes)):
        return np.inf
    others = sample.matrix[:, sample.source != place]
    alike = np.count_nonzero(np.square(others[first] - others[second]).mean(axis=0) < 1) >= 2
    # A category with many rows that have nothing else in common simply predicts well.
    return within.mean() - is_named if alike or sizes.mean() <= 10 else np.inf


class _Neighbours:
    """The nearest rows to some of the sample's: (probes, 2 * largest), the nearest first."""

    def __init__(self, sample: _Sample) -> None:
        self._sample = sample
        # Subjects outnumber the rows of any one. Larger clusters are kinds of case, which new rows will have too.
        largest = min(int(len(sample.rows) ** 0.5), _MOST_NEIGHBOURS)
        self.probes = np.random.default_rng(0).permutation(len(sample.rows))[:_PROBES]
        search = NearestNeighbors(n_neighbors=2 * largest + 1, algorithm="brute").fit(sample.matrix)
        self.distances, self.rows = (each[:, 1:] for each in search.kneighbors(sample.matrix[self.probes]))
        self.discords = discords = sample.discord(self.probes[:, None], self.rows)
        self.nearest, self.far = discords[:, 0], discords[:, largest:].ravel()
        self.middle = discords[:, max(2, largest // 4) : largest // 2 + 1].mean()
        # Among rows that are spread evenly over D dimensions, `growth` is exponential with mean 1 / D.
        steps = np.diff(np.log(self.distances.clip(1e-6)), axis=1)
        growth = steps * np.arange(1, 2 * largest)
        self._dimensions = 1 / max(growth[:, largest - 1 :].mean(), 1e-3)
        self._clumping = self._dimensions * max(growth[:, :end].mean() for end in (largest // 2, largest))
        gaps = ((steps > np.log(_GAP)) & (self._dimensions * growth > 6))[:, :largest]
        self._isolated = isolated = np.flatnonzero(gaps.any(axis=1))
        self._beyond_gap = discords[isolated, gaps[isolated].argmax(axis=1) + 1]

    @cached_property
    def _by_chance(self) -> "_Neighbours":
        """With each column shuffled by itself. Coarse or skewed columns make clumps of independent rows too."""
        sample, random = self._sample, np.random.default_rng(0)
        parts = [random.permutation(sample.matrix[:, sample.source == place]) for place in np.unique(sample.source)]
        return _Neighbours(replace(sample, matrix=np.hstack(parts)))

    def stand_apart(self) -> bool:
        """Whether a gap surrounds the nearest rows of many probes, and agreement ends at it."""
        third, n_isolated = len(self.probes) / 3, len(self._isolated)
        ends = n_isolated >= third and _clearly_below(self.nearest[self._isolated], self._beyond_gap - 0.3, 1)
        return ends and n_isolated >= third + len(self._by_chance._isolated) / 2

    def only_nearest_agree(self, dimensions: float) -> bool:
        """Whether the rows clump, and agreement ends with the nearest. In few dimensions a true pattern can do that."""
        far, little = self.far.mean(), 0.3 * (self.far.mean() - self.nearest.mean())
        if not (1 - far < little and self._dimensions >= dimensions and _clearly_below(self.nearest, self.far, 0.75)):
            return False
        clumping = self._clumping / self._by_chance._clumping
        return clumping > 1.5 or (clumping > 1.12 and far - self.middle < little)

    def agree_across(self, times: Codes) -> bool:
        """Whether rows that are alike agree about as well when they are far apart in time: the columns do explain."""
        distant = np.abs(times[self.rows] - times[self.probes, None]) > times.max() / 10
        discords = np.where(distant.any(axis=1), self.discords[np.arange(len(distant)), distant.argmax(axis=1)], 1)
        return bool(discords.mean() < min(0.3, 2 * self.nearest.mean() + 0.05))


def _by_clusters(table: Table, sample: _Sample, near: _Neighbours) -> Dependence | None:
    """Groups of rows that lie close, such as a patient's visits. Only the clusters' width comes from the targets."""
    cause = "the rows come in small clusters that share their target, as repeated measurements of one subject do"
    way_on = Message("; name each row's subject with ", _GROUPS, OVERRULE)
    if table.n_rows > _MOST_CLUSTERED:
        if by_column := _by_shared_code(table, sample, near):
            return by_column
        raise InputError(f"{cause}, and there are too many to find them all", way_on)
    order, unrelated = np.argsort(near.distances, axis=None), (near.nearest.mean() + 3 * near.far.mean()) / 4
    width = near.distances.ravel()[order][np.cumsum(near.discords.ravel()[order] - unrelated).argmin()]
    groups = _clusters(sample.matrix, width)
    if groups.max() + 1 < _FEWEST_CLUSTERS or not sample.can_hold_out(groups):
        return None
    outside = (groups[near.rows] != groups[near.probes, None]).argmax(axis=1)
    still_agree = _clearly_below(near.discords[np.arange(len(outside)), outside], near.far, 0.75)
    if still_agree and near.only_nearest_agree(dimensions=3.5):
        if by_column := _by_shared_code(table, sample, near):
            return by_column
        if near.middle > _UNRELATED:  # otherwise rows agree well beyond a cluster, which is a true pattern
            raise InputError(f"{cause}, and they overlap, so no split can keep them apart", way_on)
    notice = f"{cause}, so each of the {groups.max() + 1:,} clusters is kept on one side of every split"
    return Dependence(Message(notice, OVERRULE), groups[sample.original])


def _by_shared_code(table: Table, sample: _Sample, near: _Neighbours) -> Dependence | None:
    """Where the clusters cannot be found, a column of codes may still hold each of them whole."""
    for place, codes, is_whole in _possible_ids(table, sample):
        is_shared = np.mean(codes[near.probes] == codes[near.rows[:, 0]]) >= 0.95
        if is_whole and codes.max() >= 9 and is_shared and sample.can_hold_out(codes):
            return _grouped_by(table, place, is_id=True)
    return None


def _clusters(matrix: Floats, width: float) -> Codes:
    """Average linkage: clusters that are each other's nearest merge, while their rows are within `width`."""
    cluster = np.arange(len(matrix))
    while cluster.max() > 0:
        members = pd.DataFrame(matrix).groupby(cluster)
        centres, radii = members.mean().to_numpy(), np.sqrt(members.var(ddof=0).sum(axis=1).to_numpy())
        search = NearestNeighbors(n_neighbors=2).fit(np.c_[centres, radii])
        (distances, found), own = search.kneighbors(np.c_[centres, 0 * radii]), np.arange(len(centres))
        other = own, (found[:, 0] == own) * 1
        nearest, distance = found[other], np.hypot(distances[other], radii)
        merging = (nearest[nearest] == own) & (np.maximum(distance, distance[nearest]) <= width)
        if not merging.any():
            break
        cluster = np.unique(np.where(merging, np.minimum(own, nearest), own), return_inverse=True)[1][cluster]
    return cluster


def _by_time(table: Table, sample: _Sample, near: _Neighbours, least: float) -> Dependence | None:
    """The target moves little from one moment to the next, and some column tells the time."""
    for name, times in _orders(table, sample):
        moments, target, matrix = times[sample.rows], sample.target, sample.matrix
        if name:
            target, matrix = (pd.DataFrame(each).groupby(moments).mean().to_numpy() for each in (target, matrix))
        if len(target) < _FEWEST_ROWS or (target.shape[1] == 1 and _is_sorted(target).all()):
            continue
        erratic = matrix[:, _persistence(matrix) < 0.3]
        rest = _unexplained(target, erratic) if 5 * erratic.shape[1] < len(target) else target
        lasting = np.average(_persistence(rest), weights=rest.var(axis=0) + 1e-12)
        if lasting < max(least, _STANDARD_ERRORS / len(target) ** 0.5):
            continue
        telling = _persistence_of_columns(matrix, target)
        if not name and (lasting * telling < least or near.agree_across(moments)):
            continue
        order = f"in the order of column {quoted(name)}" if name else "as they stand"
        cause = f"{order}, the rows are a series in which each resembles the one before"
        labels = sample.labels[np.argsort(moments, kind="stable")]
        if np.isin(labels, np.intersect1d(labels[: len(labels) // 2], labels[-len(labels) // 5 :])).mean() >= 0.8:
            notice = Message(f"{cause}, so every split predicts later rows from earlier ones", OVERRULE)
            return Dependence(notice, times=times)
        if telling >= _SERIES:  # otherwise the table is merely sorted by class
            cause += ", but a class occurs only early or late, so no split in time can measure it"
            raise InputError(f"{cause}; name each row's recording with ", _GROUPS, OVERRULE)
    return None


def _persistence_of_columns(matrix: Floats, target: Floats) -> float:
    """How well the columns tell the time, apart from those that the rows were sorted by or that sweep a grid."""
    steps, is_sorted = np.diff(matrix, axis=0), _is_sorted(matrix)
    moving = matrix[:, ~is_sorted & (np.isclose(steps[1:], steps[:-1], atol=1e-4).mean(axis=0) < 0.4)]
    known = np.c_[target, matrix[:, is_sorted]]
    ranked = np.sort(_persistence(_unexplained(moving, np.c_[known, known**2, known**3])))[::-1]
    many = ranked[max(1, len(ranked) // 4)] if len(ranked) > 1 else 0.0
    return float(ranked[0] if len(ranked) and ranked[0] > 0.95 else many)


def _is_sorted(series: Floats) -> NDArray[np.bool_]:
    steps = np.diff(series, axis=0)
    return np.asarray((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))


def _unexplained(series: Floats, known: Floats) -> Floats:
    known = np.c_[known, np.ones(len(known))]
    return series - known @ np.linalg.lstsq(known, series, rcond=1e-6)[0]


def _persistence(series: Floats) -> Floats:
    """(columns,): the correlation of each with its own next value."""
    variance = series.var(axis=0)
    return (variance - np.square(np.diff(series, axis=0)).mean(axis=0) / 2) / (variance + 1e-6)


def _orders(table: Table, sample: _Sample) -> Iterator[tuple[str, Codes]]:
    """Each column of dates or of row numbers with its ranks, and last the rows' own order, which has no name."""
    for place, feature in sorted(sample.features.items(), key=lambda item: item[1].kind != "date"):
        is_date = feature.kind == "date"
        counts_rows = feature.high - feature.low == table.n_rows - 1 and table.column(place).is_unique
        is_time = is_date or (feature.kind == "numeric" and (counts_rows or _TIME_NAME.fullmatch(feature.name)))
        if not is_time or _BIRTH_NAME.search(feature.name):
            continue
        if not _TIME_OF_DAY.match(str((column := table.column(place)).iloc[0])):
            with suppress(InputError):  # gaps, or days that could be months
                values: Any = read_dates(column, "") if is_date and column.dtype.kind == "O" else column
                if (times := pd.factorize(values, sort=True)[0]).min() == 0:
                    yield feature.name, times
    yield "", np.arange(table.n_rows)
