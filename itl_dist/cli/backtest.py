"""``itl backtest``."""

import json
from typing import Annotated, Any

from rich.console import Console
from rich.table import Column, Table
from typer import Option, echo

from itl_dist.cli import options
from itl_dist.cli.display import progress_bars
from itl_dist.pipeline import backtest as rolling
from itl_dist.pipeline.config import Config
from itl_dist.pipeline.resources import open_executor
from itl_dist.pipeline.train import plan

_SHOWN = "origin", "training_rows", "rows", "loss", "constant_loss", "skill", "coverage_error"


def backtest(
    data: options.Data,
    target: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The column that orders the rows.")
    ] = None,
    folds: Annotated[int, Option(help="The number of origins, and so of fits.")] = 4,
    horizon: Annotated[
        float | None, Option(metavar="DAYS", help="Score this long after each origin.")
    ] = None,
    window: Annotated[
        float | None, Option(metavar="DAYS", help="Fit on only this long before each origin.")
    ] = None,
    task: Annotated[str | None, Option(help="The task family, as for itl fit.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="Not an input. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The rows' weights.")] = None,
    seed: Annotated[int | None, Option(help="The seed of every random choice.")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="YAML settings. Flags win.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every score as JSON.")] = False,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit on the past and score on the future, from several origins in time.

    With no --horizon, the folds share the newer half of the rows evenly. For a numeric time
    column, DAYS are in the column's own units.

    Example: itl backtest sales.csv --target units --time day --folds 4 --horizon 7
    """
    settings = Config.read(
        config,
        data={"source": data, "target": target, "drop": drop, "weight": weight},
        model={"task": task, "time_column": time, "random_state": seed},
        cluster={"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler},
    )
    with (
        progress_bars() as monitor,
        settings.data.open(monitor) as source,
        open_executor(settings.cluster) as executor,
    ):
        job = plan(settings, source, executor, monitor)
        results = rolling.backtest(settings, job, folds, horizon, window)
    overall = rolling.overall(results)
    if as_json:
        echo(json.dumps({"folds": results, "overall": overall}, indent=1))
        return
    names = [name for name in _SHOWN if name in results[0]]
    headers = (Column(name.replace("_", "\n"), justify="right", no_wrap=True) for name in names)
    table = Table(*headers, box=None)
    for result in [*results, overall | {"origin": "overall"}]:
        table.add_row(*(_cell(result.get(name, "")) for name in names))
    Console(markup=False, highlight=False).print(table)


def _cell(value: Any) -> str:
    return format(value, {float: ".4g", int: ","}.get(type(value), ""))
