"""A kernel model and point models, added up with the weights that held-out rows bear out.

The sum is again Φ W Ψᵀ + b, in which the point models' features are further parts of Φ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from itl_dist._util.records import Array
from itl_dist.calibration.evidence import HeldOut
from itl_dist.model.bases.base import Basis, SumBasis
from itl_dist.model.kernel_model import KernelModel
from itl_dist.training.all_rows import Trained
from itl_dist.training.averaging.members import average
from itl_dist.training.setup import Setup
from itl_dist.training.stacking.point_models import PointModel, PointModels
from itl_dist.training.tuning.trials import Attempt

_CELLS = 2**19
"""Held-out rows times points of the grid, on which the weights are fitted."""
_PRIOR = 0.1
"""The precision of a normal prior on each weight. Without it, classes that are never confused on
the held-out rows would get infinite ones."""


@dataclass(frozen=True)
class Term:
    """Curves on the grid that get one weight: a basis's features times ``values`` (size, G)."""

    basis: Basis
    values: Array


class Stacking(ABC):
    """How the point models of some outputs become a task's curves."""

    @abstractmethod
    def terms(self, model: PointModel, grid: Array) -> list[Term]:
        """What is added to the kernel model."""

    @abstractmethod
    def curves(self, points: Array, grid: Array) -> list[Array]:
        """Each of the `terms` (n, G), from a `PointModel`'s values."""

    @abstractmethod
    def constants(self, grid: Array) -> Array:
        """Curves (count, G) that are the same for all rows, and get a weight of either sign."""

    @abstractmethod
    def loss(self, h: Array, target: Array, width: Array, grid: Array) -> tuple[Array, Array]:
        """A convex loss (n,) of curves (n, G) for encoded targets, and its gradient."""


def stacked(
    setup: Setup, trained: Trained, models: PointModels, stacking: Stacking, positions: Array
) -> Trained:
    """The model with the point models as further members, unless held-out rows gain nothing.

    ``positions`` has the place, among the point models' rows, of each row of the setup's sample.
    """
    held, kernel, task = trained.held_out, trained.kernel, setup.task
    trained = replace(trained, chosen=trained.chosen | {"effort": models.effort})
    if held is None or not setup.follows_amounts or models.context.budget.past(0.8):
        return trained
    grid = held.curves.grid
    held = held[: max(_CELLS // len(grid), 2000)]
    points = models.held_out(positions[trained.held_positions[: len(held)]])
    candidates = np.array([held.curves.values, *stacking.curves(points, grid)])
    constants = stacking.constants(grid)
    weights = _best_weights(stacking, candidates, constants, held, task.encode(held.rows.y))
    weights, offset = weights[: len(candidates)], weights[len(candidates) :] @ constants
    curves = task.curves(grid, np.tensordot(weights, candidates, 1), offset)
    before, after = (
        Attempt.of_curves(task, it, held.rows, setup.job.settings.calibration)
        for it in (held.curves, curves)
    )
    kept = after.beats(before, 0.5)
    setup.history.add("forest", kernel.basis.size, after.score, kept)
    if not kept:
        return trained
    member = _member(kernel, stacking.terms(models.without(None), grid), weights[1:], offset)
    return replace(
        trained,
        kernel=average([kernel, member], [weights[0], 1.0]) if weights[0] else member,
        held_out=HeldOut(held.rows, curves),
        held_positions=trained.held_positions[: len(held)],
    )


def _best_weights(
    stacking: Stacking,
    candidates: Array,
    constants: Array,
    held: HeldOut,
    encoded: tuple[Array, Array],
) -> Array:
    """Those of the candidates (count, n, G), which are not negative, and then the constants'."""
    share, count = held.rows.weight / held.rows.weight.sum(), len(candidates)
    start = np.r_[1.0, np.zeros(count - 1 + len(constants))]

    def data_term(weights: Array) -> tuple[float, Array]:
        h = np.tensordot(weights[:count], candidates, 1) + weights[count:] @ constants
        losses, slopes = stacking.loss(h, *encoded, held.curves.grid)
        slopes *= share[:, None]
        return share @ losses, np.r_[np.tensordot(candidates, slopes, 2), constants @ slopes.sum(0)]

    unit, ridge = data_term(start)[0] or 1.0, _PRIOR * (share @ share)

    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient = data_term(weights)
        return (value + ridge * weights @ weights / 2) / unit, (gradient + ridge * weights) / unit

    bounds = [(0, None)] * count + [(None, None)] * len(constants)
    return np.asarray(minimize(objective, start, jac=True, bounds=bounds, tol=1e-6).x)


def _member(like: KernelModel, terms: list[Term], weights: Array, offset: Array) -> KernelModel:
    """The weighted terms and an offset as a model with the anchors of another."""
    anchors, by_basis = like.anchors, dict[Basis, Array]()
    levels = like.task.unwarp(anchors.grid)
    to_coefficients = np.linalg.pinv(like.level_terms(levels)[0], 1e-6).T
    for term, weight in zip(terms, weights, strict=True):
        if weight:
            by_basis[term.basis] = by_basis.get(term.basis, 0) + weight * term.values
    values = np.vstack([np.empty((0, len(levels))), *by_basis.values()])
    bias_features = anchors.bias_basis(anchors.grid if anchors.warped else levels)
    ones = (1.0,) * len(by_basis)
    return replace(
        like,
        basis=SumBasis(tuple(by_basis), like.basis.dtype),
        coefficients=(values @ to_coefficients).astype(like.basis.dtype),
        bias=np.linalg.lstsq(bias_features, offset, rcond=1e-6)[0],
        penalty=replace(like.penalty, weights=ones, level_weights=ones),
    )
