"""What a format of tables must do, and what it is given to do it."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from itl_dist._util.locations import explained, filesystem
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.data.sources.listing import File, details, list_files, may_be_folder
from itl_dist.data.sources.request import Dialect, ReadRequest

PARQUET_EXTENSIONS = {"parquet", "pq", "parq"}
TEXT_EXTENSIONS = {"csv", "tsv", "psv", "tab"}
_NOTES = {"md", "txt", "json", "yaml", "yml", "toml", "log", "html", "pdf", "crc", "ini", "db"}


@dataclass(frozen=True)
class Input:
    """A path or URL, and how to read it. ``cleanup`` closes when the source is no longer used."""

    location: str
    dialect: Dialect
    request: ReadRequest
    staging: str | None
    monitor: Monitor
    cleanup: ExitStack

    def holds(self, *names: str) -> bool:
        """Whether this is a folder with a file or folder of one of these names. Lists no files."""
        fs, path = filesystem(self.location)
        with explained(self.location):
            folder = may_be_folder(fs, details(fs, path))
            return folder and any(details(fs, f"{path}/{name}") for name in names)

    @functools.cached_property
    def files(self) -> Sequence[File]:
        """The files, listed on first use, without the notes that often lie beside tables."""
        files = list_files(self.location)
        known = {file for file in files if file.extensions & (PARQUET_EXTENSIONS | TEXT_EXTENSIONS)}
        notes = [file for file in files if known and file not in known and file.extensions & _NOTES]
        if notes:
            others = f" and {len(notes) - 1:,} more such files" if len(notes) > 1 else ""
            template, files_named = "not read as data: {files}", notes[0].name + others
            self.monitor.notice(
                Notice.of("not_data", template, count=len(notes), files=files_named)
            )
        ignored = set(notes)
        return [file for file in files if file not in ignored]


@dataclass(frozen=True)
class Format:
    """A kind of table: whether an input is one, and how to open it. Only text has a dialect."""

    recognizes: Callable[[Input], bool]
    open: Callable[[Input], Source]
    is_text: bool = False
