"""``itl fit``. Imports wait until it runs, so that ``--help`` is quick."""

from typing import Annotated

from typer import Context, Option

from itl_dist.cli import options

EFFORT = Option(metavar="NAME", help="How long to train: fast, normal (the default) or thorough.")
SERIES = Option(metavar="COL", help="To forecast: a column that tells series apart. Repeatable.")
PAST = Option(metavar="COL", help="To forecast: a column not known in advance. Repeatable.")


@options.reads_data
def fit(
    context: Context,
    data: options.Data,
    out: Annotated[str, Option(metavar="MODEL", help="Where to store the model: a path or URL.")],
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict. Level sets need none.")
    ] = None,
    task: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="quantile (the default), expectile, cost, level-set, svr or forecast.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="Not an input, as an identifier. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The rows' weights.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The time. The newest rows are held out by it.")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="To forecast: the number of periods ahead.")
    ] = None,
    series: Annotated[list[str] | None, SERIES] = None,
    past: Annotated[list[str] | None, PAST] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed of every random choice: 0 by default.")
    ] = None,
    effort: Annotated[str | None, EFFORT] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="YAML settings. Flags win.")] = None,
    checkpoints: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Where progress is kept: MODEL.checkpoints by default."),
    ] = None,
    types: options.Types = None,
) -> None:
    """Fit one model that answers at every level.

    Every column but the target is an input, unless it is dropped.
    Settings tune themselves on held-out rows.
    With no cluster option, the fit runs on this machine's cores.
    After an interruption, the same command resumes.

    Example: itl fit sales.csv --target units --drop order_id --out model.zarr
    """
    from itl_dist.cli.display import notes, progress_bars, show_summary
    from itl_dist.storage.models import check_destination, save_model
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.train import checkpoints_beside, plan, train

    roles = {"target": target, "drop": drop, "weight": weight}
    settings = Config.read(
        config,
        data=options.data_section(context.params) | roles,
        model=options.model_section(context.params) | {"horizon": horizon},
        cluster=options.cluster_section(context.params),
    )
    check_destination(out)
    with (
        progress_bars() as monitor,
        settings.open_training_rows(monitor) as source,
        settings.open_executor() as executor,
    ):
        model = train(
            settings,
            plan(settings, source, executor, monitor),
            checkpoints or checkpoints_beside(out),
            save=lambda model: save_model(model, out),
            shared=checkpoints is not None,
        )
    show_summary(model.summary)
    notes.print(f"Saved {out}")
