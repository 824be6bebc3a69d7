"""Find an Iceberg table's current metadata, in its folder or through a catalog."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.io import PY_IO_IMPL
from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable, Table

from itl_dist._util.errors import InputError, ItlError, StoreError
from itl_dist._util.locations import CATALOG_SCHEME, explained, filesystem, is_local, redact
from itl_dist.data.sources.lake.locate import METADATA_SUFFIX
from itl_dist.data.sources.listing import list_files

_NUMBERED = re.compile(r"(?:v(\d+)|(\d+)-[\w-]{36})(?:\.gz)?\.metadata\.json")


class TableFiles(FsspecFileIO):
    """Gives pyiceberg the file systems, credentials and retries that the workers use.

    Metadata holds whole paths. Those under ``written`` are read under ``root``, so that a copy of
    a table is read from the copy.
    """

    written = root = ""

    def moved(self, location: str) -> str:
        """Where a file that the metadata names is now."""
        if self.written and location.startswith(f"{self.written}/"):
            return self.root + location.removeprefix(self.written)
        return location

    def new_input(self, location: str) -> FsspecInputFile:
        return FsspecInputFile(self.moved(location), filesystem(self.moved(location))[0])


def load_table(location: str) -> tuple[Table, TableFiles]:
    """A table that no later commit changes, by a catalog's name, a folder or a metadata file."""
    storage = TableFiles({})
    if location.startswith(CATALOG_SCHEME):
        current = _from_catalog(location)
        file, metadata = current.metadata_location, current.metadata
        storage.root = metadata.location
    else:
        fs, path = filesystem(location)
        file = path if is_local(fs) else location.rstrip("/")
        file = file if file.endswith(METADATA_SUFFIX) else _newest_metadata(file)
        with refusals(location):
            metadata = FromInputFile.table_metadata(storage.new_input(file))
        storage.root, folder, _ = file.rsplit("/", 2)
        storage.written = metadata.location.rstrip("/") if folder == "metadata" else ""
    return StaticTable(("table",), metadata, file, storage, NoopCatalog("none")), storage


@contextmanager
def refusals(location: str) -> Iterator[None]:
    """Turn what pyiceberg cannot read into one line. Its errors share no class but `Exception`."""
    try:
        with explained(location):
            yield
    except (ItlError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        if "equality deletes" in reason:
            reason = "it has equality deletes, which pyiceberg cannot apply: compact the table"
        raise InputError(redact(f"cannot read the Iceberg table {location}: {reason}")) from None


def _from_catalog(location: str) -> Table:
    catalog, _, name = location.removeprefix(CATALOG_SCHEME).rstrip("/").partition("/")
    if not catalog or not name:
        raise InputError(f"{location}: name a table as {CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE")
    properties = {PY_IO_IMPL: f"{__name__}.{TableFiles.__name__}"}
    with refusals(location):
        try:
            return load_catalog(catalog, **properties).load_table(name.replace("/", "."))
        except (NoSuchTableError, NoSuchNamespaceError):
            raise InputError(f"the Iceberg catalog {catalog!r} has no table {name!r}") from None
        except ConnectionError as error:
            raise StoreError(f"cannot reach the Iceberg catalog {catalog!r}: {error}") from None


def _newest_metadata(root: str) -> str:
    """The file that the version hint names, or else the one with the highest number.

    A hint that is a number is written after the commit, and so may lag.
    """
    files = {file.path.rpartition("/")[2]: file for file in list_files(f"{root}/metadata")}
    if hint := files.get("version-hint.text"):
        name = hint.content().decode(errors="replace").strip().removesuffix(METADATA_SUFFIX)
        if not name.isdecimal() and name + METADATA_SUFFIX in files:
            return f"{root}/metadata/{name}{METADATA_SUFFIX}"
    numbered: dict[int, list[str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, files)):
        numbered.setdefault(int(match[1] or match[2]), []).append(match[0])
    # Two last files are rival commits. Two first files are tables that have shared the folder.
    if not numbered or len(numbered[max(numbered)]) > 1 or len(numbered[min(numbered)]) > 1:
        raise InputError(
            f"{root}: only its catalog knows which Iceberg metadata is current: give "
            f"{CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE, or the path of a {METADATA_SUFFIX} file"
        )
    return f"{root}/metadata/{numbered[max(numbered)][0]}"
