"""``itl predict`` and ``itl evaluate``. Imports wait until they run, so that help is quick."""

import json
import sys
from typing import Annotated

from typer import Context, Option, echo

from itl_dist._util.errors import InputError
from itl_dist.cli import options


@options.reads_data
def predict(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    levels: Annotated[
        str | None,
        Option(metavar="LIST", help="As in 0.05,0.5,0.95. For quantiles, 0.5 by default."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy to the output. Repeatable.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="A .csv, .parquet or .zarr, here or at a URL.")
    ] = None,
) -> None:
    """Write one row for each input row, with one column for each level.

    Any level can be asked, whatever was asked before.
    Columns are matched by name, and extra ones are ignored.
    With no --out, CSV goes to standard output.

    Example: itl predict model.zarr new.csv --levels 0.05,0.5,0.95 --keep store
    """
    try:
        asked = None if levels is None else [float(level) for level in levels.split(",")]
    except ValueError:
        raise InputError(f"--levels takes numbers between commas, not {levels!r}") from None

    from itl_dist.cli.display import notes, progress_bars
    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows import score
    from itl_dist.workflows.config.file import Config

    flags, kept = context.params, keep or ()
    settings = Config.read(
        None, data=options.data_section(flags), cluster=options.cluster_section(flags)
    )
    stored = load_current(model)
    score.output_columns(stored, asked, kept)
    check_output(out, [data, model])
    with (
        progress_bars(hidden=out is None and sys.stdout.isatty()) as monitor,
        settings.data.open(monitor, stored, kept) as source,
        settings.open_executor() as executor,
    ):
        monitor.stage("Predicting")
        rows = write_tables(score.predict(stored, source, executor, monitor, asked, kept), out)
    if out is not None:
        notes.print(f"Wrote {rows:,} rows to {out}")


@options.reads_data
def evaluate(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The true values, if not named as in training.")
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="The rows' weights, if not named as in training.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Also write a page of scores and plots.")
    ] = None,
) -> None:
    """Score a model on rows that have the target.

    Use rows that the fit never saw.
    Skill is the share of the loss that the model saves,
    against the best model that ignores the inputs.

    Example: itl evaluate model.zarr last_week.csv --report report.html
    """
    from itl_dist.cli.display import notes, progress_bars, results, show_scores
    from itl_dist.data.writers.tables import check_output
    from itl_dist.inference.schema import Schema
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows import score
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.report import write_report

    stored = load_current(model)
    trained_target = Schema.of(stored).target
    if target is not None and trained_target is None:
        raise InputError(f"--target does not apply to a {stored.task.name} model")
    named = {"target": target or trained_target, "weight": weight}
    settings = Config.read(
        None,
        data=options.data_section(context.params) | named,
        cluster=options.cluster_section(context.params),
    )
    check_output(report, [data, model], (".html", ".htm"))
    with (
        progress_bars() as monitor,
        settings.data.open(monitor, stored) as source,
        settings.open_executor() as executor,
    ):
        roles = score.roles_in(source, stored, monitor, target, weight)
        monitor.stage("Scoring")
        if report is None:
            scores = score.evaluate(stored, source, executor, monitor, roles)
        else:
            scores = write_report(stored, source, executor, monitor, report, roles=roles)
    if as_json:
        echo(json.dumps(scores, indent=1))
    else:
        show_scores(scores, results)
    if report is not None:
        notes.print(f"Wrote {report}")
