"""From the path or URL that a user gives to a source of rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.data.sources.csv.reader import stage_csv
from itl_dist.data.sources.listing import File, list_files
from itl_dist.data.sources.parquet import ParquetSource
from itl_dist.data.sources.request import Dialect, Request
from itl_dist.data.sources.staged import staging_folder
from itl_dist.data.sources.view import View
from itl_dist.data.sources.zarr_source import ZarrSource, is_zarr

_PARQUET = {"parquet", "pq", "parq"}
_TEXT = {"csv", "tsv", "psv", "tab"}
_NOTES = {"md", "txt", "json", "yaml", "yml", "toml", "log", "html", "pdf", "crc", "ini", "db"}


@contextmanager
def open_source(
    location: str, dialect: Dialect, request: Request, staging: str | None, monitor: Monitor
) -> Iterator[Source]:
    """The rows of a file, a folder or a glob. Text is staged under ``staging`` while in use."""
    with ExitStack() as stack:
        source: Source
        files = () if is_zarr(location) else _tables(list_files(location), monitor)
        if files and not _is_parquet(files):
            monitor.stage("Reading the CSV")
            folder = stack.enter_context(staging_folder(staging))
            source = stage_csv(files, dialect, request, folder, monitor)
        else:
            source = ParquetSource.open(files) if files else ZarrSource.open(location)
            if given := [
                name for name, value in vars(replace(dialect, missing=())).items() if value
            ]:
                monitor.notice(f"the data is not CSV, so {', '.join(given)} does not apply")
        yield View.of(source, request, dialect.missing, monitor)


def _extensions(file: File) -> set[str]:
    return set(file.path.rpartition("/")[2].lower().split(".")[1:][-2:])


def _tables(files: Sequence[File], monitor: Monitor) -> Sequence[File]:
    """The files, without the notes that often lie beside tables."""
    known = {file for file in files if _extensions(file) & (_PARQUET | _TEXT)}
    notes = [file for file in files if known and file not in known and _extensions(file) & _NOTES]
    if notes:
        others = f" and {len(notes) - 1:,} more such files" if len(notes) > 1 else ""
        monitor.notice(f"not read as data: {notes[0].name}{others}")
    ignored = set(notes)
    return [file for file in files if file not in ignored]


def _is_parquet(files: Sequence[File]) -> bool:
    parquet = [file for file in files if _extensions(file) & _PARQUET]
    text = [
        file for file in files if _extensions(file) & _TEXT and not _extensions(file) & _PARQUET
    ]
    if parquet and text:
        raise InputError(
            f"{parquet[0].name} is Parquet, but {text[0].name} is text: "
            "name one kind with a glob, such as '*.csv'"
        )
    first = next((file for file in files if file.size), files[0])

    def magic() -> bytes:
        with first.open(cache_type="none") as handle:
            if not handle.seekable():
                raise InputError(
                    f"{first.name} cannot be read twice, like a pipe: save it as a file"
                )
            return handle.read(4)

    return bool(parquet) or first.guarded(magic) == b"PAR1"
