"""Rules that place anchors on [0, 1], each returning points and weights that sum to one."""

from collections.abc import Callable

import numpy as np

from itl_dist._util.records import Array

QuadratureRule = Callable[[int, np.random.Generator], tuple[Array, Array]]


def grid(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The midpoints of equal cells."""
    return _equal((np.arange(count) + 0.5) / count)


def gauss_legendre(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rule that is exact for polynomials of degree below ``2 * count``."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def sobol(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The start of a scrambled Sobol sequence."""
    from scipy.stats import qmc  # Slow to import, and only this rule needs it.

    sequence = qmc.Sobol(1, bits=52, rng=rng).random_base2((count - 1).bit_length())
    return _equal(sequence[:count, 0])


def monte_carlo(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Independent uniform draws."""
    return _equal(rng.random(count))


def _equal(points: Array) -> tuple[Array, Array]:
    return np.sort(points), np.full(len(points), 1 / len(points))


RULES: dict[str, QuadratureRule] = {
    "grid": grid,
    "gauss-legendre": gauss_legendre,
    "sobol": sobol,
    "monte-carlo": monte_carlo,
}
