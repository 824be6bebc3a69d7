"""Read parts of Parquet row groups, in memory that does not grow with the row group."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from itl_dist._util.errors import InputError
from itl_dist.data.sources.arrow_types import converted
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.row_sets import RowSet, take

T = TypeVar("T")

BATCH_ROWS = 16_384
BUFFER_BYTES = 1 << 20
"""How much of each column is fetched at once."""


@dataclass(frozen=True)
class Piece:
    """Rows ``start`` to ``stop`` of one row group, counting only its ``live`` rows if given.

    ``constants`` holds the columns that have one value in the whole file, such as hive keys.
    ``stored`` holds the name in the file of each column that the table has renamed.
    """

    file: File
    group: int
    start: int
    stop: int
    constants: Mapping[str, pa.Scalar]
    stored: Mapping[str, str]
    live: RowSet | None = None


@dataclass(eq=False)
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


def open_parquet(handle: IO[bytes]) -> pq.ParquetFile:
    """A reader that fetches only what it decodes."""
    return pq.ParquetFile(
        handle,
        buffer_size=BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's 9999-12-31 wraps round to 1816.
    )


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
    stored = {
        name: piece.stored.get(name, name) for name in schema.names if name not in piece.constants
    }
    found = _live_rows(piece, list(stored.values())) if stored else {}
    columns = []
    for field in schema:
        if field.name in stored:
            values = found[stored[field.name]]
        else:
            values = pa.repeat(piece.constants[field.name], piece.stop - piece.start)
        try:
            columns.append(converted(values, field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"{piece.file.name}: column {field.name!r} is {values.type}, and cannot be read "
                f"as {field.type}: {error}"
            ) from None
    return pa.table(columns, schema=schema)


def _live_rows(piece: Piece, names: list[str]) -> pa.Table:
    if piece.live is None:
        return _stored_rows(piece, names)
    rows = piece.live[piece.start : piece.stop]
    return take(_stored_rows(replace(piece, start=rows.min(), stop=rows.max() + 1), names), rows)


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
            _open_cursors.remove(nearest)
            return nearest
    reader = open_parquet(piece.file.open(cache_type="none"))
    batches = reader.iter_batches(BATCH_ROWS, [piece.group], names, use_threads=False)
    return _Cursor(key, reader.metadata.row_group(piece.group).num_rows, batches, _next(batches))


def _next(batches: Iterator[pa.RecordBatch]) -> pa.RecordBatch:
    batch = next(batches, None)
    if batch is None:
        raise pa.ArrowInvalid("it has fewer rows than its footer says")
    return batch
