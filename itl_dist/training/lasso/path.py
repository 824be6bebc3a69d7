"""The exact path of min βᵀ G β / 2 - cᵀ β + λ ‖β‖₁, by homotopy (Osborne et al., 2000).

While the same coefficients are not zero, they are straight in λ. Each piece is solved afresh
from its signs, so rounding does not add up along the path.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpotrs

from itl_dist._util.errors import ItlError
from itl_dist._util.records import Array

_COLLINEAR = 1e-11
"""A column waits while the active ones leave less than this share of its variance."""
_END = 1e-10
"""Below this share of the largest penalty, correlations are rounding errors."""
_MOST_STEPS = 50
"""For each column. A path seldom takes three."""


@dataclass(frozen=True)
class Path:
    """The ``coefficients`` (knots, columns) at increasing ``penalties``, from 0 on."""

    penalties: Array
    coefficients: Array

    def at(self, penalties: Array) -> Array:
        """The coefficients (k, columns) at any penalties."""
        return np.transpose(
            [np.interp(penalties, self.penalties, it) for it in self.coefficients.T]
        )


def lasso_path(gram: Array, moments: Array) -> Path:
    """The path for standardised columns. A constant one has zeros in G and in c."""
    size, largest = len(moments), float(np.abs(moments).max())
    penalty, signs, factor = largest, np.zeros(size), np.empty((0, 0))
    active, waiting, last = list[int](), np.zeros(size, bool), -1
    knots = {largest or 1.0: np.zeros(size)}
    for _ in range(_MOST_STEPS * size):
        # β = a - λ b, and each column's correlation with the residual is u + λ v.
        lines = np.zeros((size, 2))
        if active:
            sides = np.array([moments, signs]).T[active]
            lines[active] = dpotrs(factor, sides, lower=True)[0]
        (a, b), (u, v) = lines.T, (gram @ lines).T
        u = moments - u
        entering = _ratio(np.abs(u), 1 - np.sign(u) * v, ~waiting & (signs == 0))
        leaving = _ratio(-signs * a, -signs * b, np.arange(size) != last)
        events = np.minimum(np.maximum(entering, leaving), penalty)
        column = int(events.argmax())
        if not events[column] > _END * largest:
            knots[0.0] = a
            found = np.array([knots[it] for it in sorted(knots)])
            # A column that only ties with others is left with rounding errors, and no coefficient.
            found[np.abs(found) < 1e-13 * largest] = 0
            return Path(np.array(sorted(knots)), found)
        if not signs[column]:
            row = solve_triangular(factor, gram[active, column], lower=True, check_finite=False)
            if (left := gram[column, column] - row @ row) < _COLLINEAR:
                waiting[column] = True
                continue
        penalty, last = float(events[column]), column
        coefficients = knots.setdefault(penalty, a - penalty * b)
        if signs[column]:
            active.remove(column)
            signs[column] = coefficients[column] = waiting[:] = 0
            factor = cholesky(gram[np.ix_(active, active)], lower=True, check_finite=False)
        else:
            active.append(column)
            signs[column] = np.sign(u[column])
            smaller, factor = factor, np.zeros((len(active), len(active)), order="F")
            factor[:-1, :-1], factor[-1, :-1], factor[-1, -1] = smaller, row, np.sqrt(left)
    raise ItlError("the LASSO's path does not end: drop columns that nearly repeat others")


def _ratio(above: Array, below: Array, allowed: Array) -> Array:
    """The penalty of each column's event, or 0 where it has none as the penalty falls."""
    return np.divide(above, below, out=np.zeros(len(above)), where=allowed & (below > 1e-10))
