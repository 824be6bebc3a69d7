"""The fit of a model's `Exposure`: how often claims come, and how large they are."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import fitter
from itl_dist.calibration.tails import fit_pareto, upper_limit
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import Model, chunks
from itl_dist.model.steps.base import Groups, Pipeline, Step
from itl_dist.model.steps.compound import CompoundPoisson, amount_grid, spread
from itl_dist.model.steps.exposure import Exposure, RiskMeasures
from itl_dist.model.steps.typical import TypicalValues
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks.columns import exposure_field, signs_by_field

_ROWS = 40_000
"""The most rows with a claim, and the most without, that stand for the training rows."""
_LIMIT_LEVEL = 0.95
"""Slopes are learned from targets cut off at this level of the claims, as the rest is noise."""
_SLOPE_DEVIATION = 0.5
_FEWEST_ZEROS = 0.1
"""With a smaller share of zeros, the spread of the targets says more of a claim's size."""
_LONE_COUNT = 0.3
"""With fewer claims expected than this, a positive target is mostly a single claim."""
_FEWEST_LONE_CLAIMS = 30
_FEWEST_TAIL_CLAIMS = 400
_PRIOR_CLAIMS = 15
"""A group's factor is drawn to the whole's, as if by this many more claims."""


@dataclass(frozen=True)
class Risks:
    """Rows, and the measures (n, 2) that set their means and their claims' sizes."""

    rows: Rows
    of_mean: Array
    of_size: Array

    @classmethod
    def of(cls, exposure: Exposure, earlier: Pipeline, rows: Rows) -> "Risks":
        """The measures under the steps that come before the exposure."""
        parts = (exposure.risks(earlier, X) for X in chunks(rows.X))
        return cls(rows, *map(np.vstack, zip(*parts, strict=True)))

    @classmethod
    def of_held_out(cls, exposure: Exposure, earlier: Pipeline, held_out: HeldOut) -> "Risks":
        """The measures without what the model learned from these very rows."""
        rows = held_out.rows
        seen = np.vstack([exposure.measures(earlier(X)) for X in chunks(rows.X)])
        moves = exposure.measures(held_out.through(earlier)) - seen
        risks = cls.of(exposure, earlier, rows)
        return cls(rows, risks.of_mean + moves, risks.of_size + moves)


@fitter("exposure")
def fit_exposure(model: Model, evidence: Evidence) -> tuple[Step, ...]:
    """Held-out rows set the slopes, and training rows the total and the claims' sizes."""
    task, held_out, step = model.task, evidence.held_out, model.task.scale.step
    previous = next((kept for kept in evidence.previous if isinstance(kept, Exposure)), None)
    if evidence.sample is None:
        rows = cast(HeldOut, held_out).rows
        return (_with_factors(cast(Exposure, previous), model.curves, rows, evidence.group_field),)
    field = cast(int, exposure_field(task.exposure_column, model.encoder, evidence.sample))
    rows, unseen = _thinned(evidence.sample), None
    claims = rows[rows.y > 0]
    limits = weighted.quantile(claims.y, claims.weight, [0.3, 0.6, 0.8, _LIMIT_LEVEL])
    cuts = np.unique(np.r_[0, limits])
    scale = replace(TargetScale.identity(step), low=0.0).bounded(rows.y, task.bounds)
    exposure = replace(previous or _blank(model, field, rows, cuts), scale=scale)
    if held_out is not None:
        exposure = replace(exposure, factors=None, groups=None)
    if held_out is not None and held_out.rows.y.any():
        unseen = Risks.of_held_out(exposure, model.curves, held_out)
        exposure = replace(exposure, slopes=_slopes(exposure, unseen, cuts[-1]))
    seen = Risks.of(exposure, model.curves, rows)
    exposure = _totalled(exposure, seen)
    if unseen is not None and not step:
        exposure = replace(exposure, size_slope=_size(_totalled(exposure, unseen), unseen)[1])
    return (_with_claims(exposure, seen, step),)


def _with_factors(exposure: Exposure, earlier: Pipeline, rows: Rows, field: int | None) -> Exposure:
    """Each group's factor is its actual total over the expected, drawn to that of all rows.

    Fresh rows move only these rates, since moving levels would undo the proportion to exposure.
    """
    risks, groups = Risks.of(exposure, earlier, rows), Groups.of(rows.X, field)
    expected, actual = rows.weight * exposure.means(rows.X, risks.of_mean), rows.weight * rows.y
    prior = _PRIOR_CLAIMS * (actual @ actual / actual.sum() if actual.any() else exposure.size)
    whole = (actual.sum() + prior) / (expected.sum() + prior)
    actuals, expecteds = (
        np.bincount(groups(rows.X), each, groups.count) for each in (actual, expected)
    )
    factors = np.r_[((actuals + prior) / (expecteds + prior / whole))[:-1], whole]
    return replace(exposure, factors=factors, groups=groups)


def _thinned(rows: Rows) -> Rows:
    """Some rows with a claim and some without, each kind weighted up to its whole."""
    parts = []
    for kind in filter(len, (np.flatnonzero(rows.y > 0), np.flatnonzero(rows.y == 0))):
        # The largest claims all stay, since a few of them may hold much of the total.
        large = rows.y[kind] > np.quantile(rows.y[kind], 0.99)
        some = rows[kind[~large][:_ROWS]]
        factor = rows.weight[kind[~large]].sum() / some.weight.sum()
        parts += [rows[kind[large]], replace(some, weight=some.weight * factor)]
    return Rows.join(parts)


def _blank(model: Model, field: int, rows: Rows, cuts: Array) -> Exposure:
    """An exposure whose mean is the kernel model's limited mean, with no claims fitted yet."""
    scale, exposures = model.task.scale, rows.X[:, field]
    middles = np.r_[0, (cuts[1:-1] + cuts[2:]) / 2] if not scale.step else cuts[:-1]
    measures = RiskMeasures(scale.last(middles + scale.step / 2), np.diff(cuts))
    reference = float(weighted.quantile(exposures, rows.weight * exposures, 0.5))
    claims = CompoundPoisson(np.arange(2.0), np.arange(2.0), True)
    column, size_slope = model.encoder.fields[field].column, float(not scale.step)
    blank = Exposure(
        column, field, reference, measures, 1.0, (0.0, 1.0), 1.0, size_slope, claims, scale
    )
    constrained = [j for j in signs_by_field(model.task.monotonic_cst, model.encoder) if j != field]
    return replace(blank, typical=TypicalValues.of(rows.X, constrained) if constrained else None)


def _totalled(exposure: Exposure, risks: Risks) -> Exposure:
    rows = risks.rows
    expected = rows.weight @ exposure.means(rows.X, risks.of_mean)
    return replace(exposure, rate=exposure.rate * float(rows.weight @ rows.y / expected))


def _slopes(exposure: Exposure, risks: Risks, limit: float) -> tuple[float, float]:
    """A Poisson regression of the limited targets, with slopes that keep the rows' order."""
    rows, weight = risks.rows, risks.rows.weight / risks.rows.weight.mean()
    y, exposures = np.minimum(rows.y, limit), weight * rows.X[:, exposure.field]
    y = weight * y * (weight @ y) / (weight @ y**2)  # In claims, so that the prior counts rightly.
    measures = risks.of_mean - risks.of_mean.mean(axis=0)

    def loss(slopes: Array) -> tuple[float, Array]:
        expected, off = exposures * np.exp(measures @ slopes), slopes - [0, 1]
        value = y.sum() * np.log(expected.sum()) - y @ measures @ slopes
        gradient = (y.sum() * expected / expected.sum() - y) @ measures
        return value + off @ off / 2 / _SLOPE_DEVIATION**2, gradient + off / _SLOPE_DEVIATION**2

    first, second = minimize(loss, [0.0, 1.0], jac=True, bounds=[(0, 3)] * 2).x
    return float(first), float(second)


def _size(exposure: Exposure, risks: Risks, free: bool = True) -> tuple[float, float]:
    """The mean claim's ``size``, and if ``free`` its slope, that make the zeros most likely."""
    rows, means = risks.rows, exposure.means(risks.rows.X, risks.of_mean)
    claimed, ratio = rows.y > 0, risks.of_size[:, 1] - risks.of_size[:, 0]
    slope, center = exposure.size_slope, ratio.mean()
    if np.average(~claimed, weights=rows.weight) < _FEWEST_ZEROS:
        # The variance of the sum is its mean times twice the mean of an exponential claim.
        excess = (rows.y - means) ** 2 / np.exp(slope * ratio)
        return max(
            float(rows.weight @ excess / (rows.weight @ means)) / 2, 1e-6 * means.min()
        ), slope
    weight, design = rows.weight, np.array([np.ones(len(rows)), ratio - center])

    def loss(point: Array) -> tuple[float, Array]:
        counts = (means * np.exp(-point @ design)).clip(max=500)
        likelihood = np.where(claimed, np.log(-np.expm1(-counts)), -counts)
        slopes = np.where(claimed, 1 / exprel(counts), -counts)
        off = (point - [point[0], 0.5]) / _SLOPE_DEVIATION
        return off @ off / 2 - weight @ likelihood, off / _SLOPE_DEVIATION + design @ (
            weight * slopes
        )

    start = np.log(np.average(rows.y[claimed], weights=weight[claimed]))
    bounds = [(start - 10, start + 10), (0, 1.5) if free else (slope, slope)]
    level, slope = minimize(loss, [start, slope], jac=True, bounds=bounds).x
    return float(np.exp(level - slope * center)), float(slope)


def _with_claims(exposure: Exposure, risks: Risks, step: float) -> Exposure:
    """Claims of a geometric number of steps on a lattice, and else shaped as lone claims are."""
    rows, size = risks.rows, _size(exposure, risks, free=False)[0]
    shares = ((np.arange(4000) + 0.5) / 4000) ** 3  # Beyond each value, and dense in the tail.
    values, weight = -np.log(shares), shares ** (2 / 3)
    if step:
        few_zeros = np.average(rows.y == 0, weights=rows.weight) < _FEWEST_ZEROS
        steps = max(size / step + 0.5 * few_zeros, 1 + 1e-9)
        values, size = 1 + np.floor(np.log(shares) / np.log1p(-1 / steps)), step
    else:
        sizes = replace(exposure, size=size).sizes(risks.of_size)
        counts = exposure.means(rows.X, risks.of_mean) / sizes
        lone = (rows.y > 0) & (counts < _LONE_COUNT)
        if lone.sum() >= _FEWEST_LONE_CLAIMS:
            values = _claim_quantiles(rows[lone], sizes[lone], shares)
        values /= np.average(values, weights=weight)
    amounts = amount_grid(float(np.average(values, weights=weight)), bool(step))
    below, share = spread(amounts, values)
    chances = np.bincount(
        np.r_[below, below + 1], np.r_[weight * (1 - share), weight * share], len(amounts)
    )
    claims = CompoundPoisson(amounts, chances / chances.sum(), bool(step))
    return replace(exposure, size=size, claims=claims)


def _claim_quantiles(rows: Rows, sizes: Array, shares: Array) -> Array:
    """The claims, in units of ``sizes``, with these shares beyond. The top tenth is Pareto."""
    claims = rows.y / sizes
    values = weighted.quantile(claims, rows.weight, 1 - shares)
    threshold = weighted.quantile(claims, rows.weight, 0.9)
    if len(rows) >= _FEWEST_TAIL_CLAIMS and (beyond := claims > threshold).any():
        shape, size = fit_pareto(claims[beyond] - threshold, rows.weight[beyond])
        depth = np.log(0.1 / shares[shares < 0.1])
        tail = threshold + size * depth * exprel(shape * depth)
        values[shares < 0.1] = np.minimum(tail, upper_limit(rows.y) / np.median(sizes))
    return values
