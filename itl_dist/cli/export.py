"""``itl export``. Imports wait until it runs, so that help is quick."""

from typing import Annotated

from typer import Option

from itl_dist.cli import options
from itl_dist.cli.display import notes, show_notices
from itl_dist.cli.score import parse_numbers


def export(
    model: options.ModelPath,
    out: Annotated[str, Option(metavar="FILE", help="An .onnx file, here or at a URL.")],
    levels: Annotated[
        str | None,
        Option(metavar="LIST", help="As in 0.05,0.5,0.95. For quantiles, 0.5 by default."),
    ] = None,
    version: Annotated[
        int | None, Option(metavar="N", help="A registry's version, if not the current one.")
    ] = None,
    target: options.OneTarget = None,
) -> None:
    """Write one ONNX file that answers at these levels, from raw columns.

    It has an input for each column, and the output predictions.
    It is compared with the model before it is written. A forecaster is refused.

    Example: itl export model.zarr --levels 0.05,0.5,0.95 --out model.onnx
    """
    asked = parse_numbers(levels, "--levels")

    from itl_dist.workflows.export import export_model

    exported = export_model(model, out, asked, version, target)
    show_notices(exported.notices)
    notes.print(
        f"Wrote {len(exported.content) / 1e3:,.0f} kB to {out}, with the outputs "
        f"{', '.join(exported.outputs)}. It agrees with the model on "
        f"{exported.checked_rows:,} made-up rows."
    )
