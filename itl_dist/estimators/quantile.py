"""Every quantile from one fit, and the distribution that they make up."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.estimators.base import InfiniteEstimator, LevelScoreMixin
from itl_dist.inference import answers
from itl_dist.model.target_scale import Bounds
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.quantile import QuantileTask, Transform


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteQuantileRegressor(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """Quantile regression at every level in (0, 1). Answers never cross.

    Intervals, means, probabilities and samples all follow from the quantiles of `predict`.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given: 0.5 by default. A change needs no new fit.
    bounds : (low, high)
        Limits on the answers; either may be None. By default, a target that is never negative
        gets no negative answer.
    target_transform : {"auto", "linear", "log", "asinh", "normal", "none"}
        The scale on which the target is fitted. "none" is linear, and also ignores point masses.
    huber : bool
        Fit M-quantiles. They are not calibrated, and give no intervals, means or samples.
    monotonic_cst : dict or list
        The columns with which answers rise (1) or fall (-1).
    exposure_column : str or int
        The input that says how long each row was at risk.
    """

    task_type: ClassVar[type[QuantileTask]] = QuantileTask
    bounds: Bounds | None = None
    target_transform: Transform = "auto"
    huber: bool = False
    monotonic_cst: Signs | None = None
    exposure_column: str | int | None = None

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The ends (n, 2) of the central interval, at levels (1 ∓ coverage) / 2.

        After `calibrate`, it is widened where need be to hold the split-conformal interval.
        """
        interval, notices = answers.interval(self._fitted(), coverage, "predict_interval")
        notices.warn(stacklevel=2)
        return self._map(X, interval)

    def predict_mean(self, X: Any) -> Array:
        """The mean (n,): the integral of `predict` over all levels."""
        return self._map(X, answers.declared(self._fitted(), "mean", "predict_mean"))

    def cdf(self, X: Any, y: Any) -> Array:
        """P(Y ≤ y), where y is one number, or (n,) or (n, k) by row. A missing y gives NaN."""
        of, y = answers.distribution(self._fitted(), "cdf"), _targets(y, 2)

        def shares(X: Array, y: Array) -> Array:
            columns = y if y.ndim == 2 else y[:, None]
            return of(X).cdf(columns).reshape(y.shape)

        return self._at_targets(X, y, shares)

    def crps(self, X: Any, y: Any) -> Array:
        """Each row's continuous ranked probability score (n,), in the target's units."""
        of = answers.distribution(self._fitted(), "crps")
        return self._at_targets(X, _targets(y, 1), lambda X, y: of(X).crps(y))

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Independent draws (n, n_samples): `predict` at uniformly random levels."""
        draws = answers.draws(self._fitted(), n_samples, random_state, "sample")
        return self._map(X, draws, numbered=True)

    def expected_shortfall(
        self, X: Any, level: ArrayLike, tail: Literal["upper", "lower"] = "upper"
    ) -> Array:
        """The mean of `predict` over the levels above ``level``, or below it.

        ``level`` takes the shapes that `predict`'s levels do.
        """
        shortfall = answers.shortfall(self._fitted(), tail, "expected_shortfall")
        return self._by_level(X, self._levels(level), shortfall)

    def _at_targets(self, X: Any, y: Any, function: Any) -> Array:
        if y.ndim == 0:
            return self._map(X, lambda X: function(X, np.full(len(X), y)))
        return self._map(X, lambda X, y: function(X, np.asarray(y, np.float64)), y)


def _targets(y: Any, most_axes: int) -> Any:
    """Values of the target as floats. A Dask collection stays as it is."""
    if y is None:
        raise InputError("y must hold numbers, not None")
    if not hasattr(y, "__dask_graph__"):
        try:
            y = np.asarray(y, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold numbers: {error}") from None
    if y.ndim > most_axes or (y.ndim == 2 and y.shape[1] == 0):
        shapes = "(n,) or (n, k)" if most_axes == 2 else "(n,)"
        raise InputError(f"y must be a number, or of shape {shapes}, not {y.shape}")
    return y
