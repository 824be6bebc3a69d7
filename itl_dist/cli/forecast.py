"""``itl forecast`` and ``itl update``. Imports wait until they run, so that help is quick."""

from contextlib import nullcontext
from typing import Annotated

from typer import Argument, Context, Option

from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars
from itl_dist.cli.options import Out, Target
from itl_dist.cli.score import config_of, labelled_config, parse_numbers


@options.reads_data
def forecast(
    context: Context,
    model: options.ModelPath,
    data: Annotated[
        str | None,
        Argument(
            metavar="[FUTURE]", help="The rows to forecast, with the columns known in advance."
        ),
    ] = None,
    levels: Annotated[
        str | None, Option(metavar="LIST", help="As in 0.05,0.5,0.95. 0.5 by default.")
    ] = None,
    total_by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give totals for each value of this column. Repeatable."),
    ] = None,
    total: Annotated[bool, Option("--total", help="Give the total of all rows.")] = False,
    samples: Annotated[
        int | None, Option(metavar="N", help="Add joint scenarios, or use so many for totals.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the scenarios.")] = 0,
    out: Out = None,
) -> None:
    """Write quantiles of the periods after a forecaster's origin, or of their totals.

    With no FUTURE, this forecasts the next horizon of every series that has not ended.
    With no --out, CSV goes to standard output.

    Example: itl forecast model.zarr --levels 0.5,0.95 --total-by store --total-by item
    """
    asked = parse_numbers(levels, "--levels")

    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.forecasting.forecaster import as_forecaster
    from itl_dist.forecasting.tables import forecast_table, rows_to_forecast
    from itl_dist.storage.registry.resolve import load_current

    stored = as_forecaster(load_current(model))
    check_output(out, list(filter(None, [data, model])))
    with (
        progress_bars(hidden=True) as monitor,
        config_of(context.params).data.open(monitor, stored) if data else nullcontext() as source,
    ):
        rows = rows_to_forecast(stored, source, total_by or ())
        by = total_by or ([] if total else None)
        count = write_tables([forecast_table(stored, rows, monitor, asked, by, samples, seed)], out)
    if out is not None:
        notes.print(f"Wrote {count:,} rows to {out}")


@options.reads_data
def update(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    out: Annotated[str, Option(metavar="MODEL", help="Where to store it, which may be MODEL.")],
    target: Target = None,
) -> None:
    """Move a forecaster's origin to the last of some new rows, with no refit.

    Rows from before the origin correct its history.

    Example: itl update model.zarr yesterday.csv --out model.zarr
    """
    from itl_dist.forecasting.forecaster import as_forecaster
    from itl_dist.forecasting.reading import updated
    from itl_dist.storage.models import check_destination, revision, save_model
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows.score import roles_in

    check_destination(out)
    before, stored = revision(out), as_forecaster(load_current(model))
    settings = labelled_config(context.params, stored)
    with (
        progress_bars() as monitor,
        settings.data.open(monitor, stored) as source,
        settings.open_executor() as executor,
    ):
        moved = updated(
            stored, source, roles_in(source, stored, monitor, target), executor, monitor
        )
    save_model(moved, out, replaces=before)
    notes.print(f"Saved {out}, whose origin is {moved.summary['origin']}")
