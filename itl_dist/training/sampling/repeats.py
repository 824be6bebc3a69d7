"""Rows that belong together although no column says so: copies, and the visits of one subject.

If such rows lay on both sides of a split, a model would be judged on what it has memorised. They
show as rows that are equal in some columns far more often than chance allows. Inputs with few
values are equal by chance, and new rows will repeat them too, so those stay separate observations.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.stats import rankdata

from itl_dist._util.hashing import mix, uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import days, kind_of, numbers, texts
from itl_dist.training.job import Job

_MOST_COLUMNS = 128
_MOST_ROWS, _MOST_CELLS = 100_000, 2**20
_FEWEST_GROUPS, _FEWEST_PAIRS = 30, 10
_LEAST_COPIED = 0.1
"""A smaller share of rows with a twin moves a coverage by two points at most."""
_LEAST_REVISITED = 0.5
"""Among the many subsets of columns, some are equal in a smaller share of the rows by accident."""
_ODDS = 30
"""Rows must be equal this many times as often as independent columns would make them."""
_LARGEST_GROUP, _LARGEST_NAMED_GROUP = 50, 10
"""More rows than this to a group are those of a shop or a sensor, which new rows will share. The
second limit holds where a category names each group, since that asks for a separate effect."""
_LEAST_AGREEMENT = 0.3
"""Rows that differ in some inputs leak only if the ranks of their targets correlate this much."""


def repeats_in(job: Job) -> tuple[str, ...]:
    """`find_repeats` on a sample of the job's source."""
    roles, total = job.roles, job.source.rows
    inputs = _some(roles.inputs)
    columns = [*inputs, *filter(None, [roles.target])]
    draw = functools.partial(_draw, _row_limit(len(inputs)) / total)
    sample = pa.concat_tables(job.executor.scan(job.source, columns, draw))
    return find_repeats(sample, inputs, roles.target, total)


def find_repeats(
    sample: pa.Table, inputs: Sequence[str], target: str | None, total: int
) -> tuple[str, ...]:
    """The columns in which rows that belong together are equal, or none if rows are independent.

    Any leading part of ``sample`` must be a random sample of the ``total`` rows.
    """
    inputs = _some(inputs)
    sample = sample[: _row_limit(len(inputs))]
    if len(sample) < _FEWEST_GROUPS:
        return ()
    names = [*inputs, *filter(None, [target])]
    columns = {name: _Values.of(sample[name], name) for name in names}
    share = len(sample) / total
    for key, least in dict(_candidates(columns, inputs, target)).items():
        groups = _Groups.of([columns[name] for name in key])
        if not groups.are_repeats(share, least):
            continue
        partial = target is not None and not {*inputs} <= {*key} and target not in key
        if not partial or groups.agreement(columns[str(target)]) >= _LEAST_AGREEMENT:
            return tuple(sorted(key))
    return ()


@dataclass(frozen=True)
class _Values:
    """A column's ``distinct`` values in order, and each row's position among them."""

    distinct: Array
    codes: Array
    is_category: bool

    @classmethod
    def of(cls, values: pa.ChunkedArray, name: str) -> "_Values":
        kind, what = kind_of(name, values.type), f"column {name!r}"
        if kind == "category":
            coded = texts(values).combine_chunks().dictionary_encode()
            plain = coded.indices.fill_null(-1).to_numpy()
        else:
            plain = numbers(values, what) if kind == "number" else days(values, what)
        distinct, codes = np.unique(plain, return_inverse=True)
        return cls(distinct[~np.isnan(distinct)], codes, kind == "category")

    def coarser(self) -> Array:
        """Codes under which values within a few steps of their precision are equal."""
        if self.is_category or len(self.distinct) < 10:
            return self.codes
        apart = np.diff(self.distinct)
        cells = np.floor((self.distinct - self.distinct[0]) / (3 * np.quantile(apart, 0.02)))
        return np.asarray(np.r_[0, np.cumsum(np.diff(cells) > 0), -1][self.codes])

    def chance(self, rows: Array) -> float:
        """The probability that two unrelated rows are equal here, from one row of each group.

        Where these never are, it is the precision of the values over their spread.
        """
        counts = np.bincount(self.codes[rows])
        seen = counts @ (counts - 1.0) / len(rows) ** 2
        if len(self.distinct) < 4:
            return max(float(seen), 0.25)
        quarter = len(self.distinct) // 4
        spread = 2 * (self.distinct[-1 - quarter] - self.distinct[quarter])
        return min(max(float(seen), float(np.diff(self.distinct).min() / spread)), 1.0)


@dataclass(frozen=True)
class _Groups:
    """The sets of rows that are equal in some columns: a key for each row, and their sizes."""

    columns: Sequence[_Values]
    keys: Array
    sizes: Array

    @classmethod
    def of(cls, columns: Sequence[_Values]) -> "_Groups":
        keys = _combined([column.codes for column in columns])
        return cls(columns, keys, np.unique(keys, return_counts=True)[1])

    def are_repeats(self, share: float, least: float) -> bool:
        """Whether the groups are many, small and no accident, in this ``share`` of all rows.

        They must hold the share ``least`` of the rows.
        """
        rows, count = len(self.keys), len(self.sizes)
        sizes = self.sizes[self.sizes > 1]
        if count < _FEWEST_GROUPS or len(sizes) < _FEWEST_PAIRS:
            return False
        # One large group, such as the rows that are all zeros, says nothing about the others.
        sizes = np.minimum(sizes, np.quantile(sizes, 0.9))
        twins = sizes @ (sizes - 1) / rows
        named = any(
            column.is_category and len(column.distinct) > 0.9 * count for column in self.columns
        )
        largest = _LARGEST_NAMED_GROUP if named else _LARGEST_GROUP
        if sizes.sum() / rows / share < least or 1 + twins / share > min(largest, count):
            return False
        firsts = np.unique(self.keys, return_index=True)[1]
        if twins < _ODDS * rows * np.prod([column.chance(firsts) for column in self.columns]):
            return False
        # Columns that depend on each other are often equal together too, but then as many rows
        # are nearly equal. Few groups of true repeats merge when their values are rounded.
        merged = count - len(
            np.unique(_combined([column.coarser()[firsts] for column in self.columns]))
        )
        return merged < 0.5 * len(sizes)

    def agreement(self, target: _Values) -> float:
        """The rank correlation between the targets of two rows of one group."""
        ranks = rankdata(target.codes)
        first, second = _equal_pairs(self.keys)
        return float(1 - np.mean((ranks[first] - ranks[second]) ** 2) / (2 * ranks.var() or 1))


def _candidates(
    columns: Mapping[str, _Values], inputs: Sequence[str], target: str | None
) -> Iterator[tuple[tuple[str, ...], float]]:
    """Sets of columns that may mark a subject, and then those that may mark a copy.

    Each comes with the least share of the rows that must have a twin in it.
    """
    rows = len(columns[inputs[0]].codes)
    # A row's number, or the time of its export, differs even between copies.
    shared = [name for name in inputs if rows - columns[name].codes.max() > _FEWEST_PAIRS]
    if not shared:
        return
    finest = sorted(shared, key=lambda name: -len(columns[name].distinct))[:3]
    anchors = [[name] for name in finest] + [finest[:2], finest[1:]] * (len(finest) == 3)
    for anchor in anchors:
        keys = _combined([columns[name].codes for name in anchor])
        first, second = (rows[:2000] for rows in _equal_pairs(keys))
        if len(first) >= _FEWEST_PAIRS:
            codes = {name: columns[name].codes for name in shared}
            same = (
                name
                for name, values in codes.items()
                if np.mean(values[first] == values[second]) > 0.8
            )
            yield tuple(same), _LEAST_REVISITED
    yield tuple(shared), _LEAST_COPIED
    if target is not None:
        yield (*shared, target), _LEAST_COPIED


def _combined(codes: Sequence[Array]) -> Array:
    """Equal keys for rows that have the same codes in every array."""
    keys = np.zeros(len(codes[0]), np.uint64)
    for values in codes:
        keys = mix(keys ^ values.astype(np.uint64))
    return keys


def _equal_pairs(keys: Array) -> tuple[Array, Array]:
    """Pairs of rows with equal keys: each row with the next of its group."""
    order = np.argsort(keys)
    equal = keys[order[1:]] == keys[order[:-1]]
    return order[:-1][equal], order[1:][equal]


def _some(inputs: Sequence[str]) -> list[str]:
    """Rows that are equal in this many columns, beyond chance, are equal in the rest."""
    return sorted(inputs)[:: -(-len(inputs) // _MOST_COLUMNS)]


def _row_limit(columns: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // columns)


def _draw(share: float, table: pa.Table, start: int) -> pa.Table:
    return table.filter(uniform(start + np.arange(len(table)), 0) < share)
