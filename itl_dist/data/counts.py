"""How often each value of a column of categories occurs, in Arrow arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array
from itl_dist.data.columns import MAX_CODES, kind_of, texts
from itl_dist.data.spelling import MISSING, are_booleans, are_case_variants, fold_all, tidy_all

_MOST_BOOLEAN_SPELLINGS = 256


@dataclass(frozen=True, eq=False)
class Counts:
    """Distinct ``values`` and the ``rows`` of each. ``unnamed`` more values have one row each."""

    values: pa.Array
    rows: Array
    unnamed: int = 0

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Counts":
        """The counts of the values that are neither missing nor blank."""
        found = pc.value_counts(texts(column).drop_null())
        found = found.filter(pc.not_equal(pc.utf8_trim_whitespace(found.field(0)), ""))
        return cls(found.field(0), found.field(1).to_numpy())

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> "Counts":
        """The sum of some counts, with the values in the order of their first appearance."""
        coded = pa.concat_arrays([part.values for part in parts]).dictionary_encode()
        rows = np.bincount(coded.indices, np.concatenate([part.rows for part in parts]))
        return cls(coded.dictionary, rows.astype(np.int64), sum(part.unnamed for part in parts))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Counts":
        """The counts of some values alone."""
        positions = np.arange(len(self))[chosen]
        return Counts(self.values.take(positions), self.rows[positions])

    @property
    def total(self) -> int:
        """The rows that have a value."""
        return int(self.rows.sum()) + self.unnamed

    def occurring(self, times: int) -> int:
        """The number of values that have exactly so many rows."""
        return int((self.rows == times).sum()) + self.unnamed * (times == 1)

    def repeated(self) -> "Counts":
        """The same counts, with no names for the values that occur once."""
        return replace(self[self.rows > 1], unnamed=self.occurring(1))

    @cached_property
    def booleans(self) -> bool:
        """Whether the values are booleans, apart from words for missing."""
        if self.unnamed or len(self) > _MOST_BOOLEAN_SPELLINGS:
            return False
        return are_booleans({*tidy_all(self.values).to_pylist()} - MISSING)

    @cached_property
    def tidied(self) -> "Counts":
        """The counts of the `tidy` values, the most frequent first."""
        tidy = replace(self, values=tidy_all(self.values))
        return (tidy if tidy.values.equals(self.values) else Counts.join([tidy]))._ranked()

    @cached_property
    def twins(self) -> list[tuple[Array, bool]]:
        """The positions of each group that `fold` makes equal, and whether it is one value."""
        group = fold_all(self.values).dictionary_encode().indices.to_numpy()
        shared = np.flatnonzero(np.bincount(group)[group] > 1)
        shared = shared[np.argsort(group[shared], kind="stable")]
        groups = np.split(shared, np.flatnonzero(np.diff(group[shared])) + 1) if len(shared) else []
        return [
            (places, are_case_variants(self.values.take(places).to_pylist(), self.rows[places]))
            for places in groups
        ]

    @cached_property
    def merged(self) -> "Counts":
        """`tidied`, with rare slips of case added to the usual spelling."""
        tidied, rows = self.tidied, self.tidied.rows.copy()
        for places in (places for places, same in tidied.twins if same):
            rows[places[0]], rows[places[1:]] = rows[places].sum(), 0
        if rows.all():
            return tidied
        return replace(Counts(tidied.values, rows)[rows > 0], unnamed=self.unnamed)._ranked()

    def _ranked(self) -> "Counts":
        table = pa.table({"rows": self.rows, "value": self.values})
        order = pc.sort_indices(table, [("rows", "descending"), ("value", "ascending")])
        return replace(self[order.to_numpy()], unnamed=self.unnamed)


class Tally:
    """A running sum of counts, in a few times the memory of its distinct values."""

    def __init__(self) -> None:
        self._parts = [Counts(pa.array([], pa.large_string()), np.empty(0, np.int64))]

    def __len__(self) -> int:
        """The distinct values so far, or fewer while some counts wait to be added."""
        return len(self._parts[0])

    def add(self, counts: Counts) -> None:
        """Counts wait until they outnumber the sum, so that this takes linear time in all."""
        self._parts.append(counts)
        if sum(map(len, self._parts[1:])) > len(self) or len(self._parts) > 64:
            self.sum()

    def sum(self) -> Counts:
        """All that was added."""
        if len(self._parts) > 1:
            self._parts = [Counts.join(self._parts)]
        return self._parts[0]


def count_categories(table: pa.Table, names: Iterable[str]) -> dict[str, Counts]:
    """The counts of each named column that has categories, and at most `MAX_CODES` of them."""
    named = (name for name in names if kind_of(name, table[name].type) == "category")
    found = ((name, Counts.of(table[name])) for name in named)
    return {name: counts for name, counts in found if len(counts) <= MAX_CODES}
