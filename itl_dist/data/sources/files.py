"""From the path or URL that a user gives to a source of rows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.data.sources.csv.reader import CSV
from itl_dist.data.sources.formats import Input
from itl_dist.data.sources.parquet import PARQUET
from itl_dist.data.sources.request import Dialect, Request
from itl_dist.data.sources.view import View
from itl_dist.data.sources.zarr_source import ZARR

FORMATS = (ZARR, PARQUET, CSV)
"""The first to recognize an input opens it. Those known by their folder come before those known
by their files, and CSV takes whatever is left."""


@contextmanager
def open_source(
    location: str, dialect: Dialect, request: Request, staging: str | None, monitor: Monitor
) -> Iterator[Source]:
    """The rows of a file, a folder or a glob. Text is staged under ``staging`` while in use."""
    with ExitStack() as cleanup:
        given = Input(location, dialect, request, staging, monitor, cleanup)
        found = next(candidate for candidate in FORMATS if candidate.recognizes(given))
        source = found.open(given)
        options = [name for name, value in vars(replace(dialect, missing=())).items() if value]
        if options and not found.is_text:
            monitor.notice(f"the data is not CSV, so {', '.join(options)} does not apply")
        yield View.of(source, request, dialect.missing, monitor)
