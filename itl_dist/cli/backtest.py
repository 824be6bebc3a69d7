"""``itl backtest``. Imports wait until it runs, so that ``--help`` is quick."""

import json
from typing import Annotated, Any

from rich.table import Column, Table
from rich.text import Text
from typer import Context, Option, echo

from itl_dist._util.errors import InputError
from itl_dist.cli import display, options
from itl_dist.cli.fit import planned

_SHOWN = (
    "origin",
    "training_rows",
    "rows",
    "loss",
    "constant_loss",
    "naive_loss",
    "skill",
    "bias",
    "coverage_error",
)


@options.fits
def backtest(
    context: Context,
    data: options.Data,
    folds: Annotated[int, Option(metavar="N", help="The number of origins, and so of fits.")] = 4,
    horizon: Annotated[
        float | None, Option(metavar="DAYS", help="Score this long after each origin.")
    ] = None,
    window: Annotated[
        float | None, Option(metavar="DAYS", help="Fit on only this long before each origin.")
    ] = None,
    by: options.Segments = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit on the past and score on the future, from several origins in time.

    With no --horizon, the folds share the newer half of the rows evenly.
    For a numeric time column, DAYS are in the column's units.
    With --task forecast, --horizon counts periods, and the folds are the last whole horizons.

    Example: itl backtest sales.csv --target units --time day --folds 4 --horizon 7
    """
    from itl_dist.estimators.forecaster import FORECAST
    from itl_dist.workflows import backtest as rolling
    from itl_dist.workflows.config.file import task_in

    task, config = context.params["task"], context.params["config"]
    in_periods = (task or (config and task_in(config))) == FORECAST
    if by and not in_periods:
        raise InputError("--by is for forecasters, so add --task forecast")
    with planned(context.params, horizon if in_periods else None) as (settings, job):
        results = rolling.backtest(settings, job, folds, horizon, window, by or ())
    overall = rolling.overall(results)
    if as_json:
        echo(json.dumps({"folds": results, "overall": overall}, indent=1))
    else:
        _show([*results, overall | {"origin": "overall"}])
        display.show_tables(overall, display.results)


def _show(rows: list[dict[str, Any]]) -> None:
    names = [name for name in _SHOWN if name in rows[0]]
    headers = (
        Column(Text(name.replace("_", "\n")), justify="right", no_wrap=True) for name in names
    )
    table = Table(*headers, box=None)
    for row in rows:
        table.add_row(*(_cell(row.get(name, "")) for name in names))
    display.results.print(table)


def _cell(value: Any) -> str:
    return "" if value is None else format(value, {float: ".4g", int: ","}.get(type(value), ""))
