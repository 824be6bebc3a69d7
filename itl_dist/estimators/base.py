"""What every task family's estimator shares: fitting, and answering at any level."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from itl_dist._util.errors import InputError
from itl_dist._util.notices import dropped_rows
from itl_dist._util.records import Array
from itl_dist._util.threads import thread_count
from itl_dist.calibration.fresh import CALIBRATION_ROWS, recalibrate
from itl_dist.data.rows import Rows
from itl_dist.data.sources.memory import has_names, is_collection
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.inputs import labelled_source
from itl_dist.estimators.mapping import RowMap
from itl_dist.estimators.storable import (
    StorableEstimator,
    arguments_of,
    executor_for,
    job_for,
    target_for,
)
from itl_dist.estimators.targets import (
    for_each_target,
    one_below_another,
    side_by_side,
    stacked,
)
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.draw import draw_rows
from itl_dist.inference.effects import check_effect_levels, rate_table
from itl_dist.inference.explanations import explainer_for
from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
from itl_dist.inference.predictor import Predictor, check_levels
from itl_dist.inference.representatives import SAMPLE_ROWS
from itl_dist.inference.schema import Schema, with_schema
from itl_dist.inference.shapley import ORDERS, explanation_columns
from itl_dist.model.fitted import Model, single_rows
from itl_dist.model.joint import JointModel
from itl_dist.settings import Settings

if TYPE_CHECKING:
    from distributed import Client


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class InfiniteEstimator(StorableEstimator[Model | JointModel]):
    """One model h(x)(θ) for every level θ of a task family.

    A subclass is a dataclass. Each field that it adds is an option of its ``task_type``.
    """

    level: float | None = None

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, client: "Client | None" = None
    ) -> Self:
        """Fit one model for every level.

        Parameters
        ----------
        X : table
            A NumPy array, a pandas or Polars frame, an Arrow table, a Dask array or frame, a dict
            of columns, a dict for one row, or a list of such dicts.
        y : array (n,)
            Rows with no target are dropped and counted. Level sets need no target, and quantiles
            take several, as an array or a frame (n, targets).
        sample_weight : array (n,)
            The rows' weights; equal by default. Counts of grouped rows stand for the raw rows.
        client : distributed.Client
            Fit on this client's workers. By default, the fit runs on this process's threads.
        """
        from itl_dist.training.fit import fit  # Loading and predicting do without it.

        X, target = from_dicts(X), target_for(self, y)
        with labelled_source(X, target, sample_weight, self, client) as (source, roles):
            model = fit(job_for(self, source, roles, executor_for(self, client)))
        columns = [it for it in source.columns if it not in (*roles.target_names, roles.weight)]
        dropped_rows(model.summary["dropped_rows"]).warn()
        return self._adopt(with_schema(model, columns, has_names(X), arguments_of(self)))

    @AnswerMethod(over="levels")
    @for_each_target(stacked)
    def predict(self, X: Any, levels: ArrayLike | None = None) -> Array:
        """Answers (n,) at one level, or (n, k) at several. Each is the same as if asked alone.

        Several targets lie on a second axis, as in (n, targets, k), here and in the other methods.

        Parameters
        ----------
        X : table
            Any kind that `fit` takes. Named columns are matched by name. For a Dask collection,
            this and the other methods that answer row by row return a lazy Dask array.
        levels : float or array
            One level, (k,) for all rows, or (n, k) for each row: 100,000 levels at most.
        """
        return self._by_level(X, self._levels(levels), self._single().answer, amounts=True)

    @AnswerMethod(column="raw", over="levels")
    @for_each_target(stacked)
    def predict_raw(
        self, X: Any, levels: ArrayLike | None = None, *, derivative: bool = False
    ) -> Array:
        """h(x)(θ) itself or its derivative in θ: not rearranged, not calibrated."""
        model = self._single()

        def raw(X: Array, at: Array) -> Array:
            values, slope = model.task.raw(model.kernel.raw(X, at))
            return slope * model.kernel.raw(X, at, slope=True) if derivative else values

        return self._by_level(X, self._levels(levels), raw)

    def calibrate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        by: str | int | None = None,
        client: "Client | None" = None,
    ) -> Self:
        """Adjust the answers to fresh rows, which the fit has not seen. h itself stays.

        With ``by``, an input column, they are adjusted within each of its groups too.
        """
        fitted, models = self._fitted(), self._calibrated(X, y, sample_weight, by, client)
        self._model = fitted.with_models(models) if isinstance(fitted, JointModel) else models[0]
        return self

    @for_each_target(lambda each: [model for [model] in each.values()])
    def _calibrated(
        self, X: Any, y: Any, weight: Any, by: str | int | None, client: "Client | None"
    ) -> list[Model]:
        rows = sample_rows(self, X, y, weight, CALIBRATION_ROWS, client=client)
        model, notices = recalibrate(self._single(), rows, by)
        notices.warn()
        return [model]

    @for_each_target(side_by_side)
    def column_importance(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 3,
        client: "Client | None" = None,
    ) -> pd.DataFrame:
        """The rise in loss when one input is shuffled, with a row for each input.

        The frame has a column for each scored level. At most 20,000 rows of X are sampled, and
        each input is shuffled ``n_repeats`` times.
        """
        model = self._single()
        rows = sample_rows(self, X, y, sample_weight, IMPORTANCE_ROWS, client=client)
        rises = permutation_importance(model, rows, n_repeats, self.random_state)
        levels = pd.Index(model.task.score_levels, name="level")
        return pd.DataFrame(rises, pd.Index(model.encoder.names, name="column"), levels)

    @AnswerMethod(work="explanations")
    @for_each_target(side_by_side)
    def explain(
        self,
        X: Any,
        level: float | str | None = None,
        *,
        background: Any = None,
        n_permutations: int = ORDERS,
    ) -> pd.DataFrame:
        """A "base" and each input's Shapley value, which add up to each row's answer.

        The frame's ``attrs["standard_error"]`` has each column's typical sampling error.

        Parameters
        ----------
        level : float, "mean" or "probability"
            What to explain. By default a classifier's probability, or else what `predict` answers.
            Of many classes, that is the probability of each row's likeliest one, unless the level
            names another, as in "probability_cat".
        background : table
            The rows to compare with. By default, the model has stand-ins for its training rows.
        n_permutations : int
            The orders of columns that are sampled for each background row, from 7 inputs on.
        """
        predictor, model = predictor_of(self), model_of(self)
        if background is not None:
            background = sample_rows(self, background, None, None, SAMPLE_ROWS, False)
        explainer, notices = explainer_for(model, level, background, n_permutations)
        X = X.compute() if is_collection(X) else X
        matrix, found = predictor.encode(X)
        (notices + found).warn()
        values, variances = explainer(matrix, predictor.threads)
        index = X.index if isinstance(X, pd.DataFrame) else None
        frame = pd.DataFrame(values, index, explanation_columns(model))
        errors = np.sqrt(variances.sum(axis=0) / max(len(matrix), 1)).tolist()
        frame.attrs["standard_error"] = dict(zip(model.encoder.names, errors, strict=True))
        return frame

    @for_each_target(one_below_another)
    def rate_table(self, X: Any, levels: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """For each value of each input, the mean answer if all rows of X had that value.

        ``levels`` are one or more of those that `explain` takes. For quantiles, "mean" by default.
        """
        model = model_of(self)
        asked, notices = check_effect_levels(model, levels)
        notices.warn()
        sample = sample_rows(self, X, None, sample_weight, SAMPLE_ROWS, labelled=False)
        return rate_table(model, sample, asked)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _single(self) -> Model:
        return single_rows(self._fitted())

    def _adopt(self, model: Model | JointModel) -> Self:
        """Take a fitted model, and set scikit-learn's fitted attributes."""
        schema = Schema.of(model)
        self._model, self._schema = model, schema
        self.n_features_in_ = len(schema.columns)
        self.n_iter_ = max(model.summary["solver"]["iterations"], 1)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.columns, object)
        return self

    def _default_level(self) -> float:
        return self._fitted().task.default_level if self.level is None else self.level

    def _levels(self, levels: ArrayLike | None) -> Array:
        model = self._fitted()
        asked, notices = check_levels(model, self._default_level() if levels is None else levels)
        notices.warn()
        return asked

    def _by_level(
        self,
        X: Any,
        levels: Array,
        function: Callable[[Array, Array], Array],
        amounts: bool = False,
    ) -> Array:
        """``function(encoded rows, levels)``, without the last axis for a single level."""
        if levels.ndim == 2:
            return self._map(X, function, levels, amounts=amounts)
        shared = np.atleast_1d(levels)
        answers = self._map(X, lambda X: function(X, shared), amounts=amounts)
        return answers if levels.ndim else answers[:, 0]

    def _map(
        self,
        X: Any,
        function: Callable[..., Array],
        *per_row: Any,
        numbered: bool = False,
        amounts: bool = False,
    ) -> Array:
        """Apply a function to encoded rows and their arguments; see `RowMap`.

        For a Dask collection, the result is a lazy Dask array.
        """
        row_map = RowMap(predictor_of(self), function, numbered, amounts)
        return row_map.lazy(X, per_row) if is_collection(X) else row_map.now(X, per_row)


# The rest of the package uses estimators through these functions. As methods, they would be public.


def model_of(estimator: InfiniteEstimator) -> Model:
    """The fitted model as it would be stored, with the estimator's present ``level``."""
    return single_rows(estimator._stored())


def predictor_of(estimator: InfiniteEstimator) -> Predictor:
    """The predictor of a fitted estimator, under its present ``unseen`` and ``n_jobs``."""
    model, schema = estimator._fitted(), estimator._schema
    if estimator.unseen != schema.unseen:
        schema = dataclasses.replace(schema, unseen=estimator.unseen)
    return Predictor(model, schema, thread_count(estimator.n_jobs), type(estimator).__name__)


def sample_rows(
    estimator: InfiniteEstimator,
    X: Any,
    y: Any,
    weight: Any,
    limit: int,
    labelled: bool = True,
    client: "Client | None" = None,
) -> Rows:
    """At most ``limit`` encoded rows in random order, with their targets if ``labelled``."""
    predictor, target = predictor_of(estimator), target_for(estimator, y) if labelled else None
    qualifiers = predictor.model.task.label_columns if labelled else ()
    X = from_dicts(X)
    with labelled_source(X, target, weight, Settings(), client) as (source, roles):
        inputs = predictor.schema.match(roles.inputs, has_names(X), predictor.name)
        if roles.other_targets:
            raise InputError(f"y has {len(roles.target_names)} columns, but one target is needed")
        roles = dataclasses.replace(roles, inputs=tuple(inputs)).with_extra(*qualifiers)
        draw = draw_rows(predictor, source, roles, executor_for(estimator, client), limit)
    draw.notices.warn()
    return draw.rows
