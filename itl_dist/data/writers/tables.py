"""Write tables of predictions, whole or not at all."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from itl_dist._util.atomic import atomic_file, draft_path
from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.leftovers import clear_leftovers, temporary_folder
from itl_dist._util.locations import CATALOG_SCHEME, explained, filesystem, is_local
from itl_dist._util.text import standard_output
from itl_dist.data.columns import kind_of, texts
from itl_dist.data.sources.listing import list_files
from itl_dist.data.writers.zarr_table import write_zarr

SUFFIXES = (".csv", ".parquet", ".zarr")


def check_output(
    location: str | None, inputs: Sequence[str], suffixes: Sequence[str] = SUFFIXES
) -> None:
    """Refuse, before any work, a place that cannot be written or that holds one of the inputs."""
    if location is None:
        return
    _, path = filesystem(location)
    if not path.lower().endswith(tuple(suffixes)):
        raise InputError(f"{location}: the output must end in {' or '.join(suffixes)}")
    if not path.lower().endswith(".zarr"):
        _refuse_folder(location)
    target = _canonical(location)
    for given in (given for given in inputs if not given.startswith(CATALOG_SCHEME)):
        files = []
        with suppress(ItlError):  # Whoever reads the input will say what is wrong with it.
            files = [_canonical(file.name) for file in list_files(given, hidden=True)]
        if any(file == target or file.startswith(f"{target}/") for file in files):
            raise InputError(f"{location} would overwrite the input {given}: choose another path")
        if target.startswith(f"{_canonical(given)}/"):
            raise InputError(f"{location} lies inside the input {given}: choose another path")


def _refuse_folder(location: str) -> None:
    fs, path = filesystem(location)
    if is_local(fs) and os.path.isdir(path):
        raise InputError(f"{location} is a folder: name a file to write")


def _canonical(location: str) -> str:
    """One spelling for each place, with forward slashes on Windows too."""
    fs, path = filesystem(location)
    if not is_local(fs):
        return str(fs.unstrip_protocol(path))
    return os.path.normcase(os.path.realpath(path)).replace(os.path.sep, "/").rstrip("/")


def write_tables(tables: Iterable[pa.Table], location: str | None) -> int:
    """Write by the extension, or as CSV to standard output. Returns the count of rows."""
    if location is None:
        return _write_csv(tables, standard_output())
    check_output(location, ())
    suffix = Path(location).suffix.lower()
    if suffix == ".zarr":
        return write_zarr(tables, location)
    with whole_file(location) as file:
        return (_write_csv if suffix == ".csv" else _write_parquet)(tables, file)


@contextmanager
def whole_file(location: str) -> Iterator[IO[bytes]]:
    """A draft that takes the place of ``location`` only once it is complete."""
    fs, path = filesystem(location)
    _refuse_folder(location)
    with explained(location):
        if is_local(fs):
            path = os.path.realpath(path)
            clear_leftovers(os.path.dirname(path))
            with atomic_file(path, draft_path(os.path.dirname(path))) as file:
                yield file
        else:
            with temporary_folder() as folder:
                with open(f"{folder}/draft", "wb") as draft:
                    yield draft
                fs.put_file(f"{folder}/draft", path)


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> int:
    rest, rows = iter(tables), 0
    first = next(rest, pa.table({}))
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], rest):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> int:
    rows = 0
    for number, table in enumerate(tables):
        if number == 0:
            _write_rows(pa.table({name: [name] for name in table.column_names}), file)
        _write_rows(table, file)
        rows += len(table)
    file.flush()
    return rows


def _write_rows(table: pa.Table, file: IO[bytes]) -> None:
    """Write rows of CSV. Arrow quotes all text or none, so quotes are used only if needed."""
    columns, quoting = {}, "none"
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(values.type):
            raise InputError(f"CSV cannot hold column {name!r}, of type {values.type}: use Parquet")
        if "binary" in str(values.type) or kind_of(name, values.type) == "category":
            values = _without_formulas(texts(values).cast(pa.string()))
            # A spreadsheet may split cells at semicolons and tabs too.
            if pc.any(pc.match_substring_regex(values, '[,;"\t\r\n]')).as_py():
                quoting = "needed"
        elif pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        columns[name] = values
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns), file, options)


def _without_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with an apostrophe before any text that a spreadsheet would run."""
    formula = pc.match_substring_regex(cells, r"^(\s*[-+=@]|[\t\r])")
    number = pc.match_substring_regex(cells, r"^ *[-+][\d.,]*(\d[eE][-+]?\d+)? *$")
    escaped = pc.binary_join_element_wise("'", cells, "")
    return pc.if_else(pc.and_not(formula, number), escaped, cells)
