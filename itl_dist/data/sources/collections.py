"""Dask arrays and frames as sources of rows.

A collection is computed once, and its partitions stay out of the driver's memory: on the
workers of a cluster, or else in temporary files. Rows are then found by their number, so
inputs and target need not be partitioned alike.
"""

import functools
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.leftovers import temporary_folder
from itl_dist.data.sources.memory import copy_rows, digest
from itl_dist.data.sources.ranges import overlaps

if TYPE_CHECKING:
    from distributed import Client

Convert = Callable[[Any], pa.Table]
Cuts = list[list[tuple[Any, int, int]]]


def partitions(collection: Any) -> list[Any]:
    """One delayed value for each run of whole rows, in order."""
    import dask

    if hasattr(collection, "chunks"):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    # The optimiser would give two selections from one frame different partitions and separate
    # shuffles, and only this method of shuffling repeats its order of rows.
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        return list(collection.to_delayed(optimize_graph=False))


@dataclass(frozen=True)
class _Summary:
    """What the driver learns of a partition. A column with no value has the null type."""

    rows: int
    schema: pa.Schema
    digest: str

    @classmethod
    def of(cls, table: pa.Table) -> "_Summary":
        types = [
            pa.null() if column.null_count == len(column) else column.type
            for column in table.columns
        ]
        return cls(
            len(table), pa.schema(zip(table.column_names, types, strict=True)), digest(table)
        )


@dataclass(frozen=True)
class ColumnGroup:
    """Some columns of all rows. Each piece is a table, the path of one, or the key of a future."""

    pieces: Sequence[Any]
    starts: Sequence[int]
    schema: pa.Schema
    digest: str

    @classmethod
    def of(cls, pieces: Sequence[Any], summaries: Sequence[_Summary]) -> "ColumnGroup":
        """Find the one type of each column that holds every partition's values."""
        schemas = [summary.schema for summary in summaries if summary.rows] or [summaries[0].schema]
        if odd := [schema for schema in schemas if set(schema.names) != set(schemas[0].names)]:
            name = min(set(odd[0].names) ^ set(schemas[0].names))
            raise InputError(f"column {name!r} is in some partitions but not in others")
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"the partitions disagree on a column's type: {error}") from None
        starts = [0, *itertools.accumulate(summary.rows for summary in summaries)]
        return cls(pieces, starts, schema, "".join(summary.digest for summary in summaries))

    @classmethod
    def of_table(cls, table: pa.Table) -> "ColumnGroup":
        """Columns that were in the driver's memory to begin with."""
        return cls.of([table], [_Summary.of(table)])

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.starts[-1]

    def cut(self, start: int, stop: int) -> list[tuple[Any, int, int]]:
        """The pieces that hold these rows, each with the first of them in it, and their count."""
        cuts = []
        for k, skip, end in overlaps(self.starts, start, stop):
            piece, count = self.pieces[k], end - skip
            if isinstance(piece, pa.Table):
                piece, skip = copy_rows(piece, skip, skip + count), 0
            cuts.append((piece, skip, count))
        return cuts


@dataclass(frozen=True)
class CollectionSource:
    """A `Source` for staged columns, side by side."""

    groups: Sequence[ColumnGroup]
    on_cluster: bool

    @property
    def rows(self) -> int:
        return self.groups[0].rows

    @property
    def columns(self) -> list[str]:
        return [name for group in self.groups for name in group.schema.names]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(group.digest for group in self.groups).encode()).hexdigest()

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        """If the pieces are on a cluster, only its workers can call this."""
        schemas = [group.schema for group in self.groups]
        cuts = [group.cut(start, stop) for group in self.groups]
        read = _assemble_on_cluster if self.on_cluster else _assemble
        return functools.partial(read, schemas, cuts, columns)


@contextmanager
def staged(
    collections: Sequence[tuple[Any, Convert]], client: "Client | None"
) -> Iterator[list[ColumnGroup]]:
    """Compute the collections together, and convert each partition to a table."""
    import dask

    if client is None and any(_on_cluster(collection) for collection, _ in collections):
        raise InputError("this Dask collection is persisted on a cluster: pass its client=")
    tables = [
        [dask.delayed(convert)(part) for part in partitions(collection)]
        for collection, convert in collections
    ]
    if client is not None:
        computing = iter(client.compute([piece for group in tables for piece in group]))
        futures = [[next(computing) for _ in group] for group in tables]
        summaries = client.gather([client.map(_Summary.of, group) for group in futures])
        keys = [[future.key for future in group] for group in futures]
        yield list(map(ColumnGroup.of, keys, summaries))  # The futures keep the pieces until then.
        return
    with temporary_folder(dask.config.get("temporary-directory")) as tmp:
        pieces = [
            [Path(tmp, f"{g}-{k}") for k in range(len(group))] for g, group in enumerate(tables)
        ]
        writes = [
            list(map(dask.delayed(_write), *pair)) for pair in zip(tables, pieces, strict=True)
        ]
        yield list(map(ColumnGroup.of, pieces, dask.compute(*writes, scheduler="threads")))


def _on_cluster(collection: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return bool(distributed and distributed.futures_of(collection))


def _write(table: pa.Table, path: Path) -> _Summary:
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)
    return _Summary.of(table)


def _assemble_on_cluster(schemas: list[pa.Schema], cuts: Cuts, columns: list[str]) -> pa.Table:
    """Have the rows cut out where their partitions are, or where Dask computes those again."""
    from distributed import Client, Future, get_worker, rejoin, secede
    from distributed.utils import thread_state

    # A scan reads in a task, and a pass on a thread that Dask does not count.
    worker, in_task = get_worker(), hasattr(thread_state, "key")
    if in_task:
        secede()  # Or the task that is waited for might find no free thread.
    try:
        # `worker_client` would replace the default scheduler of a process that hosts workers.
        address, security = worker.scheduler.address, worker.security
        with Client(
            address, security=security, set_as_default=False, direct_to_workers=True
        ) as client:

            def here(piece: Any, skip: int, count: int) -> tuple[pa.Table, int, int]:
                if isinstance(piece, pa.Table):
                    return piece, skip, count
                return client.submit(_rows, Future(piece, client), skip, count).result(), 0, count

            return _assemble(schemas, [[here(*cut) for cut in group] for group in cuts], columns)
    finally:
        if in_task:
            rejoin()


def _assemble(schemas: list[pa.Schema], cuts: Cuts, columns: list[str]) -> pa.Table:
    found = {}
    for schema, group in zip(schemas, cuts, strict=True):
        tables = [_rows(*cut) for cut in group]
        for name in set(schema.names) & set(columns):
            dtype = schema.field(name).type
            chunks = [chunk for table in tables for chunk in _cast(table[name], dtype)]
            found[name] = pa.chunked_array(chunks, dtype)
    return pa.table(found).select(columns)


def _rows(piece: pa.Table | Path, skip: int, count: int) -> pa.Table:
    if isinstance(piece, Path):
        piece = pa.ipc.open_stream(pa.memory_map(str(piece))).read_all()
    if len(piece) < skip + count:
        raise InputError("a partition of the Dask collection lost rows when it was computed again")
    return copy_rows(piece, skip, skip + count)


def _cast(values: pa.ChunkedArray, dtype: pa.DataType) -> list[pa.Array]:
    if values.null_count == len(values):
        return [pa.nulls(len(values), dtype)]
    return list(values.cast(dtype, safe=False).chunks)
