"""The objective on the driver: whitened coordinates, penalties and the preconditioner."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.products import aligned
from itl_dist.executors.base import BlockSet
from itl_dist.executors.blocks import Block
from itl_dist.executors.objective import Query, Sums, block_sums
from itl_dist.model.bases.base import Whitening
from itl_dist.model.kernel_model import KernelModel, Penalty
from itl_dist.model.losses import JointLoss
from itl_dist.training.solver.order import OrderPenalty, in_order, order_of


@record("point")
class Point:
    """Whitened coefficients V of all parts, stacked, and the coefficients of b."""

    coordinates: Annotated[Array, "coordinate eigenfunction"]
    bias: Annotated[Array, "bias_eigenfunction"]


@dataclass(frozen=True)
class Problem:
    """A model's bases on fixed rows. ``probe`` holds a few of those rows on the driver."""

    model: KernelModel
    whitenings: tuple[Whitening, ...]
    blocks: BlockSet
    probe: Block
    rows: int = 0
    """How many rows the blocks hold, if they are those of the whole source."""

    @cached_property
    def dtype(self) -> np.dtype:
        """The precision of features and coefficients."""
        return np.dtype(self.model.basis.dtype)

    @cached_property
    def parts(self) -> list[tuple[Whitening, slice, slice]]:
        """Each part's whitening, with its rows of V and its rows of W."""
        v = np.cumsum([0, *(len(whitening.spectrum) for whitening in self.whitenings)])
        w = np.cumsum([0, *(part.size for part in self.model.basis.parts)])
        return [
            (whitening, slice(*v[k : k + 2]), slice(*w[k : k + 2]))
            for k, whitening in enumerate(self.whitenings)
        ]

    @cached_property
    def level_features(self) -> tuple[Array, Array]:
        """Ψ and the features of b: their values at the anchors, then their slopes."""
        h, b = (
            np.vstack([basis(basis.coordinates), basis(basis.coordinates, slope=True)])
            for basis in (self.model.anchors.basis, self.model.anchors.bias_basis)
        )
        return h, b

    def expand(self, coordinates: Array) -> Array:
        """W for V."""
        out = aligned((self.model.basis.size, coordinates.shape[1]), self.dtype)
        for whitening, v, w in self.parts:
            whitening.expand(coordinates[v], out[w])
        return out

    def contract(self, gradient: Array) -> Array:
        """The gradient in V for one in W."""
        size = sum(len(whitening.spectrum) for whitening in self.whitenings)
        out, gradient = (
            np.zeros((size, gradient.shape[1]), self.dtype),
            np.require(gradient, None, "W"),
        )
        for whitening, v, w in self.parts:
            whitening.contract(gradient[w], out[v])
        return out

    def point_of(self, model: KernelModel) -> Point:
        """The coordinates of a model with these bases."""
        found = [whitening.coordinates(model.coefficients[w]) for whitening, _, w in self.parts]
        return Point(np.vstack([model.coefficients[:0], *found]).astype(self.dtype), model.bias)

    def model_at(self, point: Point, penalty: Penalty) -> KernelModel:
        """The model with these coordinates, moved into the order of any constraints."""
        coefficients = self.expand(point.coordinates)
        model = replace(self.model, coefficients=coefficients, bias=point.bias, penalty=penalty)
        return in_order(model)

    def query(self, coefficients: Array, bias: Array, penalty: Penalty, with_held: bool) -> Query:
        """What the workers need for W and for b's values and slopes at the anchors."""
        task, anchors = self.model.task, self.model.anchors
        losses, weights = [task.loss], [anchors.weights]
        if task.crossing_loss is not None and penalty.crossing > 0:
            losses.append(task.crossing_loss)
            weights.append(anchors.weights * penalty.crossing)
        table: Array = np.empty((len(losses), len(anchors.levels), 3))
        table[..., 0], table[..., 1] = task.loss_levels(anchors.levels), weights
        table = table.reshape(-1, 3)
        table[:, 2] = bias[: len(table)]
        features = self.level_features[0][: len(table)].astype(self.dtype)
        return Query(coefficients, features, table, tuple(losses), penalty.smoothing, with_held)

    def start(self, penalty: Penalty, coordinates: Array | None = None) -> Point:
        """V, by default zero, with b near its best value at each anchor on the probe's rows."""
        if coordinates is None:
            coordinates = self.contract(np.zeros_like(self.model.coefficients))
        anchors, coefficients = self.model.anchors, self.expand(coordinates)
        count = len(anchors.levels)
        bias, linear_term = np.zeros(2 * count), self.model.task.bias_slope * anchors.weights
        for step in 4 * 0.5 ** np.arange(12):  # Bisection, for all anchors at once.
            sums = block_sums(self.probe, self.query(coefficients, bias, penalty, True))
            bias[:count] -= step * np.sign(sums.bias_gradient[:count] / sums.weight + linear_term)
        features = self.level_features[1][:count]
        normal = features.T @ features + 1e-3 * np.eye(features.shape[1])
        return Point(coordinates, np.linalg.solve(normal, features.T @ bias[:count]))

    def curvature(self, point: Point, penalty: Penalty) -> Array:
        """The data term's second derivative at each anchor, measured on the probe's rows."""
        coefficients, bias = self.expand(point.coordinates), self.level_features[1] @ point.bias
        step = 2 * penalty.smoothing
        joint = isinstance(self.model.task.loss, JointLoss)
        # A joint loss is flat along a common shift, so its anchors move against each other.
        signs = np.resize([1.0, -1.0 if joint else 1.0], len(bias))
        above, below = (
            block_sums(self.probe, self.query(coefficients, bias + shift * signs, penalty, True))
            for shift in (step, -step)
        )
        found = (above.bias_gradient - below.bias_gradient) / (2 * step * above.weight)
        found *= signs[: len(found)]
        weights = self.model.anchors.weights
        found[: len(weights)] += weights * (0.02 * found[: len(weights)].sum() or 1.0)
        return np.asarray(found)


class Objective:
    """The penalised objective as a function of one preconditioned vector x.

    The Hessian for a feature with mean square e is about e C + P, where C = Ψᵀ diag(c) Ψ for
    the curvatures c, and P holds the ridges. One rotation for each part makes both diagonal,
    so scaling by 1 / √(e ⊗ eig(C, P) + 1) leaves a Hessian near the identity.
    Features that overlap add up their curvatures, so e is first multiplied by the overlap.
    """

    def __init__(
        self, problem: Problem, penalty: Penalty, curvature: Array, with_held: bool
    ) -> None:
        self.problem, self.penalty, self.with_held = problem, penalty, with_held
        anchors = problem.model.anchors
        psi, self.bias_features = (found[: len(curvature)] for found in problem.level_features)
        spectrum = anchors.weights @ psi[: len(anchors.weights)] ** 2
        ridges, bias_ridge = problem.model.task.ridges(penalty.regularization, spectrum)
        ridges = np.maximum(ridges, 1e-12 * ridges.max())
        rotations, scales = [], []
        self.order_penalties: list[tuple[slice, OrderPenalty]] = []
        at_anchors = psi[: len(anchors.weights)], curvature[: len(anchors.weights)]
        for part, (whitening, _, w), weight, level_weight in zip(
            problem.model.basis.parts,
            problem.parts,
            penalty.weights,
            penalty.level_weights,
            strict=True,
        ):
            prior = weight / ridges * np.where(np.arange(len(ridges)), level_weight, 1.0)
            rotation, values = _diagonalize(psi, curvature, prior)
            rotations.append(rotation.astype(problem.dtype))
            scales.append((np.outer(whitening.overlap * whitening.spectrum, values) + 1) ** -0.5)
            if (order := order_of(part)) is not None:
                falls = OrderPenalty.of(order, *at_anchors, prior, problem.dtype)
                self.order_penalties.append((w, falls))
        self.rotations, self.scale = rotations, np.vstack([psi[:0], *scales]).astype(problem.dtype)
        prior = np.full(self.bias_features.shape[1], 1 / bias_ridge)
        self.bias_rotation, values = _diagonalize(self.bias_features, curvature, prior)
        self.bias_scale = (values + 1) ** -0.5
        self.linear_term = np.zeros(len(curvature))
        self.linear_term[: len(anchors.weights)] = problem.model.task.bias_slope * anchors.weights

    def pack(self, point: Point) -> Array:
        """x for a point."""
        unit = np.empty_like(self.scale)
        for (_, v, _), rotation in zip(self.problem.parts, self.rotations, strict=True):
            unit[v] = point.coordinates[v] @ np.linalg.inv(rotation.astype(np.float64)).T
        bias = np.linalg.solve(self.bias_rotation, point.bias) / self.bias_scale
        return np.concatenate([(unit / self.scale).ravel(), bias], dtype=self.problem.dtype)

    def unpack(self, x: Array) -> Point:
        """The point for x."""
        return self._point(*self._unit(x))

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The value and the gradient, from one pass over the rows."""
        unit, bias_unit = self._unit(x)
        point = self._point(unit, bias_unit)
        bias, problem = self.bias_features @ point.bias, self.problem
        query = problem.query(problem.expand(point.coordinates), bias, self.penalty, self.with_held)
        sums: Sums = problem.blocks.reduce(query)
        norm = float(np.vdot(unit, unit)) + bias_unit @ bias_unit
        value = sums.loss / sums.weight + self.linear_term @ bias + norm / 2

        in_w = sums.gradient
        if self.order_penalties:
            in_w = np.zeros_like(query.coefficients)
            value += sum(falls(query.coefficients[w], in_w[w]) for w, falls in self.order_penalties)
            in_w = float(sums.weight) * in_w + sums.gradient

        in_v, gradient = problem.contract(in_w), np.empty_like(x)
        for (_, v, _), rotation in zip(problem.parts, self.rotations, strict=True):
            unit[v] += in_v[v] @ (rotation / float(sums.weight))
        np.multiply(unit.ravel(), self.scale.ravel(), out=gradient[: unit.size])
        in_bias = (sums.bias_gradient / sums.weight + self.linear_term) @ self.bias_features
        gradient[unit.size :] = (in_bias @ self.bias_rotation + bias_unit) * self.bias_scale
        return float(value), gradient

    def _unit(self, x: Array) -> tuple[Array, Array]:
        """Coordinates in which the penalty is half the squared length."""
        size = self.scale.size
        return x[:size].reshape(self.scale.shape) * self.scale, x[size:] * self.bias_scale

    def _point(self, unit: Array, bias_unit: Array) -> Point:
        coordinates = np.empty_like(unit)
        for (_, v, _), rotation in zip(self.problem.parts, self.rotations, strict=True):
            np.matmul(unit[v], rotation.T, out=coordinates[v])
        return Point(coordinates, self.bias_rotation @ bias_unit)


def _diagonalize(features: Array, curvature: Array, prior: Array) -> tuple[Array, Array]:
    """R and d with Rᵀ diag(1 / prior) R = I and (F R)ᵀ diag(curvature) F R = diag(d)."""
    scaled = features * np.sqrt(prior)
    values, vectors = np.linalg.eigh(scaled.T @ (curvature[:, None] * scaled))
    return np.sqrt(prior)[:, None] * vectors, np.maximum(values, 0)
