"""``itl explain``, ``rates`` and ``importance``. Imports wait until they run."""

from typing import Annotated

from typer import Context, Option

from itl_dist._util.errors import InputError
from itl_dist.cli import options
from itl_dist.cli.display import show_notices
from itl_dist.cli.forecast import explain_forecasts
from itl_dist.cli.options import Keep, Out, Target, Weight
from itl_dist.cli.score import parse_levels, read_sample, write_rows


@options.reads_data
def explain(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    level: Annotated[
        str | None,
        Option(
            "--level", metavar="LEVEL", help="As in 0.9, or mean. For a classifier, probability."
        ),
    ] = None,
    background: Annotated[
        str | None, Option(metavar="DATA", help="Typical rows, in place of those in the model.")
    ] = None,
    permutations: Annotated[
        int, Option(metavar="N", help="More give a smaller error, from 7 columns on.")
    ] = 2,
    keep: Keep = None,
    out: Out = None,
) -> None:
    """Split each row's answer into a base and one Shapley value for each input.

    They add up to the answer.
    Where they are sampled, a last column holds the row's largest standard error.
    A forecaster's parts are its history, the calendar and the known columns.

    Example: itl explain model.zarr quotes.csv --level mean --keep policy
    """
    from itl_dist.data.writers.tables import check_output
    from itl_dist.forecasting.forecaster import Forecaster
    from itl_dist.inference.representatives import SAMPLE_ROWS
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows.outputs import Explanations

    asked = parse_levels(level, "--level")
    if asked and len(asked) > 1:
        raise InputError(f"--level takes one level, not {level!r}")
    stored, rows = load_current(model), None
    if isinstance(stored, Forecaster):
        explain_forecasts(context.params, stored, asked[0] if asked else None)
        return
    if background is not None:
        check_output(out, [background])
        flags = context.params | {"data": background}
        rows = read_sample(flags, stored, SAMPLE_ROWS, labelled=False)
    write_rows(
        context.params, stored, Explanations(asked[0] if asked else None, rows, permutations)
    )


@options.reads_data
def rates(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    levels: Annotated[
        str | None, Option(metavar="LIST", help="As in mean,0.9. For quantiles, mean by default.")
    ] = None,
    weight: Weight = None,
    out: Out = None,
) -> None:
    """Write a rate table: the mean answer over the rows, for each value of each input.

    A relativity is the ratio to the answer at that input's most common value.

    Example: itl rates model.zarr policies.csv --levels mean,0.99 --out rates.csv
    """
    import pyarrow as pa

    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.inference.effects import check_effect_levels, rate_table
    from itl_dist.inference.representatives import SAMPLE_ROWS
    from itl_dist.model.fitted import single_rows
    from itl_dist.storage.registry.resolve import load_current

    stored = single_rows(load_current(model))
    asked, notices = check_effect_levels(stored, parse_levels(levels, "--levels"))
    check_output(out, [data, model])
    show_notices(notices)
    sample = read_sample(context.params, stored, SAMPLE_ROWS, labelled=False)
    table = pa.Table.from_pandas(rate_table(stored, sample, asked), preserve_index=False)
    write_tables([table], out)


@options.reads_data
def importance(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    target: Target = None,
    weight: Weight = None,
    out: Out = None,
) -> None:
    """Write the rise in each level's loss when one input is shuffled.

    Use rows that the fit never saw.

    Example: itl importance model.zarr last_week.csv
    """
    import pyarrow as pa

    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.inference.effects import level_name
    from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
    from itl_dist.model.fitted import single_rows
    from itl_dist.storage.registry.resolve import load_current

    stored = single_rows(load_current(model))
    check_output(out, [data, model])
    rises = permutation_importance(
        stored, read_sample(context.params, stored, IMPORTANCE_ROWS), 3, 0
    )
    names = [level_name(stored, level) for level in stored.task.score_levels]
    write_tables([pa.table([stored.encoder.names, *rises.T], ["column", *names])], out)
