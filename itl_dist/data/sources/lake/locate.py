"""Recognize tables by their paths, without the libraries that read them."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import fsspec

from itl_dist._util.errors import InputError
from itl_dist._util.locations import CATALOG_SCHEME, explained, filesystem, is_local
from itl_dist.data.sources.listing import File, details, is_hidden, may_be_folder

METADATA_SUFFIX = ".metadata.json"
_UNREADABLE = {"Hudi": ".hoodie", "Paimon": "schema/schema-0"}


@dataclass(frozen=True)
class Table:
    """A table's format, and its absolute path, its URL or its name in a catalog."""

    format: str
    location: str


def table_at(location: str) -> Table | None:
    """The table that a location names as a whole."""
    if location.startswith(CATALOG_SCHEME):
        return Table("Iceberg", location)
    fs, path = filesystem(location)
    if path.endswith(METADATA_SUFFIX):
        return Table("Iceberg", _name(fs, path))
    with explained(location):
        return _table_in(fs, path) if may_be_folder(fs, details(fs, path)) else None


def table_around(files: Sequence[File]) -> Table | None:
    """The table in whose folder some Parquet files lie. Refuses files of more than one table."""
    fs, _ = filesystem(files[0].origin)
    if "http" in fs.protocol:  # A web server has no folders to look into.
        return None
    folders = {folder for file in files for folder in _folders(file.path)}
    # There may be thousands of partition folders, so only those of the first file are checked.
    folders = {folder for folder in folders if "=" not in folder.rpartition("/")[2]}
    folders.update(_folders(files[0].path))
    with explained(files[0].origin), ThreadPoolExecutor(16) as pool:
        found = dict(zip(folders, pool.map(functools.partial(_look, fs), folders), strict=True))
    tables = {next(filter(None, map(found.get, _folders(file.path))), None) for file in files}
    if len(tables) > 1:
        table = min(filter(None, tables), key=lambda table: table.location)
        raise InputError(
            f"the data mixes the {table.format} table {table.location} with other files: "
            "name one table"
        )
    return tables.pop()


def _folders(path: str) -> Iterator[str]:
    """The folders above a file, nearest first, up to the first whose listing would hide it."""
    folder, _, name = path.rpartition("/")
    while folder and not is_hidden(name):
        yield folder
        folder, _, name = folder.rpartition("/")


def _look(fs: fsspec.AbstractFileSystem, folder: str) -> Table | None:
    with suppress(PermissionError):  # The right to read files gives none to the folders above.
        return _table_in(fs, folder)
    return None


def _table_in(fs: fsspec.AbstractFileSystem, folder: str) -> Table | None:
    """A table may carry the metadata of several formats, and then a readable one is chosen."""
    if details(fs, f"{folder}/_delta_log"):
        return Table("Delta", _name(fs, folder))
    with suppress(FileNotFoundError, NotADirectoryError):
        names = fs.ls(f"{folder}/metadata", detail=False)
        if any(name.endswith((METADATA_SUFFIX, f"{METADATA_SUFFIX}.gz")) for name in names):
            return Table("Iceberg", _name(fs, folder))
    for format, marker in _UNREADABLE.items():
        if details(fs, f"{folder}/{marker}"):
            return Table(format, _name(fs, folder))
    return None


def _name(fs: fsspec.AbstractFileSystem, path: str) -> str:
    return path if is_local(fs) else str(fs.unstrip_protocol(path))
