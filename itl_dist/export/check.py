"""Compare a file with its model in onnxruntime, before the file is written."""

import numpy as np
import onnxruntime
import pyarrow as pa

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.records import Array
from itl_dist.data.sources.memory import TableSource
from itl_dist.data.sources.view import View
from itl_dist.export.model import VALID, ModelGraph
from itl_dist.export.rows import as_table, check_inputs
from itl_dist.export.tolerance import acceptable, model_answers
from itl_dist.inference.predictor import Predictor
from itl_dist.model.fitted import Fitted

_REFUSALS_TRIED = 8
_ANSWERS = 2**22
"""With very many levels, fewer rows are compared."""


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread of the processor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def check_file(content: bytes, graph: ModelGraph, model: Fitted, levels: Array) -> int:
    """Raise an error unless the file answers as the model does. Return the rows compared."""
    inputs, width = check_inputs(model), len(levels) * len(model.models)
    stride = -(-len(next(iter(inputs.values()))) * width // _ANSWERS)
    inputs = {name: values[::stride] for name, values in inputs.items()}
    try:
        results = open_session(content).run(list(map(graph.name_in_file, graph.outputs)), inputs)
    except Exception as error:  # onnxruntime's errors share no other base.
        raise _failure(f"onnxruntime {onnxruntime.__version__} cannot run it: {error}") from None
    found = dict(zip(graph.outputs, results, strict=True))
    table, valid = as_table(model.inputs, inputs), found[VALID][:, 0]
    if not valid.any():
        raise _failure("it answers for no row")
    for row in np.flatnonzero(~valid)[:_REFUSALS_TRIED]:
        if _encoded(model, table.slice(row, 1)) is not None:
            raise _failure("it refuses a row for which the model answers")
    if (X := _encoded(model, table.filter(valid))) is None:
        raise _failure("it answers for a row that the model refuses")
    for name in graph.answers:
        _compare(name, found[name][valid], model, X, levels)
    return len(table)


def _failure(reason: str) -> ItlError:
    return ItlError(
        f"the ONNX file failed its check against the model, and is not written: {reason}"
    )


def _encoded(model: Fitted, table: pa.Table) -> Array | None:
    """The matrix of the rows as `itl predict` reads them, or None if it refuses one."""
    predictor, names = Predictor.of(model), model.inputs.names
    view = View(TableSource(table), {name: name for name in names}, {}, predictor.schema.missing)
    table = view.reader(0, len(table), names)()
    try:
        X = predictor.encode_columns([table[name] for name in names])[0]
        for member in model.models:
            member.kernel.basis.dense(X)  # A kernel may refuse rows too.
    except InputError:
        return None
    return X


def _compare(name: str, found: Array, fitted: Fitted, X: Array, levels: Array) -> None:
    by_target = found.reshape(len(X), len(fitted.models), -1).swapaxes(0, 1)
    for model, answers in zip(fitted.models, by_target, strict=True):
        if (wrong := ~acceptable(answers, model, name, X, levels)).any():
            target = f" of {model.summary['target']!r}" if len(fitted.models) > 1 else ""
            raise _failure(
                f"its {name!r}{target} differ in {np.count_nonzero(wrong.any(axis=1)):,} of "
                f"{len(X):,} rows, such as {answers[wrong][0]} for "
                f"{model_answers(model, name, X, levels)[wrong][0]}"
            )
