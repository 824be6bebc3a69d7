"""Where a solved model's constrained columns get their knots."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence
from itl_dist.calibration.stages import fitter
from itl_dist.data.privacy import blurred
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Step
from itl_dist.model.steps.monotone import Constraint, Monotone
from itl_dist.model.tasks.columns import MOST_KNOTS, signs_by_field

_SAMPLE_ROWS = 100_000
_POINTS = 256
_PROBE_ROWS = 32
_SLOPE_ROWS = 1000
_CLOSE_ENOUGH = 0.01
"""Knots suffice once interpolation misses by this share of the curves' spread over the levels."""


@fitter("constraints")
def fit_constraints(model: Model, evidence: Evidence) -> tuple[Step, ...]:
    """The step that keeps the task's ``monotonic_cst``, with knots from the training rows."""
    signs = signs_by_field(model.task.monotonic_cst, model.encoder)
    if not signs or evidence.sample is None:
        return evidence.kept("constraints")
    sample, most = evidence.sample[:_SAMPLE_ROWS], MOST_KNOTS[len(signs)]
    constraints = [_constraint(model, sample, field, sign, most) for field, sign in signs.items()]
    curves = model.curves(sample.X[:_SLOPE_ROWS])
    slopes = (np.diff(curves.values) / np.diff(curves.grid)).mean(axis=0)
    return (Monotone(tuple(constraints), (float(slopes[0]), float(slopes[-1]))),)


def _constraint(model: Model, sample: Rows, field: int, sign: int, most: int) -> Constraint:
    known = ~np.isnan(sample.X[:, field])
    if not known.any():
        return Constraint(field, sign, np.zeros(1), np.ones(1), np.zeros(1), np.zeros(1))
    values, weight = sign * sample.X[known, field], sample.weight[known]
    # Quantiles follow the rows, and even steps reach into a sparse tail.
    distinct = np.unique(values)
    even = distinct[np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], 33))]
    points = np.union1d(weighted.quantile(values, weight, np.arange(1, _POINTS) / _POINTS), even)
    nearest = np.rint(np.interp(values, points, range(len(points)))).astype(np.intp)
    shares = np.bincount(nearest, weight) / weight.sum()  # Points are values, so none is zero.
    points = blurred(points, np.sort(values))
    probes = np.repeat(sample.X[None, :_PROBE_ROWS], len(points), axis=0)
    probes[:, :, field] = sign * points[:, None]
    curves = model.curves(probes.reshape(-1, probes.shape[2]))
    inner = curves.at(np.quantile(model.kernel.anchors.grid, [0.25, 0.5, 0.75]))
    profile = _Profile(inner.reshape(len(points), -1), shares)
    knots = profile.knots(most, _CLOSE_ENOUGH * float(inner.std(axis=1).mean()))
    places = np.zeros(len(points))
    for k, (first, last) in enumerate(pairwise(knots)):
        places[first + 1 : last + 1] = k + np.r_[profile.between(first, last)[0], 1]
    weights = np.bincount(np.rint(places).astype(np.intp), shares)
    return Constraint(field, sign, points[knots], weights, points, places)


@dataclass(frozen=True)
class _Profile:
    """Some rows' ``answers`` (points, m) as one column rises, and each point's share of rows."""

    answers: Array
    shares: Array

    def between(self, first: int, last: int) -> tuple[Array, float]:
        """The rising blends of two points that best match those between, and the squared error."""
        rises, shares = (
            self.answers[first + 1 : last] - self.answers[first],
            self.shares[first + 1 : last],
        )
        whole = self.answers[last] - self.answers[first]
        if len(rises) == 0:
            return np.empty(0), 0.0
        blends = isotonic_regression(rises @ whole / (whole @ whole or 1.0), weights=shares).x
        blends = np.maximum.accumulate(np.clip(blends, 0, 1))
        return blends, float(shares @ ((rises - np.outer(blends, whole)) ** 2).mean(axis=1))

    def knots(self, most: int, tolerance: float) -> list[int]:
        """The ends, and then one point at a time: that which most lowers the error."""
        end = len(self.shares) - 1
        spans = {(0, end): self._best_split(0, end)}
        while len(spans) + 1 < most and sum(error for *_, error in spans.values()) > tolerance**2:
            first, last = max(spans, key=lambda span: spans[span][0])
            _, middle, _ = spans.pop((first, last))
            spans |= {span: self._best_split(*span) for span in ((first, middle), (middle, last))}
        return sorted({point for span in spans for point in span})

    def _best_split(self, first: int, last: int) -> tuple[float, int, float]:
        """The largest fall in the error, the point that gives it, and the error before."""
        error = self.between(first, last)[1]
        gains = [
            (error - self.between(first, k)[1] - self.between(k, last)[1], k)
            for k in range(first + 1, last)
        ]
        return *max(gains, default=(-np.inf, first)), error
