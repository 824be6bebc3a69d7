"""``itl forecast`` and ``itl update``. Imports wait until they run, so that help is quick."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from itl_dist._util.errors import InputError
from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars
from itl_dist.cli.options import Out, Target
from itl_dist.cli.score import config_of, labelled_config, parse_numbers

if TYPE_CHECKING:
    from itl_dist.forecasting.forecaster import Forecaster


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
    mean: Annotated[bool, Option("--mean", help="Add the mean.")] = False,
    plan: Annotated[
        str | None,
        Option(
            "--plan", metavar="PLAN", help="Give quantities for its lead_time and service_level."
        ),
    ] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Add joint scenarios, or use so many for totals.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the scenarios.")] = 0,
    out: Out = None,
) -> None:
    """Write quantiles of the periods after a forecaster's origin, their totals, or orders.

    With no FUTURE, this forecasts the next horizon of every series that has not ended.
    A PLAN has the series columns, lead_time in periods, and service_level, as in 0.95.
    With no --out, CSV goes to standard output.

    Example: itl forecast model.zarr --levels 0.5,0.95 --total-by store --total-by item
    """
    asked = parse_numbers(levels, "--levels")
    if plan is not None and (asked or total or total_by):
        raise InputError(
            "--plan has its own levels and totals: leave out --levels, --total and --total-by"
        )

    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.forecasting import tables
    from itl_dist.forecasting.forecaster import as_forecaster
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows.forecast import read_future, read_plan

    stored, settings = as_forecaster(load_current(model)), config_of(context.params)
    request, by = tables.Request(asked, mean, samples, seed), total_by or []
    check_output(out, list(filter(None, [data, plan, model])))
    with progress_bars(hidden=True) as monitor:
        rows = read_future(stored, settings.data if data else None, monitor, by)
        if plan is not None:
            items = read_plan(stored, settings.data_at(plan), monitor)
            table = tables.orders_table(stored, items, rows if data else None, monitor, request)
        elif total or by:
            table = tables.totals_table(stored, rows, monitor, request, by)
        else:
            table = tables.forecast_table(stored, rows, monitor, request)
    count = write_tables([table], out)
    if out is not None:
        notes.print(f"Wrote {count:,} rows to {out}")


def explain_forecasts(
    flags: Mapping[str, Any], model: "Forecaster", level: float | str | None
) -> None:
    """``itl explain`` for a forecaster."""
    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.forecasting.tables import explanations_table
    from itl_dist.workflows.forecast import read_future

    if flags["background"] is not None:
        raise InputError("a forecaster takes no --background: it compares a row with its series")
    check_output(flags["out"], [flags["data"], flags["model"]])
    with progress_bars(hidden=True) as monitor:
        rows = read_future(model, config_of(flags).data, monitor, keep=flags["keep"] or ())
        write_tables(
            [explanations_table(model, rows, monitor, level, flags["keep"] or ())], flags["out"]
        )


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
    from itl_dist.forecasting.updating import updated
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
            stored, source, roles_in(source, stored, monitor, target or ()), executor, monitor
        )
    save_model(moved, out, replaces=before)
    notes.print(f"Saved {out}, whose origin is {moved.summary['origin']}")
