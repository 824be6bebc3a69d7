"""Write tables of predictions."""

import sys
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from itl_dist.errors import InputError


def write_tables(tables: Iterable[pa.Table], location: str | None) -> int:
    """Write CSV or Parquet by the extension, or CSV to standard output. Returns the row count."""
    suffix = ".csv" if location is None else Path(location).suffix
    writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pq.ParquetWriter}
    if suffix not in writers:
        raise InputError(f"{location}: the output must end in {' or '.join(writers)}")
    writer, rows = None, 0
    for table in tables:
        writer = writer or writers[suffix](location or sys.stdout.buffer, table.schema)
        writer.write_table(table)
        rows += len(table)
    if writer is not None:
        writer.close()
    return rows
