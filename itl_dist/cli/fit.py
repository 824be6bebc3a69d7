"""``itl fit``."""

from typing import Annotated

from typer import Option

from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars, show_summary
from itl_dist.estimators import ESTIMATORS
from itl_dist.pipeline.config import Config
from itl_dist.pipeline.resources import open_executor
from itl_dist.pipeline.train import plan, train
from itl_dist.store.models import check_destination, save_model


def fit(
    data: options.Data,
    out: Annotated[str, Option(metavar="MODEL", help="Where to store the model.")],
    target: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
    task: Annotated[
        str | None, Option(help=f"{', '.join(ESTIMATORS)}. The first is the default.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="Not an input. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The rows' weights.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Hold out the newest rows by this.")
    ] = None,
    seed: Annotated[
        int | None, Option(help="The seed of every random choice: 0 by default.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="YAML settings. Flags win.")] = None,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit one model that answers at every level.

    Every column but the target is an input, unless it is dropped. Settings tune themselves on
    held-out rows. With no cluster option, the fit runs on this machine's cores.

    Example: itl fit sales.csv --target units --drop order_id --time day --out model.zarr
    """
    settings = Config.read(
        config,
        data={"source": data, "target": target, "drop": drop, "weight": weight},
        model={"task": task, "time_column": time, "random_state": seed},
        cluster={"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler},
    )
    check_destination(out)
    with (
        progress_bars() as monitor,
        settings.data.open(monitor) as source,
        open_executor(settings.cluster) as executor,
    ):
        model = train(settings, plan(settings, source, executor, monitor))
    save_model(model, out)
    show_summary(model.summary)
    notes.print(f"Saved {out}")
