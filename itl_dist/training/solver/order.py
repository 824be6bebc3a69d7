"""Keeping a model's leaves in the order that its constraints ask for.

A penalty on every fall keeps the solver close to that order, and a projection does the rest.
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.compute.order import offsets, relax, squared_falls
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.order import LeafOrder, Ordered
from itl_dist.model.kernel_model import KernelModel

_STIFFNESS = 3.0
"""A fall costs this many times what the rows and the prior charge for a difference of its size.

With less, the projection moves the curves too far. With much more, L-BFGS stops short.
"""
_SWEEPS = 100
_TOL = 1e-5
_METRIC_RIDGE = 1e-3
_MARGIN = 2.0**-22
"""Pairs rise by this share of their size, which is twice what rounding to float32 can undo."""

_ORDERS: "WeakKeyDictionary[Basis, LeafOrder]" = WeakKeyDictionary()


def order_of(part: Basis) -> LeafOrder | None:
    """The order of a part's leaves, if it has any."""
    if not (isinstance(part, Ordered) and part.constrained):
        return None
    if part not in _ORDERS:
        _ORDERS[part] = part.order()
    return _ORDERS[part] if len(_ORDERS[part].pairs) else None


@dataclass(frozen=True)
class OrderPenalty:
    """The squared falls between one part's leaves, at the anchors."""

    pairs: Array
    features: Array
    by_pair: Array
    by_level: Array

    @classmethod
    def of(
        cls, order: LeafOrder, psi: Array, curvature: Array, prior: Array, dtype: np.dtype
    ) -> "OrderPenalty":
        """For Ψ and the loss's curvature at the anchors, and the prior variances (r,) of V."""
        variances = psi**2 @ prior
        precision = 1 / len(psi) / np.where(variances > 0, variances, np.inf)
        arrays = psi.T, order.stiffness, _STIFFNESS * np.array([curvature, precision])
        return cls(order.pairs, *(np.ascontiguousarray(array, dtype) for array in arrays))

    def __call__(self, coefficients: Array, gradient: Array) -> float:
        """The penalty at the part's W. Its gradient is added to ``gradient``."""
        weights = self.by_pair, self.by_level
        return squared_falls(self.pairs, coefficients, self.features, *weights, gradient)


def in_order(model: KernelModel) -> KernelModel:
    """The model with its leaves moved a little, so that they rise at every point of its grid."""
    if not model.constrained:
        return model
    psi = model.level_terms(model.task.unwarp(model.anchors.grid))[0]
    if not len(psi := psi[psi.any(axis=1)]):
        return model
    height = np.linalg.lstsq(psi, np.ones(len(psi)), rcond=1e-4)[0]
    if not (psi @ height).min() > 0.1:
        raise InputError("monotonic_cst needs levels that move together: raise level_bandwidth")
    # On this scale, adding `height` to a leaf raises its curve by one at every point.
    psi = psi / (psi @ height)[:, None]
    features = np.ascontiguousarray(psi.T)
    # Of the moves that close a fall, each is the least in its mean square over the levels.
    anchors = model.anchors
    spectrum = anchors.weights @ anchors.basis(anchors.basis.coordinates) ** 2
    moves = psi / (spectrum + _METRIC_RIDGE * spectrum.max())
    moves /= (moves * psi).sum(axis=1, keepdims=True)
    coefficients = model.coefficients.copy()
    for part, leaves in zip(model.basis.parts, model.basis.by_part(coefficients), strict=True):
        if (order := order_of(part)) is not None:
            values = leaves.astype(np.float64)
            relax(order.pairs, values, order.shares, features, moves, _TOL, _SWEEPS)
            values += np.outer(offsets(order.pairs, values, features, 0.0), height)
            size = float((np.abs(psi) @ np.abs(values).max(axis=0)).max())
            lifts = offsets(order.pairs, values, features, _MARGIN * (size + 0.01))
            leaves[:] = values + np.outer(lifts, height)
    return replace(model, coefficients=coefficients)
