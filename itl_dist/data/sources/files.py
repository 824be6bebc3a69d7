"""From the path or URL that a user gives to a source of rows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.data.sources.csv.reader import CSV
from itl_dist.data.sources.filters.filtered import NO_ROWS, Filtered
from itl_dist.data.sources.formats import Input
from itl_dist.data.sources.lake.formats import PARQUET, TABLE
from itl_dist.data.sources.lake.snapshot import SnapshotSource
from itl_dist.data.sources.request import Dialect, ReadRequest
from itl_dist.data.sources.view import View
from itl_dist.data.sources.zarr_source import ZARR

FORMATS = (TABLE, ZARR, PARQUET, CSV)
"""The first to recognize an input opens it. Those known by their folder come before those known
by their files, and CSV takes whatever is left."""


@contextmanager
def open_source(
    location: str, dialect: Dialect, request: ReadRequest, staging: str | None, monitor: Monitor
) -> Iterator[Source]:
    """The rows of a table, a file, a folder or a glob. Text is staged under ``staging``."""
    with ExitStack() as cleanup:
        given = Input(location, dialect, request, staging, monitor, cleanup)
        found = next(candidate for candidate in FORMATS if candidate.recognizes(given))
        no_snapshots = InputError(
            f"{location} is not a Delta or Iceberg table, so it has no snapshot {request.snapshot}"
        )
        if request.snapshot is not None and found.is_text:  # Before the time that staging takes.
            raise no_snapshots
        source = found.open(given)
        options = [name for name, value in vars(replace(dialect, missing=())).items() if value]
        if options and not found.is_text:
            template = "the data is not CSV, so {options} does not apply"
            monitor.notice(Notice.of("idle_option", template, options=", ".join(options)))
        view = View.of(source, request, dialect.missing, monitor)
        if isinstance(source, SnapshotSource):
            view = replace(view, snapshot=source.snapshot)
        elif request.snapshot is not None:
            raise no_snapshots
        if request.where is not None:
            view = replace(view, source=Filtered.under(view, request.where))
            if source.rows == 0:
                raise InputError(NO_ROWS)
        yield view
