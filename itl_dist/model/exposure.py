"""Answers for a row's own exposure: the sum of claims that come at a steady rate.

The kernel model is asked at one reference exposure. Its curve gives two measures of the row's
risk, and these give the mean for a unit of exposure and the size of a claim.
"""

from typing import Annotated

import numpy as np
from scipy.special import log_ndtr, ndtr

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.compound import GRID, CompoundPoisson
from itl_dist.model.curves import Curves
from itl_dist.model.refinements import floor_exit


def check_exposures(exposures: Array, column: str) -> Array:
    """Return the exposures if all are positive."""
    if len(bad := exposures[~(exposures > 0)]):
        fault = "a missing value" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise InputError(
            f"the exposure {column!r} holds {fault}, and must be above 0 in every row: "
            "correct those rows, or leave them out"
        )
    return exposures


@record("risk_measures")
class RiskMeasures:
    """The logarithms of a curve's expected number of claims and of its limited mean.

    The number is -log P(no claim). The limited mean is Σ ``widths`` × P(u > ``thresholds``), of
    which the first ends the mass at zero. Neither falls when the curve rises.
    """

    thresholds: Annotated[Array, "threshold"]
    widths: Annotated[Array, "threshold"]

    def __call__(self, curves: Curves) -> Array:
        exits = np.column_stack([floor_exit(curves, u) for u in self.thresholds]).clip(max=4.5)
        mean = (ndtr(-exits) * self.widths).sum(axis=1)
        return np.log(np.column_stack([-log_ndtr(exits[:, 0]), mean]))


@record("exposure")
class Exposure:
    """The exposure is the encoded ``field``, and curves are read at its ``reference`` value.

    For `RiskMeasures` (a, b), the mean for unit exposure is ``rate`` × exp(``slopes`` · (a, b)),
    and the amounts of ``claims`` are in units of ``size`` × exp(``size_slope`` (b - a)). Once a
    model is calibrated, ``factors`` multiply the mean in each of its groups.
    """

    column: str
    field: int
    reference: float
    measures: RiskMeasures
    rate: float
    slopes: tuple[float, float]
    size: float
    size_slope: float
    claims: CompoundPoisson
    factors: Annotated[Array | None, "group_factor"] = None

    def at_reference(self, X: Array) -> Array:
        """The encoded rows, all with the reference exposure."""
        X = X.copy()
        X[:, self.field] = self.reference
        return X

    def means(self, X: Array, risks: Array) -> Array:
        """The mean (n,) of each encoded row, whose measures are ``risks`` (n, 2)."""
        exposures = check_exposures(X[:, self.field], self.column)
        return np.asarray(self.rate * np.exp((risks * self.slopes).sum(axis=1)) * exposures)

    def sizes(self, risks: Array) -> Array:
        """The unit (n,) of each row's claims."""
        return np.asarray(self.size * np.exp(self.size_slope * (risks[:, 1] - risks[:, 0])))

    def curves(self, means: Array, sizes: Array) -> Curves:
        """Curves in the target's units."""
        return Curves(GRID, sizes[:, None] * self.claims.quantiles(means / sizes), plain=True)
