"""``itl predict`` and ``itl evaluate``."""

import json
from typing import Annotated

from rich.console import Console
from typer import Option, echo

from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars, show_scores
from itl_dist.errors import InputError
from itl_dist.pipeline import score
from itl_dist.pipeline.config import Config
from itl_dist.pipeline.data import Data
from itl_dist.pipeline.resources import open_executor
from itl_dist.store.models import load_model
from itl_dist.tables.output import write_tables


def predict(
    model: options.ModelPath,
    data: options.Data,
    levels: Annotated[str | None, Option(help="Levels, as in 0.05,0.5,0.95.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy to the output. Repeatable.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="A .csv, .parquet or .zarr.")] = None,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write one row for each input row, with one column for each level.

    Columns are matched by name. With no --out, CSV goes to standard output.

    Example: itl predict model.zarr tomorrow.csv --levels 0.05,0.5,0.95 --keep store
    """
    try:
        asked = None if levels is None else [float(level) for level in levels.split(",")]
    except ValueError:
        raise InputError(f"--levels takes numbers between commas, not {levels!r}") from None
    flags = {"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler}
    cluster, stored = Config.read(None, cluster=flags).cluster, load_model(model)
    with (
        progress_bars() as monitor,
        Data(source=data).open(monitor, stored) as source,
        open_executor(cluster) as executor,
    ):
        rows = write_tables(
            score.predict(stored, source, executor, monitor, asked, keep or ()), out
        )
    if out is not None:
        notes.print(f"Wrote {rows:,} rows to {out}")


def evaluate(
    model: options.ModelPath,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Score a model on rows that have the target, beside a model that ignores the inputs.

    Example: itl evaluate model.zarr last_week.csv
    """
    flags = {"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler}
    cluster, stored = Config.read(None, cluster=flags).cluster, load_model(model)
    with (
        progress_bars() as monitor,
        Data(source=data).open(monitor, stored) as source,
        open_executor(cluster) as executor,
    ):
        scores = score.evaluate(stored, source, executor, monitor)
    if as_json:
        echo(json.dumps(scores, indent=1))
    else:
        show_scores(scores, Console(markup=False, highlight=False))
