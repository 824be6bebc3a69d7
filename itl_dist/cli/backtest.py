"""``itl backtest``. Imports wait until it runs, so that ``--help`` is quick."""

import json
from typing import Annotated, Any

from typer import Context, Option, echo

from itl_dist.cli import options
from itl_dist.cli.fit import EFFORT, PAST, SERIES

_SHOWN = (
    "origin",
    "training_rows",
    "rows",
    "loss",
    "constant_loss",
    "naive_loss",
    "skill",
    "coverage_error",
)


@options.reads_data
def backtest(
    context: Context,
    data: options.Data,
    target: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The column that orders the rows.")
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="The number of origins, and so of fits.")] = 4,
    horizon: Annotated[
        float | None, Option(metavar="DAYS", help="Score this long after each origin.")
    ] = None,
    window: Annotated[
        float | None, Option(metavar="DAYS", help="Fit on only this long before each origin.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="The task family, as for itl fit.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="Not an input. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The rows' weights.")] = None,
    series: Annotated[list[str] | None, SERIES] = None,
    past: Annotated[list[str] | None, PAST] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed of every random choice.")
    ] = None,
    effort: Annotated[str | None, EFFORT] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="YAML settings. Flags win.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every score as JSON.")] = False,
    types: options.Types = None,
) -> None:
    """Fit on the past and score on the future, from several origins in time.

    With no --horizon, the folds share the newer half of the rows evenly.
    For a numeric time column, DAYS are in the column's units.
    With --task forecast, --horizon counts periods, and the folds are the last whole horizons.

    Example: itl backtest sales.csv --target units --time day --folds 4 --horizon 7
    """
    from itl_dist.cli.display import progress_bars
    from itl_dist.estimators.forecaster import FORECAST
    from itl_dist.workflows import backtest as rolling
    from itl_dist.workflows.config.file import Config, task_in
    from itl_dist.workflows.train import plan

    roles = {"target": target, "drop": drop, "weight": weight}
    in_periods = (task or (config and task_in(config))) == FORECAST
    settings = Config.read(
        config,
        data=options.data_section(context.params) | roles,
        model=options.model_section(context.params) | {"horizon": horizon if in_periods else None},
        cluster=options.cluster_section(context.params),
    )
    with (
        progress_bars() as monitor,
        settings.open_training_rows(monitor) as source,
        settings.open_executor() as executor,
    ):
        job = plan(settings, source, executor, monitor)
        results = rolling.backtest(settings, job, folds, horizon, window)
    overall = rolling.overall(results)
    if as_json:
        echo(json.dumps({"folds": results, "overall": overall}, indent=1))
    else:
        _show([*results, overall | {"origin": "overall"}])


def _show(rows: list[dict[str, Any]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    from itl_dist.cli.display import results

    names = [name for name in _SHOWN if name in rows[0]]
    headers = (
        Column(Text(name.replace("_", "\n")), justify="right", no_wrap=True) for name in names
    )
    table = Table(*headers, box=None)
    for row in rows:
        table.add_row(*(_cell(row.get(name, "")) for name in names))
    results.print(table)


def _cell(value: Any) -> str:
    return format(value, {float: ".4g", int: ","}.get(type(value), ""))
