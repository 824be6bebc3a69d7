"""From named, typed columns to the numeric matrix that the bases read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array, record
from itl_dist.data.calendar import month_days
from itl_dist.data.columns import (
    MAX_CODES,
    Kind,
    check_column_count,
    days,
    kind_of,
    match_columns,
    numbers,
    texts,
    words,
)
from itl_dist.data.counts import Counts
from itl_dist.data.dictionary import Dictionary
from itl_dist.data.extents import Extents, Strays, outside
from itl_dist.data.privacy import storable
from itl_dist.data.spelling import BOOLEANS, MISSING

YEAR_DAYS = 365.2425
RARE = "(rare or new)"


@dataclass(frozen=True)
class Field:
    """One column of the encoded matrix, in which NaN means missing.

    A category holds its code, from 0 for the most frequent up to ``categories - 1``. A
    ``trend`` is time itself, and it is ``steady`` if the target follows it in a line. Answers
    must rise with a field whose ``sign`` is 1, and fall with one whose ``sign`` is -1.
    """

    column: str
    categories: int = 0
    period: float = 0.0
    trend: bool = False
    steady: bool = False
    sign: int = 0


@record("value_effects")
class ValueEffects:
    """All the stored ``values`` of a column, the most frequent first, and a summary of each.

    A row of ``table`` holds a value's mean residual, shrunk towards 0, and the share by which it
    was shrunk. One last row, (0, 1), is for what is new or missing.
    """

    values: Dictionary
    table: Annotated[Array, "value value_summary"]

    def __call__(self, positions: Array) -> list[Array]:
        """The two fields, each (n,), for positions in ``values`` that may be NaN."""
        return list(self.table[np.fmin(positions, len(self.values)).astype(np.intp)].T)


@record("column")
class Column:
    """An input column as it was in training.

    A ``boolean`` one has the categories no and yes, whose codes are used as numbers. A number with
    ``codes`` is learned as a category as well, with those values in that order.

    ``rare_share`` of the values were too rare to be stored. If there were any, they make one last
    category, which new values join. In a column with ``effects``, so do all but the first of those
    values, and two more fields tell them apart.
    """

    name: str
    kind: Kind
    categories: Annotated[Array | None, "category"] = None
    zone: str | None = None
    seasonal: bool = False
    boolean: bool = False
    codes: Annotated[Array | None, "code"] = None
    monthly: bool = False
    steady: bool = False
    rare_share: float = 0.0
    effects: ValueEffects | None = None

    @classmethod
    def of_categories(cls, name: str, counts: Counts, kept: Counts | None = None) -> "Column":
        """A code for each `Counts.merged` value, or for the first of those that are ``kept``."""
        merged = counts.merged
        if merged.booleans:
            present = [value for value in merged.values.to_pylist() if value not in MISSING]
            spelled = {BOOLEANS[word.lower()]: word for word in reversed(present)}
            pair = [spelled.get(False, "false"), spelled.get(True, "true")]
            return cls(name, "category", np.array(pair, dtype=object), boolean=True)
        kept = merged if kept is None else kept[:MAX_CODES]
        rare_share = (merged.total - kept.total) / max(merged.total, 1)
        return cls(name, "category", np.array(kept.values, object), rare_share=rare_share)

    @property
    def has_rare(self) -> bool:
        """Whether one last category stands for rare and new values."""
        return self.rare_share > 0 or self.effects is not None

    @property
    def labels(self) -> Array | None:
        """The name of each code of a column of categories."""
        if self.categories is None or not self.has_rare:
            return self.categories
        return np.append(self.categories, RARE)

    @property
    def fields(self) -> list[Field]:
        """A timestamp becomes time of day, weekday and trend.

        If seasonal, time of year follows, and if monthly, the days since and until a month's ends.
        """
        if self.kind != "timestamp":
            count = 0 if self.labels is None or self.boolean else len(self.labels)
            coded = [] if self.codes is None else [Field(self.name, len(self.codes))]
            summary = [Field(self.name)] * (2 if self.effects else 0)
            return [Field(self.name, count, steady=self.steady), *coded, *summary]
        cycles = [Field(self.name, period=24), Field(self.name, period=7)]
        season = [Field(self.name, period=YEAR_DAYS)] if self.seasonal else []
        month = [Field(self.name)] * (2 * self.monthly)
        return [*cycles, Field(self.name, trend=True, steady=self.steady), *season, *month]

    @property
    def known(self) -> Dictionary:
        """Every stored value of a column of categories."""
        return self.effects.values if self.effects else self._coded

    @cached_property
    def _coded(self) -> Dictionary:
        return Dictionary.of(pa.array(self.categories, pa.large_string()))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def category_fields(self, positions: Array) -> list[Array]:
        """The fields for positions in `known`. One past the last is new, and NaN is missing."""
        if self.effects is None or self.categories is None:
            return [positions]
        return [np.minimum(positions, len(self.categories)), *self.effects(positions)]

    def _positions(self, text: pa.ChunkedArray) -> tuple[Array, list[str]]:
        found = self.known.find(text)
        if np.count_nonzero(new := np.isnan(found)) == text.null_count:
            return found, []
        new &= words(text).is_valid().to_numpy(zero_copy_only=False)
        if self.has_rare:
            found = np.where(new, len(self.known), found)
        if self.rare_share and new.sum() <= 3 * (self.rare_share * len(new) + 1):
            return found, []  # Training had about as many.
        return found, text.filter(new).to_pylist()

    def _numbers(self, values: Array) -> tuple[list[Array], list[str]]:
        if self.codes is None:
            return [values], []
        found = pc.index_in(pa.chunked_array([values + 0.0]), pa.array(self.codes + 0.0))
        codes = numbers(found, self.name)
        new = values[np.isnan(codes) & ~np.isnan(values)]
        return [values, codes], pa.array(new).cast(pa.string()).to_pylist()

    def encode(self, values: pa.ChunkedArray) -> tuple[list[Array], list[str]]:
        """One array for each field, and the new category values, if they deserve a notice."""
        what = f"column {self.name!r}"
        if self.kind == "number":
            return self._numbers(numbers(values, what))
        if self.kind == "category":
            positions, unseen_categories = self._positions(texts(values))
            return self.category_fields(positions), unseen_categories
        elapsed = days(values, what, self.zone)
        date = np.floor(elapsed)
        season = [date % YEAR_DAYS] if self.seasonal else []
        month = month_days(date) if self.monthly else []
        # 1 January 1970 was a Thursday, and weekday 0 is Monday.
        return [np.round((elapsed - date) * 24, 8), (date + 3) % 7, date, *season, *month], []


@record("encoder")
class Encoder:
    """The input columns of a model, matched by name, whatever its case and spacing."""

    columns: tuple[Column, ...]
    extents: Extents | None = None

    @classmethod
    def learn(
        cls, sample: pa.Table, names: Sequence[str], counts: Mapping[str, Counts]
    ) -> "Encoder":
        """Take types from a sample of the rows, and categories from the counts over all."""
        check_column_count(len(names))
        columns = []
        for name in names:
            values = sample[name]
            kind = kind_of(name, values.type)
            if kind == "category":
                kept = storable(counts[name].merged)
                columns.append(Column.of_categories(name, counts[name], kept))
            elif kind == "timestamp":
                elapsed = days(values, f"column {name!r}")
                span = np.fmax.reduce(elapsed) - np.fmin.reduce(elapsed)
                zone = getattr(values.type, "tz", None)
                columns.append(Column(name, kind, zone=zone, seasonal=bool(span > 1.5 * YEAR_DAYS)))
            else:
                columns.append(Column(name, kind))
        return cls(tuple(columns))

    @cached_property
    def names(self) -> list[str]:
        """The columns, in training order."""
        return [column.name for column in self.columns]

    @cached_property
    def numeric(self) -> bool:
        """Whether a numeric array needs no encoding."""
        return all(column.kind == "number" and column.codes is None for column in self.columns)

    @cached_property
    def fields(self) -> list[Field]:
        """What each column of the encoded matrix holds."""
        return [field for column in self.columns for field in column.fields]

    @cached_property
    def main_fields(self) -> Array:
        """For each column, the position of the field that holds its value, or its date."""
        return np.asarray(self._starts[:-1] + [2 * (c.kind == "timestamp") for c in self.columns])

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(len(column.fields) for column in self.columns)])

    @cached_property
    def _near(self) -> Array:
        return self.extents.near() if self.extents else np.empty((0, 2))

    def column(self, name: str) -> Column:
        """The column of exactly this name."""
        return self.columns[self.names.index(name)]

    def positions(self, names: Sequence[str]) -> Array:
        """The `main_fields` of some columns."""
        return np.asarray(self.main_fields[[self.names.index(name) for name in names]])

    def fields_with_time(self, time: str | None) -> list[Field]:
        """`fields`, in which a time column of plain numbers is a trend, as a timestamp's is."""
        fields = list(self.fields)
        if time in self.names:
            main = self.main_fields[self.names.index(time)]
            fields[main] = replace(fields[main], trend=True)
        return fields

    def encode(self, table: pa.Table) -> tuple[Array, dict[str, Counter[str]]]:
        """The screened matrix (n, fields), and by column the unseen categories."""
        names = match_columns(table.column_names, self.names)
        X, unseen = self.encode_columns([table[name] for name in names])
        return self.screen(X)[0], unseen

    def screen(self, X: Array) -> tuple[Array, Strays]:
        """Count the values of encoded rows that stray from the `Extents`, and replace some.

        Each row's result depends on that row alone, and ``X`` itself is left as it is.
        """
        strays, extents = Strays(Counter(), Counter(), Counter()), self.extents
        if extents is None:
            return X, strays
        values = X if X.shape[1] == len(self.columns) else X[:, self.main_fields]
        far, gaps = outside(values, self._near.T), np.isnan(values) & extents.complete
        if not (far.any() or gaps.any()):
            return X, strays
        X = X.copy()
        for k in map(int, np.flatnonzero((far | gaps).any(axis=0))):
            wild = outside(values[:, k], extents.limits[k]) & extents.replaces
            strays.wild[k], strays.missing[k] = int(wild.sum()), int(gaps[:, k].sum())
            strays.far[k] = int(far[:, k].sum()) - strays.wild[k]
            if self.columns[k].kind == "timestamp":
                X[wild, self._starts[k] : self._starts[k + 1]] = np.nan
            elif extents.replaces:
                X[wild, self.main_fields[k]] = np.clip(values[wild, k], *extents.ranges[k])
                X[gaps[:, k], self.main_fields[k]] = extents.medians[k]
        return X, strays

    def encode_columns(
        self, inputs: Sequence[pa.ChunkedArray]
    ) -> tuple[Array, dict[str, Counter[str]]]:
        """`encode` for columns that are already in training order, before `screen`."""
        arrays, unseen = [], {}
        for column, values in zip(self.columns, inputs, strict=True):
            encoded, unseen_categories = column.encode(values)
            arrays += encoded
            if unseen_categories:
                unseen[column.name] = Counter(unseen_categories)
        return np.column_stack(arrays), unseen
