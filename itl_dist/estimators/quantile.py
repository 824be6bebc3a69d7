"""Every quantile from one fit, and the distribution that they make up."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.inference.calibration import conformal_reach, fixed_curves, with_scores
from itl_dist.inference.distribution import Distributions
from itl_dist.model.fitted import Model
from itl_dist.model.tasks.quantile import QuantileTask, Transform
from itl_dist.model.tasks.target_scale import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteQuantileRegressor(RegressorMixin, InfiniteEstimator):
    """Quantile regression at every level in (0, 1). Answers never cross.

    Intervals, means, probabilities and samples all follow from the quantiles of `predict`.
    """

    task_type: ClassVar[type[QuantileTask]] = QuantileTask
    bounds: Bounds | None = None
    target_transform: Transform = "auto"
    huber: bool = False

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The ends (n, 2) of the central interval, at levels (1 ∓ coverage) / 2.

        After `calibrate`, it is widened where need be to hold the split-conformal interval.
        """
        model = self._with_distribution("predict_interval")
        if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
            raise InputError(f"coverage must be strictly between 0 and 1, not {coverage!r}")
        reach = model.conformal and conformal_reach(model.conformal, coverage)
        levels = self._levels([(1 - coverage) / 2, (1 + coverage) / 2])

        def interval(X: Array) -> Array:
            own = model.answer(X, levels)
            if reach is None:
                return own
            safe = _conformal_ends(model, X, reach)
            return np.c_[np.minimum(own, safe)[:, 0], np.maximum(own, safe)[:, 1]]

        return self._map(X, interval)

    def predict_mean(self, X: Any) -> Array:
        """The mean (n,): the integral of `predict` over all levels."""
        model = self._with_distribution("predict_mean")
        return self._map(X, lambda X: _distributions(model, X).mean())

    def cdf(self, X: Any, y: Any) -> Array:
        """P(Y ≤ y) for one y, or for each row's own (n,) or (n, k). A missing y gives NaN."""
        model, y = self._with_distribution("cdf"), _targets(y, 2)

        def shares(X: Array, y: Array) -> Array:
            columns = y if y.ndim == 2 else y[:, None]
            return _distributions(model, X).cdf(columns).reshape(y.shape)

        return self._at_targets(X, y, shares)

    def crps(self, X: Any, y: Any) -> Array:
        """Each row's continuous ranked probability score (n,), in the target's units."""
        model = self._with_distribution("crps")
        return self._at_targets(X, _targets(y, 1), lambda X, y: _distributions(model, X).crps(y))

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Independent draws (n, n_samples): `predict` at uniformly random levels."""
        model = self._with_distribution("sample")
        if not isinstance(n_samples, numbers.Integral) or n_samples < 1:
            raise InputError(f"n_samples must be a positive integer, not {n_samples!r}")
        entropy = _entropy(random_state)

        def draws(X: Array, rows: Array) -> Array:
            random = np.random.default_rng([entropy, *rows[:1]])
            return _distributions(model, X).quantile(random.standard_normal((len(X), n_samples)))

        return self._map(X, draws, numbered=True)

    def expected_shortfall(
        self, X: Any, level: ArrayLike, tail: Literal["upper", "lower"] = "upper"
    ) -> Array:
        """The mean of `predict` over the levels above ``level``, or below it.

        ``level`` takes the shapes that `predict`'s levels do.
        """
        model = self._with_distribution("expected_shortfall")
        if tail not in ("upper", "lower"):
            raise InputError(f"tail must be 'upper' or 'lower', not {tail!r}")

        def shortfall(X: Array, levels: Array) -> Array:
            return _distributions(model, X).shortfall(ndtri(levels), tail == "upper")

        return self._by_level(X, self._levels(level), shortfall)

    def _calibrated(self, rows: Rows) -> Model:
        """Also keep the rows' conformal scores."""
        model = self._with_distribution("calibrate")
        fixed = Distributions(fixed_curves(model, rows.X), _task(model).scale)
        scored = with_scores(model, fixed.first(rows.y), fixed.last(rows.y))
        return replace(super()._calibrated(rows), conformal=scored.conformal)

    def _with_distribution(self, method: str) -> Model:
        model = self._fitted()
        if _task(model).huber:
            raise InputError(
                f"{method} needs quantiles, but huber=True fits M-quantiles, which are not the "
                "quantiles of the target: fit with huber=False"
            )
        return model

    def _at_targets(self, X: Any, y: Any, function: Any) -> Array:
        if y.ndim == 0:
            return self._map(X, lambda X: function(X, np.full(len(X), y)))
        return self._map(X, lambda X, y: function(X, np.asarray(y, np.float64)), y)


def _task(model: Model) -> QuantileTask:
    return cast(QuantileTask, model.task)


def _distributions(model: Model, X: Array) -> Distributions:
    return Distributions(model.curves(X), _task(model).scale)


def _conformal_ends(model: Model, X: Array, reach: float) -> Array:
    """[Q(-reach), Q(reach)], or all that the user's bounds allow if no reach is enough."""
    task = _task(model)
    if np.isfinite(reach):
        return Distributions(fixed_curves(model, X), task.scale).quantile(np.array([-reach, reach]))
    low, high = task.bounds or (None, None)
    return np.array([-np.inf if low is None else low, np.inf if high is None else high])


def _entropy(random_state: Any) -> int:
    """A seed from anything that scikit-learn or NumPy takes as one."""
    try:
        own = isinstance(random_state, np.random.Generator)
        return int.from_bytes((random_state if own else check_random_state(random_state)).bytes(16))
    except ValueError as error:
        raise InputError(f"random_state: {error}") from None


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
