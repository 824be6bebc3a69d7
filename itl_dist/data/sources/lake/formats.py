"""The formats of tables, and of Parquet files, which may turn out to be a table's."""

import importlib
from collections.abc import Sequence

from itl_dist._util.errors import InputError
from itl_dist.data.rows import Source
from itl_dist.data.sources.formats import Format, Input
from itl_dist.data.sources.lake.locate import Table, table_around, table_at
from itl_dist.data.sources.lake.snapshot import Snapshot, live_rows
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.parquet import ParquetSource, is_parquet

_LIBRARIES = {"Delta": "deltalake", "Iceberg": "pyiceberg"}


def _open_table(given: Input, table: Table, among: Sequence[File] | None = None) -> Source:
    if table.format not in _LIBRARIES:
        raise InputError(
            f"{table.location} is a {table.format} table, which cannot be read, and its files hold "
            "deleted and outdated rows too: export it as Parquet, Delta or Iceberg"
        )
    extra = table.format.lower()
    try:
        reader = importlib.import_module(f"{__package__}.{extra}")
    except ImportError:
        raise InputError(
            f"{table.location} is a table in the {table.format} format, which needs a recent "
            f"{_LIBRARIES[table.format]}: install itl-dist with its extra [{extra}]"
        ) from None
    snapshot: Snapshot = reader.read_snapshot(table.location, given)
    source = live_rows(table.location, snapshot, given.request, among)
    opened = len({piece.file for piece in source.pieces})
    given.monitor.inform(
        f"Reading snapshot {snapshot.version} of the {table.format} table {table.location}: "
        f"{opened:,} of its {len(snapshot.files):,} files"
    )
    return source


def _open_whole(given: Input) -> Source:
    if (table := table_at(given.location)) is None:
        raise InputError(f"{given.location} was deleted while it was in use")
    return _open_table(given, table)


def _open_parquet(given: Input) -> Source:
    if table := table_around(given.files):
        return _open_table(given, table, given.files)
    return ParquetSource.open(given.files, given.request)


TABLE = Format(lambda given: table_at(given.location) is not None, _open_whole)
PARQUET = Format(is_parquet, _open_parquet)
