"""An increasing map between a numeric target y and the scale u on which it is fitted.

Smooth functions of the level cannot jump, so each point mass of y gets a whole cell of u, and
every u in the cell maps back to exactly that value.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import ndtr, ndtri

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.data.privacy import blurred

Bounds = tuple[float | None, float | None]

ATOM_SHARE = 0.02
"""A repeated value with this share of the weight is a point mass."""
ATOM_REPEATS = 10
_SCALE_ROWS = 100_000
_HUGE = 1e300


@dataclass(frozen=True)
class Support:
    """The distinct targets in order, each with its number of rows and its share of the weight."""

    values: Array
    counts: Array
    shares: Array

    @classmethod
    def of(cls, y: Array, weight: Array) -> "Support":
        """Sort the targets once, for all the scales that are tried."""
        values, group, counts = np.unique(y, return_inverse=True, return_counts=True)
        return cls(values, counts, np.bincount(group, weight) / weight.sum())


@record("target_scale")
class TargetScale:
    """y is piecewise linear in u through (``u``, ``y``), then rounded and bounded.

    A repeated knot of ``y`` is a point mass, and a repeated knot of ``u`` a gap in the support.
    A positive ``step`` says that targets lie on the lattice ``origin + k * step``.
    """

    u: Annotated[Array, "target_knot"]
    y: Annotated[Array, "target_knot"]
    low: float = -_HUGE
    high: float = _HUGE
    origin: float = 0.0
    step: float = 0.0

    @classmethod
    def identity(cls, step: float) -> "TargetScale":
        """Leave values as they are, but for rounding them to multiples of any ``step``."""
        return cls(np.arange(2.0), np.arange(2.0), step=step)

    @classmethod
    def linear(cls, y: Array, weight: Array) -> "TargetScale":
        """Standardise."""
        mean, deviation = weighted.mean_and_deviation(y, weight)
        if np.ptp(y) == 0:
            value = float(y[0])
            return cls(np.arange(2.0), value + np.arange(2.0) * (abs(value) or 1), value, value)
        return cls(np.arange(2.0), mean + deviation * np.arange(2.0))

    @classmethod
    def asinh(cls, y: Array, weight: Array, center: float, width: float) -> "TargetScale":
        """Linear within ``width`` of ``center``, and logarithmic beyond, as far as y goes."""
        ends = np.arcsinh((np.array([y.min(), y.max()]) - center) / width)
        u = np.linspace(ends[0] - 0.25, ends[1] + 0.25, 129)
        return cls(u, center + width * np.sinh(u))._standardized(y, weight)

    @classmethod
    def normal(cls, y: Array, weight: Array, support: Support) -> "TargetScale":
        """Make the targets roughly normal."""
        reach = min(-ndtri(3 / (len(y) + 12)), 3.5)
        z = np.linspace(-reach, reach, 17)
        quantiles = weighted.quantile(support.values, support.shares, ndtr(z))
        quantiles = blurred(quantiles, support.values.repeat(support.counts))
        knots, group = np.unique(quantiles, return_inverse=True)
        if len(knots) < 4:
            return cls.linear(y, weight)
        return cls(np.bincount(group, z) / np.bincount(group), knots)._standardized(y, weight)

    def bounded(self, y: Array, bounds: Bounds | None) -> "TargetScale":
        """Apply the user's bounds, or with None keep a target that is never negative so."""
        if bounds is None:
            return replace(self, low=max(self.low, 0.0)) if y.min() >= 0 else self
        low = self.low if bounds[0] is None else max(bounds[0], self.low)
        return replace(
            self, low=low, high=self.high if bounds[1] is None else min(bounds[1], self.high)
        )

    def with_atoms(self, y: Array, weight: Array, support: Support) -> "TargetScale":
        """Give the target's lattice, its few values or its point masses their cells."""
        values, counts, shares = support.values, support.counts, support.shares
        if len(values) == 1:
            return self
        atoms = (shares >= ATOM_SHARE) & (counts >= ATOM_REPEATS)
        # A mass on the edge of the data is a floor or a cap: nothing lies beyond it.
        scale = replace(
            self,
            low=float(values[0]) if atoms[0] else self.low,
            high=float(values[-1]) if atoms[-1] else self.high,
        )
        if len(y) >= ATOM_REPEATS * len(values) and (step := _lattice_step(values)):
            scale = replace(scale, origin=float(values[shares.argmax()]), step=step)
            if not shares[[0, -1]].max() > 0.25 or len(values) < 30:
                return scale._standardized(y, weight)
        elif counts.min() >= ATOM_REPEATS:
            return scale._stepped(values)._standardized(y, weight)
        return scale._spread(values, shares, atoms)._standardized(y, weight)

    @property
    def floor(self) -> float | None:
        """The u at which a point mass on the lower bound ends, if there is one."""
        return float(self.last(np.array([self.low]))[0]) if (self.y == self.low).sum() > 1 else None

    def encode(self, y: Array) -> tuple[Array, Array]:
        """The middle and the half-width of each target's cell of u."""
        first, last = self.first(y - self.step / 2), self.last(y + self.step / 2)
        return (first + last) / 2, (last - first) / 2

    def first(self, y: Array) -> Array:
        """The smallest u that reaches ``y``, before rounding and bounds."""
        return -interpolate(-self.y[::-1], -self.u[::-1], -y)

    def last(self, y: Array) -> Array:
        """The largest u that does not pass ``y``, before rounding and bounds."""
        return interpolate(self.y, self.u, np.ascontiguousarray(y))

    def unrounded(self, u: Array) -> Array:
        """y for u, before rounding and bounds."""
        return interpolate(self.u, self.y, u.ravel()).reshape(u.shape)

    def slope(self, u: Array) -> Array:
        """The derivative of `unrounded`."""
        piece = np.clip(np.searchsorted(self.u, u, "right") - 1, 0, len(self.u) - 2)
        return np.asarray(np.diff(self.y)[piece] / np.diff(self.u)[piece])

    def decode(self, u: Array) -> Array:
        """y for u."""
        y = self.unrounded(u)
        if self.step:
            y -= self.origin
            y /= self.step
            np.rint(y, out=y)
            y *= self.step
            y += self.origin
            # 3 × 0.1 is not the 0.3 of the data, but 3 / 10 is.
            parts = round(1 / self.step)
            whole = parts > 1 and abs(parts * self.step - 1) < 1e-9
            if whole and round(self.origin * parts) / parts == self.origin:
                y = np.rint(y * parts) / parts
        return np.clip(y, self.low, self.high, out=y)

    def _standardized(self, y: Array, weight: Array) -> "TargetScale":
        # The first rows may all be equal, so the extremes join them.
        some = np.unique(np.r_[np.arange(min(len(y), _SCALE_ROWS)), y.argmin(), y.argmax()])
        mean, deviation = weighted.mean_and_deviation(self.encode(y[some])[0], weight[some])
        return replace(self, u=(self.u - mean) / deviation)

    def _stepped(self, values: Array) -> "TargetScale":
        """Give all of u to a few values, each up to halfway to the next."""
        u = self.last(values)
        cuts = np.r_[1.5 * u[0] - u[1] / 2, (u[1:] + u[:-1]) / 2, 1.5 * u[-1] - u[-2] / 2]
        return self._through(np.repeat(cuts, 2)[1:-1], np.repeat(values, 2))

    def _spread(self, values: Array, shares: Array, atoms: Array) -> "TargetScale":
        """Insert a cell for each atom, as wide as its share of a normal distribution."""
        if not atoms.any():
            return self
        above = np.cumsum(shares)
        edges = ndtri(np.clip([above - shares, above], 0.01, 0.99))
        rest = weighted.mean_and_deviation(self.last(values), shares * ~atoms + 1e-9)[1]
        widths = (edges[1] - edges[0])[atoms] * rest
        y = np.sort(np.r_[np.setdiff1d(self.y, values[atoms]), values[atoms], values[atoms]])
        jumps = np.zeros(len(y))
        jumps[np.searchsorted(y, values[atoms]) + 1] = widths
        return self._through(self.last(y) + np.cumsum(jumps), y)

    def _through(self, u: Array, y: Array) -> "TargetScale":
        """New knots, with one more at each end so that the map rises beyond them."""
        slopes = self.slope(self.u[[0, -1]])
        u, y = np.r_[u[0] - 1, u, u[-1] + 1], np.r_[y[0] - slopes[0], y, y[-1] + slopes[1]]
        return replace(self, u=u, y=y)


def check_bounds(y: Array, bounds: Bounds | None, name: str) -> Array:
    """Return ``y`` if it respects the user's bounds."""
    low, high = bounds or (None, None)
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if low >= high:
        raise InputError(f"bounds: the lower, {low:g}, must be below the upper, {high:g}")
    if len(outside := y[(y < low) | (y > high)]):
        raise InputError(f"the target {name!r} holds {outside[0]:g}, outside the bounds {bounds}")
    return y


def _lattice_step(values: Array) -> float:
    """The spacing of a lattice that holds the values and is well filled, or 0."""
    gaps = np.diff(values)
    count = np.rint(np.ptp(values) / gaps.min())
    step = np.ptp(values) / count
    places = (values - values[0]) / step
    regular = np.abs(places - np.rint(places)).max() < 1e-5 and np.median(gaps) < 1.5 * step
    return float(step) if regular and len(values) > 2 else 0.0
