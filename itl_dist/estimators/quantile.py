"""Every quantile from one fit, and the distribution that they make up."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import flags
from itl_dist.data.sources.memory import to_column
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.estimators.targets import for_each_target, stacked
from itl_dist.inference import answers
from itl_dist.inference.schema import Schema
from itl_dist.model.joint import model_for_target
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
    censored_column : str or int
        A yes-or-no column of X, true where the real value is at least the target, as for a
        duration that has not ended. It is no input, and is not needed to predict.
    """

    task_type: ClassVar[type[QuantileTask]] = QuantileTask
    bounds: Bounds | None = None
    target_transform: Transform = "auto"
    huber: bool = False
    monotonic_cst: Signs | None = None
    exposure_column: str | int | None = None
    censored_column: str | int | None = None

    @property
    def targets_(self) -> list[str]:
        """The names of the targets, in the order of the answers."""
        return list(Schema.of(self._fitted()).targets)

    def for_target(self, name: str) -> Self:
        """The estimator of one of several targets, as for a plot or an export."""
        return type(self)(**self.get_params())._adopt(model_for_target(self._fitted(), name))

    @AnswerMethod("distribution", over="coverage")
    @for_each_target(stacked)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The ends (n, 2) of the central interval, at levels (1 ∓ coverage) / 2.

        After `calibrate`, it is widened where need be to hold the split-conformal interval.
        """
        interval, notices = answers.interval(self._single(), coverage, "predict_interval")
        notices.warn()
        return self._map(X, interval, amounts=True)

    @AnswerMethod("mean", "mean", work="integrals")
    @for_each_target(stacked)
    def predict_mean(self, X: Any) -> Array:
        """The mean (n,): the integral of `predict` over all levels."""
        mean = answers.declared(self._single(), "mean", "predict_mean")
        self._single().task.answer_notices(None).warn()
        return self._map(X, mean)

    @AnswerMethod("distribution", "cdf", "y")
    @for_each_target(stacked)
    def cdf(self, X: Any, y: Any) -> Array:
        """P(Y ≤ y), where y is one number, or (n,) or (n, k) by row. A missing y gives NaN."""
        of, y = answers.distribution(self._single(), "cdf"), _targets(y, 2)
        if isinstance(y, np.ndarray):
            self._single().task.answer_notices(y).warn()

        def shares(X: Array, y: Array) -> Array:
            columns = y if y.ndim == 2 else y[:, None]
            return of(X).cdf(columns).reshape(y.shape)

        return self._at_targets(X, y, shares)

    @AnswerMethod("distribution", "crps", work="integrals")
    @for_each_target(stacked)
    def crps(self, X: Any, y: Any) -> Array:
        """Each row's continuous ranked probability score (n,), in the target's units.

        y must be true values. `score` takes censored ones too.
        """
        for name in self._single().task.label_columns:
            if name in getattr(X, "columns", ()) and np.any(flags(to_column(X[name], name), name)):
                raise InputError(f"crps needs true values, but {name!r} marks some as censored")
        of = answers.distribution(self._single(), "crps")
        return self._at_targets(X, _targets(y, 1), lambda X, y: of(X).crps(y))

    @AnswerMethod("distribution", "sample", "n_samples")
    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Independent draws (n, n_samples): `predict` at uniformly random levels.

        Several targets are drawn together, as (n, n_samples, targets), so their sum or their
        largest has the right spread.
        """
        draws = answers.draws(self._fitted(), n_samples, random_state, "sample")
        return self._map(X, draws, numbered=True, amounts=True)

    @AnswerMethod("distribution", "shortfall", "level", "integrals")
    @for_each_target(stacked)
    def expected_shortfall(
        self, X: Any, level: ArrayLike, tail: Literal["upper", "lower"] = "upper"
    ) -> Array:
        """The mean of `predict` over the levels above ``level``, or below it.

        ``level`` takes the shapes that `predict`'s levels do.
        """
        shortfall = answers.shortfall(self._single(), tail, "expected_shortfall")
        if tail == "upper":
            self._single().task.answer_notices(None).warn()
        return self._by_level(X, self._levels(level), shortfall, amounts=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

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
