"""Compare a file with its model in onnxruntime, before the file is written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
import pyarrow as pa

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.records import Array
from itl_dist.data.sources.memory import TableSource
from itl_dist.data.sources.view import View
from itl_dist.export.model import PREDICTIONS, VALID, ModelGraph
from itl_dist.export.rows import as_table, check_inputs
from itl_dist.inference.predictor import Predictor
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import Pipeline, Step

TOLERANCE = 1e-4
"""How far a file's curves may lie from the model's, on the standardised scale of the fit."""
_REFUSALS_TRIED = 8
_ANSWERS = 2**22
"""With very many levels, fewer rows are compared."""


@dataclass(frozen=True, eq=False)
class _Moved(Step):
    """Move each value v up or down by `TOLERANCE` × max(1, |v|, the median |v| of its curve).

    Large coefficients that cancel magnify the model's own rounding in float32. As a first step, it
    measures that against the kernel model ``in_float64``, and moves by a few times as much more.
    """

    stage = "check"

    sign: int
    in_float64: KernelModel | None = None

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        curves = earlier(X)
        sizes = np.maximum(np.abs(curves.values), 1)
        move = TOLERANCE * np.maximum(sizes, np.median(sizes, axis=1, keepdims=True))
        if self.in_float64:
            errors = np.abs(self.in_float64.curves(X).values - curves.values).max(axis=1)
            move += 3 * np.maximum(errors, np.quantile(errors, 0.9))[:, None]
        return replace(curves, values=curves.values + self.sign * move)


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread of the processor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def check_file(content: bytes, graph: ModelGraph, model: Model, levels: Array) -> int:
    """Raise an error unless the file answers as the model does. Return the rows compared.

    Answers can jump, as a label or a rounded count does. So each must lie among those that the
    model gives when its curves are moved up and down by `TOLERANCE`.
    """
    inputs = check_inputs(model)
    stride = -(-len(next(iter(inputs.values()))) * len(levels) // _ANSWERS)
    inputs = {name: values[::stride] for name, values in inputs.items()}
    try:
        results = open_session(content).run(list(map(graph.name_in_file, graph.outputs)), inputs)
    except Exception as error:  # onnxruntime's errors share no other base.
        raise _failure(f"onnxruntime {onnxruntime.__version__} cannot run it: {error}") from None
    found = dict(zip(graph.outputs, results, strict=True))
    table, valid = as_table(model.encoder, inputs), found[VALID][:, 0]
    if not valid.any():
        raise _failure("it answers for no row")
    for row in np.flatnonzero(~valid)[:_REFUSALS_TRIED]:
        if _encoded(model, table.slice(row, 1)) is not None:
            raise _failure("it refuses a row for which the model answers")
    if (X := _encoded(model, table.filter(valid))) is None:
        raise _failure("it answers for a row that the model refuses")
    _compare({name: found[name][valid] for name in graph.answers}, model, X, levels)
    return len(table)


def _failure(reason: str) -> ItlError:
    return ItlError(
        f"the ONNX file failed its check against the model, and is not written: {reason}"
    )


def _encoded(model: Model, table: pa.Table) -> Array | None:
    """The matrix of the rows as `itl predict` reads them, or None if it refuses one."""
    predictor, names = Predictor.of(model), model.encoder.names
    view = View(TableSource(table), {name: name for name in names}, {}, predictor.schema.missing)
    table = view.reader(0, len(table), names)()
    try:
        X = predictor.encode_columns([table[name] for name in names])[0]
        model.kernel.basis.dense(X)  # A kernel may refuse rows too.
    except InputError:
        return None
    return X


def _nearby_models(model: Model) -> Iterator[Model]:
    """The model, and the same with its curves moved before and after the output steps."""
    yield model
    kernel = model.kernel
    basis, coefficients = replace(kernel.basis, dtype="float64"), kernel.coefficients.astype(float)
    in_float64 = replace(kernel, basis=basis, coefficients=coefficients)
    for sign in -1, 1:
        yield replace(model, steps=(*model.steps, _Moved(sign)))
        yield replace(model, steps=(_Moved(sign, in_float64), *model.steps))


def _compare(found: Mapping[str, Array], model: Model, X: Array, levels: Array) -> None:
    for name, answers in found.items():
        allowed = np.array(
            [
                near.answer(X, levels) if name == PREDICTIONS else near.task.answers[name](near, X)
                for near in _nearby_models(model)
            ]
        )
        allowed = allowed.reshape(len(allowed), *answers.shape)
        if answers.dtype.kind == "f":
            slack = 1e-9 * np.abs(allowed[0])
            right = (allowed.min(0) - slack <= answers) & (answers <= allowed.max(0) + slack)
        else:
            right = (allowed == answers).any(axis=0)
        if not right.all():
            raise _failure(
                f"its {name!r} differ in {np.count_nonzero(~right.all(axis=1)):,} of {len(X):,} "
                f"rows, such as {answers[~right][0]} for {allowed[0][~right][0]}"
            )
