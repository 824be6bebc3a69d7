"""Find an Iceberg table's current metadata, in its folder or through a catalog."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import requests
import tenacity
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import PY_IO_IMPL
from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable, Table

from itl_dist._util.errors import InputError, ItlError, StoreError
from itl_dist._util.locations import (
    ATTEMPTS,
    CATALOG_SCHEME,
    explained,
    filesystem,
    is_local,
    redact,
)
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.lake.locate import METADATA_SUFFIX
from itl_dist.data.sources.listing import list_files

_NUMBERED = re.compile(r"(?:v(\d+)|(\d+)-[\w-]{36})(?:\.gz)?\.metadata\.json")
_OUTAGES = (
    exceptions.ServerError,
    exceptions.ServiceUnavailableError,
    exceptions.TooManyRequestsError,
    requests.ConnectionError,
    requests.Timeout,
)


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


def load_table(location: str, monitor: Monitor) -> tuple[Table, TableFiles]:
    """A table that no later commit changes, by a catalog's name, a folder or a metadata file."""
    storage = TableFiles({})
    if location.startswith(CATALOG_SCHEME):
        current = _from_catalog(location)
        file, metadata = current.metadata_location, current.metadata
        storage.root = metadata.location
    else:
        fs, path = filesystem(location)
        file = path if is_local(fs) else location.rstrip("/")
        file = file if file.endswith(METADATA_SUFFIX) else _newest_metadata(file, monitor)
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
    retrying = tenacity.Retrying(  # pyiceberg's REST client retries only an expired token.
        retry=tenacity.retry_if_exception_type(_OUTAGES),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(0.5),
        reraise=True,
    )
    with refusals(location):
        try:
            table = name.replace("/", ".")
            return retrying(lambda: load_catalog(catalog, **properties).load_table(table))
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            raise InputError(f"the Iceberg catalog {catalog!r} has no table {name!r}") from None
        except ConnectionError as error:
            raise StoreError(f"cannot reach the Iceberg catalog {catalog!r}: {error}") from None


def _newest_metadata(root: str, monitor: Monitor) -> str:
    """The file that the version hint names, or else the highest numbered.

    A hint that is a number is written after the commit, and so may lag.
    """
    files = {file.path.rpartition("/")[2]: file for file in list_files(f"{root}/metadata")}
    if hint := files.get("version-hint.text"):
        name = hint.content().decode(errors="replace").strip().removesuffix(METADATA_SUFFIX)
        if not name.isdecimal() and name + METADATA_SUFFIX in files:
            return f"{root}/metadata/{name}{METADATA_SUFFIX}"
    numbered: dict[int, list[str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, files)):
        numbered.setdefault(int(match[1] or match[2]), []).append(f"{root}/metadata/{match[0]}")
    advice = (
        f"{root}: only its catalog knows which Iceberg metadata is current: give "
        f"{CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE, or the path of a {METADATA_SUFFIX} file"
    )
    newest = numbered.get(max(numbered, default=0), [])
    if len(newest) != 1 or _holds_several_tables(numbered):
        raise InputError(advice)
    # A file named vN is committed by its very creation. Others are written before their commit.
    if not newest[0].rpartition("/")[2].startswith("v"):
        template = "{advice}. The newest file is read, which a failed commit may have left"
        monitor.notice(Notice.of("uncertain_commit", template, advice=advice))
    return newest[0]


def _holds_several_tables(numbered: dict[int, list[str]]) -> bool:
    """Whether a dropped table has left its metadata in the folder.

    Each table has a run of numbers. Two runs either share a number, or hold one end each.
    """
    ends, tables = (min(numbered), max(numbered)), set()
    for number, files in numbered.items():
        for file in files if number in ends or len(files) > 1 else ():
            with suppress(InputError, StoreError), refusals(file):  # A failed commit's may be cut.
                tables.add(FromInputFile.table_metadata(TableFiles({}).new_input(file)).table_uuid)
    return len(tables) > 1
