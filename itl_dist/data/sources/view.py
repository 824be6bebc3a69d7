"""A source as the caller asked for it: with its names, its types and its missing values."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.progress import Monitor
from itl_dist.data.columns import (
    DAY,
    Kind,
    check_column_count,
    days,
    kind_of,
    numbers,
    require,
    texts,
)
from itl_dist.data.rows import Source
from itl_dist.data.sources.listing import fingerprint
from itl_dist.data.sources.request import ReadRequest, as_written
from itl_dist.data.spelling import match_names


@dataclass(frozen=True)
class View:
    """A `Source` that gives the column ``origins[name]`` of another as ``name``.

    A kept column can also be read untouched, under its `as_written` name. ``snapshot`` says which
    version of a table the rows are from.
    """

    source: Source
    origins: Mapping[str, str]
    types: Mapping[str, Kind]
    missing: tuple[str, ...]
    snapshot: Mapping[str, str | int | None] | None = None

    @classmethod
    def of(
        cls, source: Source, request: ReadRequest, missing: tuple[str, ...], monitor: Monitor
    ) -> "View":
        """Match the source's columns to the request."""
        present = [name for name in source.columns if not _is_kept(name)]
        check_column_count(len(present))
        kept = {name: name for name in source.columns if _is_kept(name)}
        if kept:  # The reader of text has set them aside already.
            request = replace(request, kept=())
        origins = {name: original for original, name in request.rename(present, monitor).items()}
        kept |= {
            as_written(name): original
            for name, original in match_names(present, request.kept).items()
        }
        return cls(source, origins | kept, request.types, missing)

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        return [name for name in self.origins if not _is_kept(name)]

    @property
    def fingerprint(self) -> str:
        return fingerprint((), self.source.fingerprint, self.origins, self.types, self.missing)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        require(self.columns, [name for name in columns if name not in self.origins])
        origins = {name: self.origins[name] for name in columns}
        read = self.source.reader(start, stop, list(dict.fromkeys(origins.values())))
        return functools.partial(_read, read, origins, self.types, self.missing)


def _is_kept(name: str) -> bool:
    return name.startswith(as_written(""))


def _read(
    read: Callable[[], pa.Table],
    origins: Mapping[str, str],
    types: Mapping[str, Kind],
    missing: Sequence[str],
) -> pa.Table:
    table, columns = read(), {}
    for name, origin in origins.items():
        values = table[origin]
        if missing and not _is_kept(name):
            values = _blanked(values, name, missing)
        columns[name] = _typed(values, name, types[name]) if name in types else values
    return pa.table(columns)


def _blanked(values: pa.ChunkedArray, name: str, missing: Sequence[str]) -> pa.ChunkedArray:
    """The values, null where one of the words spells them, as text, a number or a time."""
    if kind_of(name, values.type) == "category":
        values = texts(values)
        return pc.if_else(pc.is_in(values, pa.array(missing, values.type)), None, values)
    if pa.types.is_boolean(values.type):  # A code of 0 for numbers must not remove every False.
        return values
    plain = values.cast(pa.float32()) if values.type == pa.float16() else values
    if kind_of(name, values.type) == "timestamp":
        plain = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False)
        plain = pc.local_timestamp(plain)
    for word in missing:
        with suppress(pa.ArrowException):  # The word is no value of this type.
            code = pa.scalar(re.sub(r"\.0*$", "", word.strip())).cast(plain.type)
            values = pc.if_else(pc.equal(plain, code), None, values)
    return values


def _typed(values: pa.ChunkedArray, name: str, kind: Kind) -> pa.ChunkedArray | pa.Array:
    if kind_of(name, values.type) == kind:
        return values
    if kind == "category":
        return texts(values)
    if kind == "number":
        return pa.array(numbers(values, f"column {name!r}"), from_pandas=True)
    ticks = pa.array(np.round(days(values, f"column {name!r}") * DAY), from_pandas=True)
    return ticks.cast(pa.int64()).cast(pa.timestamp("us"))
