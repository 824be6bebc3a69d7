"""A Delta table's log, read through deltalake."""

import datetime
import functools
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from fsspec.asyn import sync

from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.locations import explained, filesystem, is_local, redact
from itl_dist.data.sources.formats import Input
from itl_dist.data.sources.lake.snapshot import DataFile, Snapshot, TableColumn, table_file
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.ranges import Bounds
from itl_dist.data.sources.row_sets import RowSet, row_set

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


def read_snapshot(location: str, given: Input) -> Snapshot:
    """The version that the request asks for, or the newest."""
    request, (fs, path) = given.request, filesystem(location)
    root = path if is_local(fs) else location.rstrip("/")
    with _explained(location, request.snapshot):
        table = DeltaTable(_url(root, given.cleanup), request.snapshot, _storage_options(location))
        features = set(table.protocol().reader_features or ())
        if unknown := sorted(features - READER_FEATURES):
            raise InputError(f"{location}: the Delta feature {', '.join(unknown)} cannot be read")
        actions = pa.table(table.get_add_actions())
        schema, metadata = pa.schema(table.schema().to_arrow()), table.metadata()
    # The property counts only in a table whose protocol has the feature.
    mapped = table.protocol().min_reader_version == 2 or "columnMapping" in features
    mode = metadata.configuration.get("delta.columnMapping.mode", "none") if mapped else "none"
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
    logged = _field(actions, "deletion_vector", "cardinality").to_pylist()
    counts = {data.file: count for data, count in zip(files, logged, strict=True) if count}
    deleted = functools.partial(_deleted, table, location, counts)
    return Snapshot("Delta", table.version(), columns, files, bounds, deleted)


def _url(root: str, cleanup: ExitStack) -> str:
    """The table's location as deltalake wants it."""
    if "://" in root and unquote(root) != root:
        raise InputError(f"{root}: deltalake cannot read a key with a percent code: rename it")
    if "://" in root:
        return quote(root, safe="/:@")
    folder = Path(root).resolve()
    if unquote(str(folder)) == str(folder):
        return folder.as_uri()
    # deltalake decodes a %20 in a folder's real name, so it is given a folder of links.
    links = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for entry in folder.iterdir():
        (links / entry.name).symlink_to(entry)
    return links.as_uri()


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
        rounded = getattr(column.type, "precision", 0) > 15  # Writers log decimals as floats.
        if rounded or lows.type != column.type or highs.type != column.type:
            continue
        if pa.types.is_timestamp(column.type):
            highs = pc.add(highs, pa.scalar(datetime.timedelta(milliseconds=1)))
        elif pa.types.is_string(column.type):
            highs = pc.binary_join_element_wise(highs, "\U0010ffff", "")
        bounds[column.name] = lows, highs
    return bounds


def _deleted(
    table: DeltaTable, location: str, counts: Mapping[File, int], files: Sequence[File]
) -> dict[File, RowSet]:
    """Deletion vectors, checked against the log's ``counts`` of each file's deleted rows."""
    wanted = {_resolved(file.name): file for file in files if file in counts}
    found = {}
    with _explained(location, table.version()):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()) if wanted else ():
            for url, keep in zip(batch["filepath"], batch["selection_vector"], strict=True):
                if file := wanted.get(_resolved(unquote(url.as_py()))):
                    found[file] = row_set(np.flatnonzero(~np.asarray(keep.values)))
    for file in wanted.values():
        if len(found.get(file, ())) != counts[file]:
            raise InputError(f"the deletion vector of {file.name} does not match the table's log")
    return found


def _resolved(url: str) -> str:
    """The path of a file with its links followed, as deltalake names it."""
    fs, path = filesystem(url)
    return os.path.realpath(path) if is_local(fs) else path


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
