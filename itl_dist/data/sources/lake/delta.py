"""A Delta table's log, read through deltalake."""

import datetime
import functools
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from fsspec.asyn import sync

from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.locations import explained, filesystem, is_local, redact
from itl_dist.data.sources.filters.condition import Bounds
from itl_dist.data.sources.lake.snapshot import DataFile, Snapshot, TableColumn, table_file
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.ranges import RowSet
from itl_dist.data.sources.request import ReadRequest

READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",  # A variant column is refused only when it is an input, like any nested one.
    "variantType-preview",
}


def read_snapshot(location: str, request: ReadRequest) -> Snapshot:
    """The version that the request asks for, or the newest."""
    fs, path = filesystem(location)
    root = path if is_local(fs) else location.rstrip("/")
    with _explained(location, request.snapshot):
        table = DeltaTable(root, request.snapshot, _storage_options(location))
        if unknown := sorted(set(table.protocol().reader_features or ()) - READER_FEATURES):
            raise InputError(f"{location}: the Delta feature {', '.join(unknown)} cannot be read")
        actions = pa.table(table.get_add_actions())
        schema, metadata = pa.schema(table.schema().to_arrow()), table.metadata()
    mode = metadata.configuration.get("delta.columnMapping.mode", "none")
    columns = [_column(field, mode) for field in schema]
    partitions = {name: _field(actions, "partition", name) for name in metadata.partition_columns}
    files = []
    sizes = actions["size_bytes"].to_pylist()
    for k, written in enumerate(map(unquote, actions["path"].to_pylist())):
        url = written if ":/" in written or os.path.isabs(written) else f"{root}/{written}"
        partition = {name: values[k] for name, values in partitions.items()}
        files.append(DataFile(table_file(url, sizes[k], root), partition))
    tested = request.tested(schema.names).values()
    bounds = {name: (values, values) for name, values in partitions.items()}
    bounds |= _bounds(actions, [column for column in columns if column.name in tested])
    counts = _field(actions, "deletion_vector", "cardinality").to_pylist()
    promised = {data.file: count for data, count in zip(files, counts, strict=True) if count}
    deleted = functools.partial(_deleted, table, location, promised)
    return Snapshot("Delta", table.version(), columns, files, bounds, deleted)


def _column(field: pa.Field, mode: str) -> TableColumn:
    mapping = field.metadata if mode != "none" else {}
    name = mapping.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
    number = int(mapping[b"delta.columnMapping.id"]) if mode == "id" else None
    return TableColumn(field.name, field.type, number, (name,))


def _field(actions: pa.Table, struct: str, name: str) -> pa.Array:
    """A field of a struct column, which is all null if the log has nothing for it."""
    if struct not in actions.column_names or actions[struct].type.get_field_index(name) < 0:
        return pa.nulls(len(actions))
    return pc.struct_field(actions[struct], [name]).combine_chunks()


def _bounds(actions: pa.Table, columns: Sequence[TableColumn]) -> Bounds:
    """The log's statistics, widened where writers cut times to milliseconds, and text short."""
    bounds = {}
    for column in columns:
        lows, highs = (_field(actions, end, column.names[0]) for end in ("min", "max"))
        if lows.type != column.type or highs.type != column.type:
            continue
        if pa.types.is_timestamp(column.type):
            highs = pc.add(highs, pa.scalar(datetime.timedelta(milliseconds=1)))
        elif pa.types.is_string(column.type):
            highs = pc.binary_join_element_wise(highs, "\U0010ffff", "")
        bounds[column.name] = lows, highs
    return bounds


def _deleted(
    table: DeltaTable, location: str, promised: Mapping[File, int], files: Sequence[File]
) -> dict[File, RowSet]:
    """Deletion vectors, checked against the count that the log has ``promised`` for each file."""
    # deltalake gives whole URLs with links resolved, so only their ends are the log's own.
    wanted: dict[str, list[File]] = {}
    for file in filter(promised.__contains__, files):
        wanted.setdefault(file.path.rpartition("/")[2], []).append(file)
    found = {}
    with _explained(location, table.version()):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()) if wanted else ():
            for url, keep in zip(batch["filepath"], batch["selection_vector"], strict=True):
                path = unquote(url.as_py())
                if namesakes := wanted.get(path.rpartition("/")[2]):
                    file = max(namesakes, key=functools.partial(_shared_end, path))
                    found[file] = RowSet.of(~np.asarray(keep.values))
    for file in filter(promised.__contains__, files):
        if found.get(file, RowSet(0)).count != promised[file]:
            raise InputError(f"the deletion vector of {file.name} does not match the table's log")
    return found


def _shared_end(path: str, file: File) -> int:
    """In how many of their last names two paths agree."""
    return sum(map(operator.eq, path.split("/")[::-1], file.path.split("/")[::-1]))


def _storage_options(location: str) -> dict[str, str] | None:
    """On S3, the endpoint and the keys that s3fs has found, so that both clients agree."""
    fs, _ = filesystem(location)
    if "s3" not in fs.protocol:
        return None
    with explained(location):
        client = fs.s3.meta
        options = {"aws_region": client.region_name or "us-east-1", "aws_allow_http": "true"}
        if not client.endpoint_url.endswith(".amazonaws.com"):
            options["aws_endpoint_url"] = client.endpoint_url
        elif region := fs.call_s3("head_bucket", Bucket=fs.split_path(location)[0]).get(
            "BucketRegion"
        ):
            options["aws_region"] = region  # Unlike s3fs, deltalake follows no redirect.
        keys = None if fs.anon else sync(fs.loop, _keys, fs)
    if keys is None:
        return options | {"aws_skip_signature": "true"}
    token = {"aws_session_token": keys.token} if keys.token else {}
    pair = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    return options | pair | token


async def _keys(fs: Any) -> Any:
    credentials = fs.s3._get_credentials()
    return credentials and await credentials.get_frozen_credentials()


@contextmanager
def _explained(location: str, version: int | None) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        what = "the Delta table" if version is None else f"version {version} of the Delta table"
        reason = " ".join(str(error).split())
        kind = StoreError if isinstance(error, OSError) else InputError
        raise kind(redact(f"cannot read {what} {location}: {reason}")) from None
