"""Which of a file's answers are near enough to the model's.

Answers can jump, as a label or a rounded count does. So each must lie among those that the model
gives when its curves are moved up and down by `TOLERANCE`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.model import PREDICTIONS
from itl_dist.export.tasks import PROBABILITIES
from itl_dist.inference.classes import probabilities
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import Pipeline, Step
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.lasso import LassoTask

TOLERANCE = 1e-4
"""How far a file's curves may lie from the model's, on the standardised scale of the fit."""
_LASSO_TOLERANCE = 1e-8
"""As a share of the answers' size. The LASSO is in float64, and in the target's own units."""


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


def model_answers(model: Model, name: str, X: Array, levels: Array) -> Array:
    """What the model gives (n, width) for the output with this name."""
    if name == PREDICTIONS:
        return model.answer(X, levels)
    if name == PROBABILITIES:
        return probabilities(model, name)(X)
    return model.task.answers[name](model, X)[:, None]


def acceptable(found: Array, model: Model, name: str, X: Array, levels: Array) -> Array:
    """Which of a file's answers (n, width) for the output ``name`` pass."""
    if isinstance(model.task, ManyClassTask):
        return _within_logits(found, model, name, X, np.array(model.task.labels))
    if isinstance(model.task, LassoTask):
        sizes = np.abs(model.curves(X).values).max(axis=1, keepdims=True)
        errors = np.abs(found - model_answers(model, name, X, levels))
        return np.asarray(errors <= _LASSO_TOLERANCE * np.maximum(sizes, np.median(sizes)))
    allowed = np.array([model_answers(it, name, X, levels) for it in _nearby_models(model)])
    if found.dtype.kind != "f":
        return np.asarray((allowed == found).any(axis=0))
    return _between(found, allowed.min(axis=0), allowed.max(axis=0))


def _between(found: Array, low: Array, high: Array) -> Array:
    return np.asarray((low - 1e-9 * np.abs(low) <= found) & (found <= high + 1e-9 * np.abs(high)))


def _within_logits(found: Array, model: Model, name: str, X: Array, labels: Array) -> Array:
    """Moving all logits alike changes no answer, so each class's moves against the others'."""
    order = np.argsort(labels)
    logits = np.array([it.curves(X).values[:, order] for it in _nearby_models(model)])
    logits -= logits.max(axis=(0, 2), keepdims=True)
    low, high = logits.min(axis=0), logits.max(axis=0)
    if name == PREDICTIONS:
        may_win = high >= low.max(axis=1, keepdims=True)
        return np.asarray(((found[:, :, None] == labels[order]) & may_win[:, None]).any(axis=2))
    # Far smaller odds are subnormal, and keep too few digits to compare.
    tiny, others = 1e-300, 1 - np.eye(len(labels))
    low, high = np.exp(low), np.exp(high)
    least, most = low / (low + high @ others + tiny), high / (high + low @ others + tiny)
    return _between(found, least - tiny, most + tiny)


def _nearby_models(model: Model) -> Iterator[Model]:
    """The model, and the same with its curves moved before and after the output steps."""
    yield model
    kernel = model.kernel
    basis, coefficients = replace(kernel.basis, dtype="float64"), kernel.coefficients.astype(float)
    in_float64 = replace(kernel, basis=basis, coefficients=coefficients)
    for sign in -1, 1:
        yield replace(model, steps=(*model.steps, _Moved(sign)))
        yield replace(model, steps=(_Moved(sign, in_float64), *model.steps))
