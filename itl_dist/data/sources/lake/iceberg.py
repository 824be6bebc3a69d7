"""An Iceberg table's manifests and delete files, read through pyiceberg."""

import functools
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField, UUIDType

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.sources.formats import Input
from itl_dist.data.sources.lake.iceberg_metadata import TableFiles, load_table, refusals
from itl_dist.data.sources.lake.snapshot import DataFile, Snapshot, TableColumn, table_file
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.parquet_pieces import parsed
from itl_dist.data.sources.row_sets import RowSet, row_set


def read_snapshot(location: str, given: Input) -> Snapshot:
    """The requested snapshot with the columns that it had then, or else the current one."""
    request = given.request
    table, storage = load_table(location, given.monitor)
    if request.snapshot is not None and table.snapshot_by_id(request.snapshot) is None:
        newest = ", ".join(str(known.snapshot_id) for known in table.snapshots()[:-6:-1])
        raise InputError(
            f"{location} has no snapshot {request.snapshot}; its newest are: {newest or 'none'}"
        )
    with refusals(location):
        scan = table.scan(snapshot_id=request.snapshot)
        fields, tasks, snapshot = scan.projection().fields, list(scan.plan_files()), scan.snapshot()
    columns = [_column(table, field) for field in fields]
    for content in (file for task in tasks for file in (task.file, *task.delete_files)):
        if content.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise InputError(
                f"{location}: Iceberg files in {content.file_format.name} cannot be read, "
                "only those in Parquet"
            )
        if content.key_metadata:
            raise InputError(f"{location}: encrypted Iceberg files cannot be read")
    files = [
        DataFile(_file(storage, task.file), _partition(table, columns, task)) for task in tasks
    ]
    tested = request.tested([column.name for column in columns]).values()
    bounds = {
        column.name: _bounds(field, column, tasks, files)
        for field, column in zip(fields, columns, strict=True)
        if column.name in tested and field.field_type.is_primitive
    }
    by_file = {data.file: task for data, task in zip(files, tasks, strict=True)}
    deleted = functools.partial(_deleted, storage, by_file)
    version = None if snapshot is None else snapshot.snapshot_id
    return Snapshot("Iceberg", version, columns, files, bounds, deleted)


def _file(storage: TableFiles, content: Any) -> File:
    url = storage.moved(content.file_path)
    return table_file(url, content.file_size_in_bytes, storage.root)


def _column(table: Table, field: NestedField) -> TableColumn:
    """Files that were added to a table with no field ids go by the table's name mapping."""
    mapping = table.name_mapping() or ()
    names = next(
        (known.names for known in mapping if known.field_id == field.field_id), [field.name]
    )
    if isinstance(field.field_type, UUIDType):
        dtype, default = pa.string(), field.initial_default and str(field.initial_default)
    else:
        dtype = schema_to_pyarrow(field.field_type, include_field_ids=False)
        default = field.initial_default
    return TableColumn(field.name, dtype, field.field_id, (*names,), default)


def _partition(
    table: Table, columns: Sequence[TableColumn], task: FileScanTask
) -> dict[str, pa.Scalar]:
    """The columns whose very values partition a file. The file itself may lack them."""
    values = {
        part.source_id: task.file.partition[k]
        for k, part in enumerate(table.specs()[task.file.spec_id].fields)
        if isinstance(part.transform, IdentityTransform)
    }
    return {
        column.name: pa.scalar(values[column.id], column.type)
        for column in columns
        if column.id in values and not isinstance(values[column.id], UUID | bytes)
    }


def _bounds(
    field: Any,
    column: TableColumn,
    tasks: Sequence[FileScanTask],
    files: Sequence[DataFile],
) -> tuple[pa.Array, pa.Array]:
    def bound(data: DataFile, known: Mapping[int, bytes] | None) -> pa.Scalar:
        if column.name in data.partition:
            return data.partition[column.name]
        # Writers disagree on the order of UUIDs.
        if known and field.field_id in known and not isinstance(field.field_type, UUIDType):
            with suppress(ValueError, TypeError, struct.error):  # It is in an earlier type.
                return pa.scalar(from_bytes(field.field_type, known[field.field_id]), column.type)
        return pa.scalar(None, column.type)

    pairs = list(zip(files, tasks, strict=True))
    lows = [bound(data, task.file.lower_bounds) for data, task in pairs]
    highs = [bound(data, task.file.upper_bounds) for data, task in pairs]
    return pa.array(lows, column.type), pa.array(highs, column.type)


def _deleted(
    storage: TableFiles, tasks: Mapping[File, FileScanTask], files: Sequence[File]
) -> dict[File, RowSet]:
    """Position deletes. A delete file may serve many data files, and is read once."""
    served: dict[File, dict[str, File]] = {}
    vectors = set()
    for file in files:
        for entry in tasks[file].delete_files:
            deletes = _file(storage, entry)
            served.setdefault(deletes, {})[tasks[file].file.file_path] = file
            if entry.file_format == FileFormat.PUFFIN:
                vectors.add(deletes)
    found: dict[File, RowSet] = defaultdict(RowSet)
    for deletes, targets in served.items():
        read = _deletion_vectors if deletes in vectors else _position_deletes
        for path, positions in read(deletes).items():
            if path in targets:
                found[targets[path]] |= row_set(positions)
    return dict(found)


def _position_deletes(file: File) -> dict[str, Array]:
    def read() -> pa.Table:
        with file.open() as handle:
            return pq.ParquetFile(handle, read_dictionary=["file_path"]).read(["file_path", "pos"])

    rows = parsed(file, read).unify_dictionaries()
    lists = rows.group_by("file_path").aggregate([("pos", "list")])
    return {
        path.as_py(): positions.values.to_numpy()
        for path, positions in zip(lists["file_path"], lists["pos_list"], strict=True)
    }


def _deletion_vectors(file: File) -> dict[str, Array]:
    with refusals(file.name):
        return {
            vector.referenced_data_file: pc.cast(vector.to_vector(), pa.int64()).to_numpy()
            for vector in deletion_vectors_from_puffin_file(PuffinFile(file.content()))
        }
