"""From the path that a user gives to a source of rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.csv

from itl_dist.errors import InputError
from itl_dist.rows import Source
from itl_dist.tables.memory import TableSource
from itl_dist.tables.parquet import ParquetSource


@contextmanager
def open_source(location: str) -> Iterator[Source]:
    """The rows of a Parquet file, a folder of them, or a CSV file."""
    path = Path(location)
    if not path.exists():
        raise InputError(f"no such file or folder: {location}")
    if path.suffix == ".csv":
        yield TableSource(pyarrow.csv.read_csv(path))
    else:
        paths = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
        yield ParquetSource.open([str(it.resolve()) for it in paths])
