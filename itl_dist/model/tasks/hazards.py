"""Intervals of the target, the likelihood of a hazard in each, and the quantiles that follow."""

from typing import Annotated

import numpy as np
from scipy.special import log_expit, logit, ndtr, ndtri_exp

from itl_dist._util import weighted
from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import invert_rows
from itl_dist.data.privacy import blurred
from itl_dist.model.losses import pointwise, softplus
from itl_dist.model.target_scale import TargetScale

ANCHORS = 49
_UNUSED = 1e6
"""As the number of an anchor's interval: no row gets that far."""
_LARGEST_LOGIT = 20.0
_SLOPES = 0.02, 2.0
"""Limits on the rise of an extrapolated curve, in deviations of the encoded target for each z."""


@pointwise
def hazard_loss(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """The log loss of ending in interval number ``level``, with the chance 1 / (1 + exp(-h)).

    A row has lived through y intervals. If ``width`` is 1, it ended in the last of them. The
    factor turns the mean over the anchors into about half the sum, as a classifier's loss is.
    """
    at_risk = min(max(y - level, 0.0), 1.0)
    ends = width * at_risk if y - level <= 1.0 else 0.0
    value, slope = softplus(h)
    return 24.0 * (at_risk * value - ends * h), 24.0 * (at_risk * slope - ends)


@record("hazard_intervals")
class Intervals:
    """The ``edges`` (m + 1,) of m intervals on the target's scale, and each one's anchor."""

    edges: Annotated[Array, "interval_edge"]
    anchors: Annotated[Array, "interval"]

    @classmethod
    def of(cls, scale: TargetScale, values: Array, ended: Array, weight: Array) -> "Intervals":
        """Intervals that share out the ``ended`` rows, finely in the tails. Ties merge some."""
        ordered, shares = np.sort(values), ndtr(np.linspace(-2.7, 2.7, ANCHORS - 1))
        ends = np.r_[weighted.quantile(values[ended], weight[ended], shares), ordered[-1]]
        edges, anchors = np.unique(cell_ends(scale, blurred(ends, ordered)), return_index=True)
        start = min(scale.first(blurred(ordered[:1], ordered) - scale.step / 2)[0], edges[0] - 1e-3)
        return cls(np.r_[start, edges], anchors)

    @property
    def numbers(self) -> Array:
        """For each anchor, the number of its interval."""
        numbers = np.full(ANCHORS, _UNUSED)
        numbers[self.anchors] = np.arange(len(self.anchors))
        return numbers

    def lived(self, u: Array, ended: Array) -> Array:
        """How many intervals each row has been at risk in. One that ended counts its last whole."""
        whole = np.searchsorted(self.edges[1:], u) + 1
        return np.where(ended, whole, np.interp(u, self.edges, np.arange(len(self.edges))))

    def logits(self, lived: Array, ended: Array, weight: Array) -> Array:
        """The hazards (m,) that ignore the inputs, as log-odds."""
        count = len(self.anchors)
        last = np.minimum(np.ceil(lived), count + 1).astype(np.intp)
        endings = np.bincount(last, weight * ended, count + 2)[1:-1]
        at_risk = np.array([weight @ np.clip(lived - k, 0, 1) for k in range(count)])
        return np.asarray(logit(endings / np.maximum(at_risk, 1e-300)))

    def positions(self, logits: Array) -> Array:
        """Φ⁻¹ of the chance to have ended by each interval's end (n, m), which rises strictly."""
        staying = log_expit(-np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT))
        return np.asarray(-ndtri_exp(np.cumsum(staying, axis=1)))

    def quantiles(self, logits: Array, grid: Array) -> Array:
        """The encoded quantiles (n, G) at the levels Φ(grid), for log-odds (n, m).

        Beyond the outer intervals, a curve goes on with its mean slope over the outer third.
        """
        z, u = self.positions(logits), self.edges[1:]
        if len(u) == 1:
            return np.asarray(u + _SLOPES[0] * (grid - z))
        third = max(len(u) // 3, 1)
        low, high = (
            np.clip((u[b] - u[a]) / np.maximum(z[:, b] - z[:, a], 1e-9), *_SLOPES)[:, None]
            for a, b in ((0, third), (-1 - third, -1))
        )
        inside = np.clip(grid, z[:, :1], z[:, -1:])
        values = np.column_stack([invert_rows(u, z, point.copy()) for point in inside.T])
        values += (grid - inside) * np.where(grid < inside, low, high)
        return np.maximum.accumulate(values, axis=1)


def cell_ends(scale: TargetScale, values: Array) -> Array:
    """The largest u that stands for each value."""
    return scale.last(values + scale.step / 2)


@record("follow_up")
class FollowUp:
    """G(t), the share of rows that are still followed at each of some ``times``.

    ``longest`` is about the largest target, and ``unfinished`` the share that outlasts it.
    """

    times: Annotated[Array, "follow_up_time"]
    shares: Annotated[Array, "follow_up_time"]
    longest: float
    unfinished: float

    @classmethod
    def of(cls, values: Array, ended: Array, weight: Array) -> "FollowUp":
        """Kaplan and Meier's estimates, of the censoring and of the target."""
        distinct, followed = weighted.kaplan_meier(values, ~ended, weight)
        _, lasting = weighted.kaplan_meier(values, ended, weight)
        kept = np.unique(np.searchsorted(distinct, np.quantile(values, np.linspace(0, 1, 129))))
        times = blurred(distinct[kept], np.sort(values))
        return cls(np.sort(times), followed[kept], float(times.max()), float(lasting[-1]))

    def time_followed(self, start: Array, stop: Array) -> Array:
        """For how much of the time from start to stop a row is expected to stay followed."""
        shares = np.r_[1, self.shares] + 1e-6
        totals = np.r_[0, np.cumsum(shares[1:-1] * np.diff(self.times))]

        def integral(t: Array) -> Array:
            k = np.searchsorted(self.times, t)
            before = np.maximum(k - 1, 0)
            return np.asarray(totals[before] + shares[k] * (t - self.times[before]))

        followed = (integral(stop) - integral(start)) / shares[np.searchsorted(self.times, start)]
        return np.asarray(np.clip(followed, 0, np.maximum(stop - start, 0)))
