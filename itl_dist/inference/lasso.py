"""A LASSO's coefficients at any levels."""

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.model.bases.columns import ColumnBasis
from itl_dist.model.fitted import Model


def coefficients(model: Model, levels: Array) -> Array:
    """(k, features) at valid levels (k,), in the units of the inputs and the target."""
    _columns(model)
    return np.asarray(model.kernel.level_terms(levels)[0] @ model.kernel.coefficients.T + 0.0)


def intercepts(model: Model, levels: Array) -> Array:
    """(k,): the answers where every feature is 0."""
    centered = model.kernel.level_terms(levels)[1]
    return np.asarray(centered - coefficients(model, levels) @ _columns(model).means)


def deviations(model: Model) -> Array:
    """(features,): the standard deviations in training, by which the penalty scales them."""
    return _columns(model).deviations


def coefficient_names(model: Model) -> list[str]:
    """A name for each feature."""
    return _columns(model).names(model.encoder)


def _columns(model: Model) -> ColumnBasis:
    if not isinstance(basis := model.kernel.basis.parts[0], ColumnBasis):
        raise InputError(f"only a LASSO has coefficients, but {model.task.description}")
    return basis
