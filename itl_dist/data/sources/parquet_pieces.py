"""Read parts of Parquet row groups, in memory that does not grow with the row group."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from itl_dist._util.errors import InputError
from itl_dist.data.sources.listing import File

T = TypeVar("T")

BATCH_ROWS = 16_384
BUFFER_BYTES = 1 << 20
"""How much of each column is fetched at once."""


@dataclass(frozen=True)
class Piece:
    """Rows ``start`` to ``stop`` of one row group, and the values of its file's hive keys."""

    file: File
    group: int
    start: int
    stop: int
    constants: dict[str, pa.Scalar]


@dataclass
class _Cursor:
    """A row group, decoded as far as ``batch``, whose first row is ``position``."""

    key: tuple[File, int, list[str]]
    rows: int
    batches: Iterator[pa.RecordBatch]
    batch: pa.RecordBatch
    position: int = 0


# A row group can only be decoded from its start. Blocks mostly come in order, so a reader that
# stops part of the way leaves its cursor to the next, or the time would grow with size squared.
_open_cursors: deque[_Cursor] = deque(maxlen=4)
_lock = threading.Lock()


def read_pieces(pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
    """The pieces' rows in order, with the columns and types of ``schema``."""
    tables = [parsed(piece.file, functools.partial(_read, piece, schema)) for piece in pieces]
    return pa.concat_tables(tables) if tables else schema.empty_table()


def parsed(file: File, read: Callable[[], T]) -> T:
    """The result of ``read``, or an error that names the file."""

    def attempt() -> T:
        try:
            return read()
        except (pa.ArrowException, OSError) as error:
            # Arrow reports damaged pages as a bare OSError, with no error number.
            damaged = type(error) is OSError and error.errno is None
            if isinstance(error, MemoryError) or (isinstance(error, OSError) and not damaged):
                raise
            reason = " ".join(str(error).split())
            raise InputError(f"{file.name} is not a readable Parquet file: {reason}") from None

    return file.guarded(attempt)


def _read(piece: Piece, schema: pa.Schema) -> pa.Table:
    rows = piece.stop - piece.start
    stored = [name for name in schema.names if name not in piece.constants]
    found = _stored_rows(piece, stored) if stored else None
    columns = []
    for field in schema:
        if found is not None and field.name in stored:
            values = found[field.name]
        else:
            values = pa.repeat(piece.constants[field.name], rows)
        if values.null_count == rows:
            values = pa.nulls(rows, field.type)
        # Large integers may round when another file holds floats.
        columns.append(values.cast(field.type, safe=not pa.types.is_floating(field.type)))
    return pa.table(columns, schema=schema)


def _stored_rows(piece: Piece, names: list[str]) -> pa.Table:
    cursor, kept = _cursor(piece, names), []
    while True:
        end = cursor.position + len(cursor.batch)
        if end > piece.start:
            kept.append(
                cursor.batch[max(piece.start - cursor.position, 0) : piece.stop - cursor.position]
            )
        if end >= piece.stop:
            break
        cursor.position, cursor.batch = end, _next(cursor.batches)
    if piece.stop < cursor.rows:
        with _lock:
            _open_cursors.append(cursor)
    return pa.Table.from_batches(kept)


def _cursor(piece: Piece, names: list[str]) -> _Cursor:
    key = (piece.file, piece.group, names)
    with _lock:
        if behind := [
            cursor
            for cursor in _open_cursors
            if cursor.key == key and cursor.position <= piece.start
        ]:
            nearest = max(behind, key=lambda cursor: cursor.position)
            del _open_cursors[
                next(k for k, cursor in enumerate(_open_cursors) if cursor is nearest)
            ]
            return nearest
    reader = pq.ParquetFile(
        piece.file.open(cache_type="none"),
        buffer_size=BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    batches = reader.iter_batches(BATCH_ROWS, [piece.group], names, use_threads=False)
    return _Cursor(key, reader.metadata.row_group(piece.group).num_rows, batches, _next(batches))


def _next(batches: Iterator[pa.RecordBatch]) -> pa.RecordBatch:
    batch = next(batches, None)
    if batch is None:
        raise pa.ArrowInvalid("it has fewer rows than its footer says")
    return batch
