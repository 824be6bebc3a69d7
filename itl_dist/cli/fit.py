"""``itl fit``. Imports wait until it runs, so that ``--help`` is quick."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars, show_summary

if TYPE_CHECKING:
    from itl_dist.training.job import Job
    from itl_dist.workflows.config.file import Config


@options.fits
def fit(
    context: Context,
    data: options.Data,
    out: Annotated[str, Option(metavar="MODEL", help="Where to store the model: a path or URL.")],
    horizon: Annotated[
        int | None, Option(metavar="N", help="To forecast: the number of periods ahead.")
    ] = None,
    checkpoints: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Where progress is kept: MODEL.checkpoints by default."),
    ] = None,
) -> None:
    """Fit one model that answers at every level.

    Every column but the target is an input, unless it is dropped.
    Settings tune themselves on held-out rows.
    With no cluster option, the fit runs on this machine's cores.
    After an interruption, the same command resumes.

    Example: itl fit sales.csv --target units --drop order_id --out model.zarr
    """
    from itl_dist.storage.models import check_destination, save_model
    from itl_dist.workflows.train import checkpoints_beside, train

    check_destination(out)
    with planned(context.params, horizon) as (settings, job):
        model = train(
            settings,
            job,
            checkpoints or checkpoints_beside(out),
            save=lambda model: save_model(model, out),
            shared=checkpoints is not None,
        )
    show_summary(model.summary)
    notes.print(f"Saved {out}")


@contextmanager
def planned(flags: Mapping[str, Any], horizon: float | None) -> Iterator[tuple["Config", "Job"]]:
    """The config that a command's flags give, and its fit, whose rows and executor are open."""
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.train import plan

    drop = list(flags["drop"] or ()) or None
    roles = {"target": list(flags["target"] or ()) or None, "drop": drop, "weight": flags["weight"]}
    settings = Config.read(
        flags["config"],
        data=options.data_section(flags) | roles,
        model=options.model_section(flags) | {"horizon": horizon},
        cluster=options.cluster_section(flags),
    )
    with (
        progress_bars() as monitor,
        settings.open_training_rows(monitor) as source,
        settings.open_executor() as executor,
    ):
        yield settings, plan(settings, source, executor, monitor)
