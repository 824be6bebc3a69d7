"""A whole model's graph: its inputs, its outputs, and which rows it cannot answer for."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.export.bases import on_grid
from itl_dist.export.blocks import in_blocks
from itl_dist.export.curves import Curves
from itl_dist.export.embedding import embed
from itl_dist.export.encoder import Encoded, encode
from itl_dist.export.graph import Tensor, hstack, where
from itl_dist.export.steps.base import pipeline, refused_rows
from itl_dist.export.tasks import PROBABILITIES, further_answers, task_answer, task_curves
from itl_dist.inference.classes import classes_of
from itl_dist.inference.schema import Schema
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.kernel_model import KernelModel

PREDICTIONS, VALID, NEW_CATEGORIES = "predictions", "valid", "new_categories"


@dataclass(frozen=True)
class ModelGraph:
    """``inputs`` by their columns' names, and ``outputs``, of which some are ``answers``.

    ``shapes`` has the shape of one row of each output.
    """

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    shapes: dict[str, tuple[int, ...]]
    answers: tuple[str, ...]

    def name_in_file(self, output: str) -> str:
        """Inputs and outputs share their names, so an output gives way to a column."""
        while output in self.inputs:
            output += "_"
        return output


def model_graph(fitted: Fitted, levels: Array) -> ModelGraph:
    """The graph that answers at ``levels`` (k,). Numeric answers are NaN in rows not valid.

    Of several targets, the predictions are (n, targets, k).
    """
    model, models = fitted.model, fitted.models
    for name in {"", PREDICTIONS} & set(model.encoder.names):
        raise InputError(
            f"the column {name!r} cannot be an input of an ONNX file: rename it, and fit again"
        )
    encoded = encode(model.encoder, Schema.of(model).missing)
    answers = in_blocks(functools.partial(_answers, models, levels), encoded.X)
    refused = functools.reduce(Tensor.__or__, (_refused(it, encoded) for it in models))
    outputs = {
        name: where(refused, np.nan, answer) if answer.dtype.kind == "f" else answer
        for name, answer in answers.items()
    }
    outputs |= {VALID: ~refused, NEW_CATEGORIES: encoded.new_categories}
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(outputs, (1,))
    shapes[PREDICTIONS] = (len(levels),)
    if PROBABILITIES in outputs:
        shapes[PROBABILITIES] = (len(classes_of(model)[0]),)
    if len(models) > 1:
        shapes[PREDICTIONS] = len(models), len(levels)
        outputs[PREDICTIONS] = outputs[PREDICTIONS].reshape(0, *shapes[PREDICTIONS])
    return ModelGraph(encoded.inputs, outputs, shapes, tuple(answers))


def _kernel_curves(kernel: KernelModel, X: Tensor) -> Curves:
    return task_curves(kernel.task, *on_grid(kernel.anchors.basis, kernel, X))


def _answers(models: Sequence[Model], levels: Array, X: Tensor) -> dict[str, Tensor]:
    """Each answer as a matrix, with the targets side by side."""
    each = [_target_answers(model, levels, X) for model in models]
    return {name: hstack([answers[name] for answers in each]) for name in each[0]}


def _target_answers(model: Model, levels: Array, X: Tensor) -> dict[str, Tensor]:
    curves = pipeline(functools.partial(_kernel_curves, model.kernel), model.steps)(X)
    further = {name: it(model, X, curves) for name, it in further_answers(model.task).items()}
    return {PREDICTIONS: task_answer(model.task, curves, levels), **further}


def _refused(model: Model, encoded: Encoded) -> Tensor:
    """The rows (n, 1) for which `predict` raises an error, which a graph cannot do."""
    faults = [encoded.infinite, *(refused_rows(step, encoded.X) for step in model.steps)]
    if Schema.of(model).unseen == "error":
        faults.append(encoded.new_categories > 0)
    for part in model.kernel.basis.parts:
        if isinstance(part, NystromBasis) and part.kernel.name == "chi2":
            faults.append((embed(part.embedding, encoded.X) < 0).any())
    return functools.reduce(Tensor.__or__, (fault for fault in faults if fault is not None))
