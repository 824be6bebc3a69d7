"""One version of a table, as its format's library describes it, and the source of its live rows."""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import filesystem, is_local
from itl_dist.data.sources.listing import File, fingerprint
from itl_dist.data.sources.parquet import ParquetSource, read_footers
from itl_dist.data.sources.parquet_footer import Footer
from itl_dist.data.sources.parquet_pieces import Piece
from itl_dist.data.sources.ranges import Bounds
from itl_dist.data.sources.request import ReadRequest
from itl_dist.data.sources.row_sets import RowSet, row_set
from itl_dist.data.spelling import match_names


@dataclass(frozen=True)
class TableColumn:
    """A column, and how files know it: by ``id`` if both have ids, else by one of ``names``.

    Files that were written before it was added have its ``default``.
    """

    name: str
    type: pa.DataType
    id: int | None
    names: tuple[str, ...]
    default: object = None


@dataclass(frozen=True)
class DataFile:
    """A live file, and the values of its partition's columns."""

    file: File
    partition: Mapping[str, pa.Scalar]


@dataclass(frozen=True)
class Snapshot:
    """The live files of a table. An Iceberg table that was never written to has no ``version``.

    ``bounds`` has an entry for each file. ``deleted`` gives, for those of some files that have
    any, the numbers of their deleted rows.
    """

    format: str
    version: int | None
    columns: Sequence[TableColumn]
    files: Sequence[DataFile]
    bounds: Bounds
    deleted: Callable[[Sequence[File]], Mapping[File, RowSet]]


@dataclass(frozen=True)
class SnapshotSource(ParquetSource):
    """The live rows of a table, and what a model records of their ``snapshot``."""

    snapshot: Mapping[str, str | int | None] = field(default_factory=dict)


def table_file(url: str, size: int, origin: str) -> File:
    """The file at a path or URL, which is usually on the same file system as the table."""
    if url.partition("://")[0] != origin.partition("://")[0]:
        origin = url
    fs, path = filesystem(url)
    return File(path if is_local(fs) else origin, path, size, None)


def live_rows(
    table: str, snapshot: Snapshot, request: ReadRequest, among: Sequence[File] | None = None
) -> ParquetSource:
    """The rows of the files that the request's filter may want, and that are ``among`` these.

    Their fingerprint follows from what is read, so a commit that changes none of it keeps it.
    """
    schema = pa.schema({column.name: column.type for column in snapshot.columns})
    wanted = request.may_want(schema.names, snapshot.bounds, len(snapshot.files))
    if among is not None:
        paths = {file.path for file in among}
        named = np.array([data.file.path in paths for data in snapshot.files], bool)
        if not named.any():
            raise InputError(
                f"{among[0].name} lies in the {snapshot.format} table {table}, but is not live in "
                f"its version {snapshot.version}: name the table, or copy the file elsewhere"
            )
        wanted &= named
    chosen = sorted(itertools.compress(snapshot.files, wanted), key=lambda data: data.file.path)
    files = [data.file for data in chosen]
    footers, deleted = read_footers(files), snapshot.deleted(files)
    pieces = [
        piece
        for data, footer in zip(chosen, footers, strict=True)
        for piece in _pieces(data, footer, snapshot.columns, deleted.get(data.file, RowSet()))
    ]
    deletes = [
        (k, hashlib.sha256(deleted[file].to_array()).hexdigest())
        for k, file in enumerate(files)
        if file in deleted
    ]
    digest = fingerprint(files, snapshot.columns, deletes)
    record = {"format": snapshot.format, "table": table, "version": snapshot.version}
    source = SnapshotSource(tuple(pieces), schema, {}, digest, snapshot=record)
    return source.narrowed(footers, request)


def _pieces(
    data: DataFile, footer: Footer, columns: Sequence[TableColumn], deleted: RowSet
) -> list[Piece]:
    constants, stored = dict(data.partition), {}
    for column in (column for column in columns if column.name not in data.partition):
        if column.id is None:  # Delta's names match whatever their case.
            name = match_names(list(footer.types), column.names).get(column.names[0])
        elif footer.ids:
            name = footer.ids.get(column.id)
        else:
            name = next((name for name in column.names if name in footer.types), None)
        if name is None:
            constants[column.name] = pa.scalar(column.default, column.type)
        elif name != column.name:
            stored[column.name] = name
    gone = np.asarray(deleted.to_array(), np.int64)
    pieces, first = [], 0
    for group, size in enumerate(footer.groups):
        low, high = np.searchsorted(gone, [first, first + size])
        live = row_set(gone[low:high] - first).flip(0, size) if high > low else None
        if count := size - int(high - low):
            pieces.append(Piece(data.file, group, 0, count, constants, stored, live))
        first += size
    return pieces
