"""A model's ONNX file, made and checked."""

import json
from dataclasses import dataclass

from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array
from itl_dist.export.model import model_graph
from itl_dist.inference.classes import classes_of
from itl_dist.inference.predictor import MAX_COLUMNS, check_levels
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import JointModel, model_for_target

_OLDEST_RUNTIME = 1, 25
"""Earlier releases can hang when they load deep trees that split on sets of categories."""


@dataclass(frozen=True)
class OnnxFile:
    """A file's ``content``, its ``levels`` and ``outputs``, and the rows it was checked on."""

    content: bytes
    levels: Array
    outputs: tuple[str, ...]
    checked_rows: int
    notices: Notices


def require_extra() -> None:
    """Raise an error that says what to install, unless a file can be made and checked."""
    try:
        import onnx  # noqa: F401
        import onnxruntime
    except ImportError as error:
        raise ItlError(
            f"exporting needs the package {error.name}: install itl-dist with its extra [onnx]"
        ) from None
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_RUNTIME:
        raise ItlError(
            f"onnxruntime {onnxruntime.__version__} is too old to check a file: install itl-dist "
            "with its extra [onnx]"
        )


def to_onnx(model: Fitted, levels: ArrayLike | None = None, target: str | None = None) -> OnnxFile:
    """The file that answers at ``levels`` (k,), or by default at the model's usual level.

    It answers for all of the model's targets, or for the one that ``target`` names.
    """
    if not isinstance(model, Model | JointModel):
        raise InputError(
            "a forecaster cannot be exported to ONNX, since its rows depend on their series' "
            "history: use `itl forecast` or `itl serve`"
        )
    if target is not None:
        if not Schema.of(model).targets:
            raise InputError(
                f"the model was fitted with no target, so it has none named {target!r}"
            )
        model = model_for_target(model, target)
    asked, notices = check_levels(model, levels)
    if asked.ndim > 1 or asked.size > MAX_COLUMNS:
        raise InputError(f"a file takes one list of at most {MAX_COLUMNS:,} levels: {asked.shape}")
    require_extra()
    from itl_dist.export.check import check_file
    from itl_dist.export.serialize import serialize

    graph = model_graph(model, asked := asked.reshape(-1))
    outputs = {graph.name_in_file(name): tensor for name, tensor in graph.outputs.items()}
    shapes = {graph.name_in_file(name): shape for name, shape in graph.shapes.items()}
    content = serialize(graph.inputs, outputs, shapes, _metadata(model, asked))
    rows = check_file(content, graph, model, asked)
    return OnnxFile(content, asked, tuple(outputs), rows, notices)


def _metadata(model: Fitted, levels: Array) -> dict[str, str]:
    """What a caller needs to know. The model's summary stays out, since it describes the data."""
    columns = model.inputs.columns
    described = {
        "levels": levels.tolist(),
        "columns": {column.name: column.kind for column in columns},
        "time_zones": {column.name: column.zone for column in columns if column.zone},
    }
    if labels := getattr(model.task, "labels", None):
        described["labels"] = list(labels)
        described["classes"] = classes_of(model.model)[0].tolist()
    if len(model.models) > 1:
        described["targets"] = list(Schema.of(model).targets)
    return {"task": model.task.name} | {key: json.dumps(it) for key, it in described.items()}
