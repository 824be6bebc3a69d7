"""Rows written as Arrow files, so that any worker can read any range of them."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.leftovers import clear_leftovers, owner_tag, temporary_folder
from itl_dist._util.locations import explained, filesystem, is_local
from itl_dist.data.sources.ranges import overlaps


@contextmanager
def staging_folder(parent: str | None) -> Iterator[str]:
    """A new folder under ``parent``, or among the temporary files, that is removed afterwards."""
    if parent is None:
        with temporary_folder() as folder:
            yield folder
        return
    fs, root = filesystem(parent)
    clear_leftovers(parent)
    # The underscore hides it from listings, should it lie among the data.
    name = f"_itl-staged-{owner_tag()}"
    if is_local(fs):
        with explained(parent):
            fs.makedirs(f"{root}/{name}")
    try:
        yield f"{root if is_local(fs) else parent.rstrip('/')}/{name}"
    finally:
        with suppress(OSError), explained(parent):
            fs.rm(f"{root}/{name}", recursive=True)


def write_staged(table: pa.Table, location: str) -> None:
    """Write one Arrow file."""
    fs, path = filesystem(location)
    with (
        explained(f"staging to {location.rpartition('/')[0]} (see --staging)"),
        pa.OSFile(path, "wb") if is_local(fs) else pa.BufferOutputStream() as sink,
    ):
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        if not is_local(fs):
            fs.pipe_file(path, sink.getvalue().to_pybytes())


@dataclass(frozen=True)
class StagedSource:
    """A `Source` over Arrow files, whose columns can be cast to ``schema``."""

    paths: tuple[str, ...]
    sizes: tuple[int, ...]
    schema: pa.Schema
    fingerprint: str

    @property
    def rows(self) -> int:
        return self._firsts[-1]

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        ranges = [(self.paths[k], a, b) for k, a, b in overlaps(self._firsts, start, stop)]
        return functools.partial(read_staged, ranges, pa.schema(map(self.schema.field, columns)))

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return [0, *itertools.accumulate(self.sizes)]


def read_staged(ranges: Sequence[tuple[str, int, int]], schema: pa.Schema) -> pa.Table:
    """The rows from a start to a stop in each of some Arrow files."""
    tables = [schema.empty_table()]
    for location, start, stop in ranges:
        with pa.ipc.open_file(_content(location)) as file:
            rows = file.read_all().select(schema.names)[start:stop]
            tables.append(rows.cast(schema, safe=False))  # Long integers round among fractions.
    return pa.concat_tables(tables).combine_chunks()


def _content(location: str) -> pa.Buffer:
    fs, path = filesystem(location)
    with explained(location):
        try:
            if not is_local(fs):
                return pa.py_buffer(fs.cat_file(path))
            with pa.memory_map(path) as file:
                return file.read_buffer()
        except (FileNotFoundError, PermissionError):
            raise InputError(
                f"a worker cannot see the CSV rows staged in {location.rpartition('/')[0]}: give "
                "--staging (data.staging) a folder or URL that all workers share"
            ) from None
