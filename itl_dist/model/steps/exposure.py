"""Answers for each row's exposure: the sum of claims that come at a steady rate.

The kernel model is asked at one reference exposure. Its curve gives two measures of the row's
risk, and these give the mean for a unit of exposure and the size of a claim.
"""

from typing import Annotated

import numpy as np
from scipy.special import log_ndtr, ndtr

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import Groups, Pipeline, Promise, Step
from itl_dist.model.steps.compound import GRID, CompoundPoisson
from itl_dist.model.steps.tabulated import Monotone
from itl_dist.model.steps.typical import TypicalValues
from itl_dist.model.target_scale import TargetScale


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
        exits = np.column_stack([curves.floor_exit(u) for u in self.thresholds]).clip(max=4.5)
        mean = (ndtr(-exits) * self.widths).sum(axis=1)
        return np.log(np.column_stack([-log_ndtr(exits[:, 0]), mean]))


@record("exposure")
class Exposure(Step):
    """The exposure is the encoded ``field``, and curves are read at its ``reference`` value.

    For `RiskMeasures` (a, b), the mean for unit exposure is ``rate`` × exp(``slopes`` · (a, b)),
    and the amounts of ``claims`` are in units of ``size`` × exp(``size_slope`` (b - a)). Once a
    model is calibrated, ``factors`` multiply the mean in each of its ``groups``. Curves are in the
    target's units, and ``scale`` only rounds and bounds them. Sizes are read at the
    ``typical`` values of any constrained fields.
    """

    stage = "exposure"
    ensures = Promise.TOTALS
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER
    freezes_earlier_steps = True
    tilts_tails = False

    column: str
    field: int
    reference: float
    measures: RiskMeasures
    rate: float
    slopes: tuple[float, float]
    size: float
    size_slope: float
    claims: CompoundPoisson
    scale: TargetScale
    factors: Annotated[Array | None, "group_factor"] = None
    groups: Groups | None = None
    typical: TypicalValues | None = None

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        of_mean, of_size = self.risks(earlier, X)
        means, sizes = self.means(X, of_mean), self.sizes(of_size)
        if self.groups is not None and self.factors is not None:
            means *= self.factors[self.groups(X)]
        return Curves(GRID, sizes[:, None] * self.claims.quantiles(means / sizes), self.scale)

    def check_rows(self, X: Array) -> None:
        check_exposures(X[:, self.field], self.column)

    def risks(self, earlier: Pipeline, X: Array) -> tuple[Array, Array]:
        """The measures (n, 2) behind the rows' means, and those behind their claims' sizes.

        Sizes ignore any constrained columns, which would otherwise reorder some levels.
        """
        X = X.copy()
        X[:, self.field] = self.reference
        risks, table = self.measures(earlier(X)), earlier.find(Monotone)
        if self.size_slope and self.typical:
            return risks, self.measures(earlier(self.typical(X)))
        if self.size_slope and table:
            return risks, self.measures(earlier.without(Monotone)(table.at_typical_values(X)))
        return risks, risks

    def means(self, X: Array, risks: Array) -> Array:
        """The mean (n,) of each encoded row, whose measures are ``risks`` (n, 2)."""
        exposures = check_exposures(X[:, self.field], self.column)
        return np.asarray(self.rate * np.exp((risks * self.slopes).sum(axis=1)) * exposures)

    def sizes(self, risks: Array) -> Array:
        """The unit (n,) of each row's claims."""
        return np.asarray(self.size * np.exp(self.size_slope * (risks[:, 1] - risks[:, 0])))
