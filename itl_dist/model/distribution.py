"""What follows from each row's quantile function Q(z) = decode(curve(z)), at levels Φ(z).

Q is straight between known cuts, so its integrals are sums over pieces, with no error of
quadrature: the mean of a straight piece is its value at the piece's centre of mass. On a
lattice, only the `_STEPS` nearest steps are cut, and the rounding of the others averages out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from itl_dist._util.records import Array
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import Promise
from itl_dist.model.target_scale import TargetScale

if TYPE_CHECKING:
    from itl_dist.model.fitted import Model

_FAR = 39.0
"""Beyond this z, a normal tail is smaller than the least float."""
_TAIL_CUTS = np.array([-_FAR, -8, -6, -5, -4, -3, -2, 2, 3, 4, 5, 6, 8, _FAR])
_STEPS = 128
_TILE_ROWS = 256
_ON_LATTICE = 1e-4
"""A value within this share of a step from a point of the lattice is that point."""
_ORDERED_BITS = 32


@dataclass(frozen=True)
class Distributions:
    """The distribution of the target for each of n rows.

    If ``ordered``, a row whose curve is nowhere lower than another's has no lower an integral.
    For that, all rows cut the same steps of a lattice, and results keep `_ORDERED_BITS` bits.
    """

    curves: Curves
    scale: TargetScale
    ordered: bool = False

    @classmethod
    def of(cls, model: "Model", X: Array) -> "Distributions":
        """The distributions of encoded rows, under a model of quantiles."""
        curves = model.curves(X)
        return cls(curves, model.task.scale_of(curves), Promise.INPUT_ORDER in model.promises)

    def quantile(self, z: Array) -> Array:
        """Q (n, k) at shared positions (k,) or at separate ones for each row (n, k)."""
        return self.scale.decode(self.curves.at(z))

    def last(self, y: Array) -> Array:
        """sup {z: Q(z) ≤ y} for y (n,), so that the distribution function is Φ of it."""
        scale, edge = self.scale, np.clip(y, self.scale.low, self.scale.high)
        if scale.step:
            place = np.floor((edge - scale.origin) / scale.step + _ON_LATTICE)
            edge = scale.origin + (place + 0.5) * scale.step
        z = _last_position(self.curves, scale.last(edge))
        return np.select([y >= scale.high, y < scale.low, np.isnan(y)], [np.inf, -np.inf, y], z)

    def first(self, y: Array) -> Array:
        """inf {z: Q(z) ≥ y} for y (n,)."""
        scale, edge = self.scale, np.clip(y, self.scale.low, self.scale.high)
        if scale.step:
            place = np.ceil((edge - scale.origin) / scale.step - _ON_LATTICE)
            edge = scale.origin + (place - 0.5) * scale.step
        grid, values = self.curves.grid, self.curves.values
        z = -_last_position(Curves(-grid[::-1], -values[:, ::-1]), -scale.first(edge))
        return np.select([y <= scale.low, y > scale.high], [-np.inf, np.inf], z)

    def cdf(self, y: Array) -> Array:
        """P(Y ≤ y) for y (n, k)."""
        return np.asarray(ndtr(np.column_stack([self.last(column) for column in y.T])))

    def mean(self) -> Array:
        """E Y = ∫ Q dθ, of shape (n,)."""
        return self._tiled(Distributions._mean, np.zeros(len(self.curves.values)))

    def shortfall(self, z: Array, upper: bool) -> Array:
        """The mean of Q above or below the positions z, (k,) or (n, k)."""
        each = np.broadcast_to(z, (len(self.curves.values), z.shape[-1])).T
        return np.column_stack(
            [self._tiled(lambda tile, at: tile._tail_mean(at, upper), column) for column in each]
        )

    def crps(self, y: Array) -> Array:
        """∫ (F(t) - 1[y ≤ t])² dt for y (n,): twice the pinball loss, averaged over all levels."""
        known, plain = np.isfinite(y), replace(self, ordered=False)
        scores = plain._tiled(Distributions._crps, np.where(known, y, 0.0))
        return np.where(known, scores, np.abs(y))

    def _mean(self, z: Array) -> Array:
        return self._average(self._cuts(z), z)

    def _tail_mean(self, z: Array, upper: bool) -> Array:
        clip = np.maximum if upper else np.minimum
        return self._average(clip(self._cuts(z), z[:, None]), z)

    def _average(self, cuts: Array, z: Array) -> Array:
        """The mean of Q between the outer cuts. Summing Q - Q(z) keeps a point mass exact."""
        mass, centers = _pieces(cuts)
        start = self.quantile(z[:, None])
        excess = (mass * (self._integrand(centers) - start)).sum(axis=1) / mass.sum(axis=1)
        mean = start[:, 0] + excess
        if self.ordered:
            fraction, exponent = np.frexp(mean)
            mean = np.ldexp(np.rint(np.ldexp(fraction, _ORDERED_BITS)), exponent - _ORDERED_BITS)
        return np.asarray(np.clip(mean, self.scale.low, self.scale.high))

    def _integrand(self, z: Array) -> Array:
        """Q, but if ``ordered`` not rounded beyond the steps that are cut, so straight there."""
        scale, values = self.scale, self.quantile(z)
        if not (self.ordered and scale.step):
            return values
        edges, smooth = self._step_edges(np.zeros(len(z))), scale.unrounded(self.curves.at(z))
        cut = (edges[:, :1] <= smooth) & (smooth <= edges[:, -1:])
        return np.where(cut, values, np.clip(smooth, scale.low, scale.high))

    def _step_edges(self, around: Array) -> Array:
        """The values of y (n, `_STEPS`) at which the lattice's rounding is cut."""
        scale = self.scale
        middle = self.quantile(around[:, None])
        if self.ordered:
            middle = np.full_like(middle, scale.origin)
        near = middle - _STEPS // 2 * scale.step
        lowest = np.rint((np.maximum(near, scale.low) - scale.origin) / scale.step)
        return np.asarray(scale.origin + (lowest + np.arange(_STEPS) - 0.5) * scale.step)

    def _crps(self, y: Array) -> Array:
        """E |Y - y| - (E max(Y, Y') - E Y), for independent Y and Y'."""
        cuts = self._cuts(np.zeros(len(y)), self.last(y))
        mass, centers = _pieces(cuts)
        values, median = self.quantile(centers), self.quantile(np.zeros(1))
        mass_of_max, centers_of_max = _pieces_of_max(cuts)
        distance = mass * (np.abs(values - y[:, None]) + (values - median))
        larger = mass_of_max * (self.quantile(centers_of_max) - median)
        return np.asarray(np.maximum((distance - larger).sum(axis=1), 0))

    def _cuts(self, around: Array, *more: Array) -> Array:
        """Increasing positions (n, c) between which Q is straight."""
        scale, shared = self.scale, np.r_[self.curves.grid, _TAIL_CUTS]
        bounds = np.array([scale.low, scale.high])
        knots = np.unique(np.r_[scale.u, scale.first(bounds), scale.last(bounds)])
        bends = np.tile(knots, (len(around), 1))
        if scale.step:
            edges = self._step_edges(around)
            bends = np.hstack([bends, scale.last(edges.ravel()).reshape(edges.shape)])
        by_row = np.column_stack([*(self.curves.position(u) for u in bends.T), around, *more])
        cuts = np.hstack([np.tile(shared, (len(by_row), 1)), np.nan_to_num(by_row)])
        return np.sort(np.clip(cuts, -_FAR, _FAR), axis=1)

    def _tiled(self, function: Callable[["Distributions", Array], Array], argument: Array) -> Array:
        """A few rows at a time, since each has hundreds of pieces."""
        out = np.empty(len(argument))
        for start in range(0, len(out), _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            out[rows] = function(replace(self, curves=self.curves[rows]), argument[rows])
        return out


def _last_position(curves: Curves, u: Array) -> Array:
    """sup {z: curve(z) ≤ u}, also for a curve that ends flat."""
    values = np.ascontiguousarray(curves.values)
    z = Curves(curves.grid, values).position(u)
    return np.where((values[:, -2] == values[:, -1]) & (u >= values[:, -1]), np.inf, z)


def _density(z: Array) -> Array:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _pieces(cuts: Array) -> tuple[Array, Array]:
    """The mass and centre of mass of a standard normal between neighbouring cuts."""
    # Each side is measured from its outer end, so that a far tail keeps its digits.
    above = cuts > 0
    tail = ndtr(-np.abs(cuts))
    mass = np.abs(np.diff(np.where(above, -tail, tail)) + np.diff(above))
    return mass, _centers(cuts, mass, -np.diff(_density(cuts)))


def _pieces_of_max(cuts: Array) -> tuple[Array, Array]:
    """The same for the larger of two standard normals, whose density is 2 φ Φ."""
    share = ndtr(cuts)
    moment = ndtr(np.sqrt(2) * cuts) / np.sqrt(np.pi) - 2 * _density(cuts) * share
    mass = np.diff(share**2)
    return mass, _centers(cuts, mass, np.diff(moment))


def _centers(cuts: Array, mass: Array, moment: Array) -> Array:
    centers = np.divide(moment, mass, out=np.zeros_like(mass), where=mass > 0)
    return np.asarray(np.clip(centers, cuts[:, :-1], cuts[:, 1:]))
