"""``itl export``. Imports wait until it runs, so that help is quick."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from itl_dist.cli import options
from itl_dist.cli.display import notes, show_notices
from itl_dist.cli.score import parse_numbers

if TYPE_CHECKING:
    from itl_dist.export.file import OnnxFile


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

    if target is None:
        exported = export_model(model, out, asked, version)
    else:
        exported = _export_target(model, out, asked, version, target)
    show_notices(exported.notices)
    notes.print(
        f"Wrote {len(exported.content) / 1e3:,.0f} kB to {out}, with the outputs "
        f"{', '.join(exported.outputs)}. It agrees with the model on "
        f"{exported.checked_rows:,} made-up rows."
    )


def _export_target(
    location: str, out: str, levels: Sequence[float], version: int | None, target: str
) -> "OnnxFile":
    """`export_model` for one of a model's targets."""
    from itl_dist._util.errors import InputError
    from itl_dist.data.writers.tables import check_output, whole_file
    from itl_dist.export.file import to_onnx
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.storage.registry.versions import Registry
    from itl_dist.workflows.config.policy import ONNX_SUFFIX

    check_output(out, [location], [ONNX_SUFFIX])
    if version is None:
        model = load_current(location)
    elif (registry := Registry.at(location)).exists():
        registry.require(registry.index(), version)
        model = registry.model(version)
    else:
        raise InputError(f"{location} is not a registry, so it has no version {version}")
    exported = to_onnx(model, levels if len(levels) else None, target)
    with whole_file(out) as file:
        file.write(exported.content)
    return exported
