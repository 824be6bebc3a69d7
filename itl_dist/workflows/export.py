"""Write a stored model, or a registry's version, as an ONNX file."""

from collections.abc import Sequence

from itl_dist._util.errors import InputError
from itl_dist.data.writers.tables import check_output, whole_file
from itl_dist.export.file import OnnxFile, require_extra, to_onnx
from itl_dist.storage.registry.resolve import load_current
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.policy import ONNX_SUFFIX


def export_model(
    location: str,
    out: str,
    levels: Sequence[float] = (),
    version: int | None = None,
    target: str | None = None,
) -> OnnxFile:
    """Check a file against the model, and then write it whole to the path or URL ``out``.

    ``location`` is a model or a registry, of which the current version is the default. With no
    ``levels``, the file answers at the model's usual level. ``target`` chooses one of several.
    """
    require_extra()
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
