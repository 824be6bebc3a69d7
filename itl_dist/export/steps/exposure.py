"""Answers for each row's exposure."""

import numpy as np
from scipy.special import log_ndtr

from itl_dist._util.records import Array
from itl_dist.export.curves import FLOOR_REACH, Curves
from itl_dist.export.graph import Tensor, hstack, op, take, where
from itl_dist.export.maps import find_piece, smooth
from itl_dist.export.steps.base import (
    Earlier,
    apply_step,
    group_numbers,
    refused_rows,
    with_values,
)
from itl_dist.model.steps.compound import _COUNTS, _SHARE_UNIT, GRID
from itl_dist.model.steps.exposure import Exposure, RiskMeasures
from itl_dist.model.steps.typical import TypicalValues

_LAST_EXIT = 4.5


def _risks(measures: RiskMeasures, curves: Curves) -> Tensor:
    """`RiskMeasures` (n, 2)."""
    reach = -FLOOR_REACH, _LAST_EXIT
    exits = curves.floor_exit(measures.thresholds).clip(*reach)
    mean = op("Exp", smooth(lambda z: log_ndtr(-z), exits, *reach)) @ measures.widths[:, None]
    log_count = smooth(lambda z: np.log(-log_ndtr(z)), exits.columns([0]), *reach)
    return hstack([log_count, op("Log", mean)])


@refused_rows.register(Exposure)
def _without_exposure(step: Exposure, X: Tensor) -> Tensor:
    return ~(X.columns([step.field]) > 0)


@apply_step.register(Exposure)
def _exposure(step: Exposure, earlier: Earlier, X: Tensor) -> Curves:
    at_reference = with_values(X, TypicalValues((step.field,), (step.reference,)))
    of_mean = of_size = _risks(step.measures, earlier(at_reference))
    if step.size_slope and step.typical:
        of_size = _risks(step.measures, earlier(with_values(at_reference, step.typical)))
    exposures = where(_without_exposure(step, X), step.reference, X.columns([step.field]))
    means = op("Exp", of_mean @ np.array(step.slopes)[:, None]) * step.rate * exposures
    if step.groups is not None and step.factors is not None:
        means = means * take(step.factors, group_numbers(step.groups, X))
    sizes = op("Exp", of_size @ (step.size_slope * np.array([[-1.0], [1.0]]))) * step.size

    # As in `CompoundPoisson.quantiles`. The file holds only the columns of its table that it needs.
    counts = means / sizes / step.claims._size
    inside = counts.clip(_COUNTS[0], _COUNTS[-1])
    below = find_piece(_COUNTS, inside)
    share = (inside - take(_COUNTS, below)) / take(np.diff(_COUNTS), below)
    share, row = op("Round", share / _SHARE_UNIT) * _SHARE_UNIT, below.reshape(-1)
    factors = sizes * (counts / inside)

    def points(j: Array) -> Tensor:
        low, high = (take(step.claims._table[:, j], it) for it in (row, row + 1))
        return (low + share * (high - low)) * factors

    return Curves(GRID, points, step.scale)
