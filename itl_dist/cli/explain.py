"""``itl explain``, ``rates`` and ``importance``. Imports wait until they run."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from itl_dist._util.errors import InputError
from itl_dist.cli import options
from itl_dist.cli.display import show_notices
from itl_dist.cli.forecast import explain_forecasts
from itl_dist.cli.options import Keep, Out, Target, Weight
from itl_dist.cli.score import (
    narrowed,
    parse_levels,
    parse_numbers,
    read_sample,
    samples_by_target,
    write_rows,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from itl_dist.model.fitted import Fitted, Model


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
    target: options.OneTarget = None,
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
    stored, rows = narrowed(load_current(model), [target] if target else None), None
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
    target: options.OneTarget = None,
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
    from itl_dist.storage.registry.resolve import load_current

    stored = narrowed(load_current(model), [target] if target else None)
    models = _row_models(stored)
    asked, notices = check_effect_levels(models[0], parse_levels(levels, "--levels"))
    check_output(out, [data, model])
    show_notices(notices)
    sample = read_sample(context.params, stored, SAMPLE_ROWS, labelled=False)
    tables = [
        pa.Table.from_pandas(rate_table(it, sample, asked), preserve_index=False) for it in models
    ]
    write_tables(_named(models, tables), out)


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
    from itl_dist.storage.registry.resolve import load_current

    stored, tables = narrowed(load_current(model), target), []
    models = _row_models(stored)
    check_output(out, [data, model])
    for one, rows in samples_by_target(context.params, stored, IMPORTANCE_ROWS):
        rises = permutation_importance(one, rows, 3, 0)
        names = [level_name(one, level) for level in one.task.score_levels]
        tables.append(pa.table([one.encoder.names, *rises.T], ["column", *names]))
    write_tables(_named(models, tables), out)


def coefficients(
    model: options.ModelPath,
    levels: Annotated[
        str | None, Option(metavar="LIST", help="As in 0.5,0.01. By default, the chosen one.")
    ] = None,
    out: Out = None,
) -> None:
    """Write a LASSO's intercept and coefficients, in the inputs' own units.

    Example: itl coefficients model.zarr --levels 0.1,0.01
    """
    import numpy as np
    import pyarrow as pa

    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.inference import lasso
    from itl_dist.inference.effects import level_name
    from itl_dist.inference.predictor import check_levels
    from itl_dist.storage.registry.resolve import load_current

    stored = load_current(model).model
    inputs = ["(intercept)", *lasso.coefficient_names(stored)]
    asked = np.atleast_1d(
        check_levels(stored, list(dict.fromkeys(parse_numbers(levels, "--levels"))) or None)[0]
    )
    check_output(out, [model])
    values = np.c_[lasso.intercepts(stored, asked), lasso.coefficients(stored, asked)]
    names = [level_name(stored, level) for level in asked]
    write_tables([pa.table([inputs, *values], ["input", *names])], out)


def _row_models(stored: "Fitted") -> list["Model"]:
    from itl_dist.model.fitted import single_rows

    return list(stored.models) if len(stored.models) > 1 else [single_rows(stored)]


def _named(models: list["Model"], tables: list["pa.Table"]) -> list["pa.Table"]:
    """Each target's table. Of several, with a first column that names the target."""
    if len(models) == 1:
        return tables
    each = zip(models, tables, strict=True)
    return [
        table.add_column(0, "target", [[it.summary["target"]] * len(table)]) for it, table in each
    ]
