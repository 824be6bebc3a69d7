"""One model for every series, every step ahead and every level."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from itl_dist._util.errors import InputError
from itl_dist._util.notices import dropped_rows
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist._util.threads import thread_count
from itl_dist.data.columns import match_columns
from itl_dist.data.sources.memory import has_names, is_collection, to_table
from itl_dist.data.sources.view import View
from itl_dist.estimators.base import (
    StorableEstimator,
    arguments_of,
    executor_for,
    job_for,
    target_for,
)
from itl_dist.estimators.inputs import labelled_source
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.columns import SeriesSettings
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.reading import updated
from itl_dist.inference import answers
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.predictor import Predictor, check_levels
from itl_dist.inference.schema import with_schema
from itl_dist.model.target_scale import Bounds
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

FORECAST = "forecast"
"""The name that selects a forecaster, in ``--task`` and ``model.task``."""
MAX_HORIZON = 1000

Names = Annotated[
    list[str] | None, BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class InfiniteForecaster(StorableEstimator[Forecaster]):
    """Quantiles of the next ``horizon`` periods of many series, and joint scenarios of them.

    ``X`` is a long table with a row for each series and time. Its other columns must be known in
    advance, unless they are among ``past_columns``.

    Parameters
    ----------
    horizon : int
        The number of periods ahead, up to 1,000. It and ``time_column`` are required.
    series_columns : list of str
        The columns that tell series apart. By default there is one series.
    past_columns : list of str
        The columns that are not known in advance.
    level : float
        The level of `predict` when none is given: 0.5 by default. A change needs no new fit.
    bounds : (low, high)
        Limits on the answers; either may be None. By default, a target that is never negative
        gets no negative answer.
    """

    task_type: ClassVar[type[QuantileTask]] = QuantileTask
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)] | None = None
    series_columns: Names = None
    past_columns: Names = None
    bounds: Bounds | None = None
    level: float | None = None

    def fit(self, X: Any, y: Any, *, client: "Client | None" = None) -> Self:
        """Fit on this process's threads, or with a Dask ``client`` on its workers."""
        from itl_dist.forecasting.fitting.fit import fit_forecaster  # Loading does without it.

        series = series_settings(self)
        X, y = _named(X), target_for(self, y)
        with labelled_source(X, y, None, Settings(), client) as (source, roles):
            job = job_for(self, source, roles, executor_for(self, client))
            model = fit_forecaster(job, series)
        dropped_rows(model.summary["dropped_rows"]).warn(stacklevel=2)
        return self._adopt(with_schema(model, model.inputs.names, True, arguments_of(self)))

    def update(self, X: Any, y: Any, *, client: "Client | None" = None) -> Self:
        """Move the origin to the last of these rows, with no refit. Older rows are corrections."""
        model = self._fitted()
        X, y = _named(X), target_for(self, y)
        with labelled_source(X, y, None, Settings(), client) as (source, roles):
            needed = [column.name for column in model.training_columns]
            origins = dict(zip(needed, match_columns(roles.inputs, needed), strict=True))
            view = View(source, origins | {str(roles.target): str(roles.target)}, {}, ())
            self._model = updated(model, view, roles, executor_for(self, client), Monitor())
        return self

    def future(self) -> pd.DataFrame:
        """The keys and times of the next horizon. Add the known columns, and it can be forecast."""
        return pd.DataFrame(self._fitted().future().to_pandas())

    def predict(self, X: Any, levels: ArrayLike | None = None) -> Array:
        """Quantiles (n,) at one level, or (n, k) at levels of shape (k,) or (n, k)."""
        predictor, _, matrix = self._encode(X)
        asked = self._levels(levels)
        if asked.ndim == 2:
            if len(asked) != len(matrix):
                raise InputError(f"X has {len(matrix):,} rows, but levels has {len(asked):,}")
            return predictor.map(predictor.model.answer, matrix, asked)
        found = predictor.answer(matrix, np.atleast_1d(asked))
        return found if asked.ndim else found[:, 0]

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draws (n, n_samples), of which each column is one joint scenario of all rows."""
        _, table, matrix = self._encode(X)
        seed = answers.seed_for(n_samples, random_state)
        return scenarios.sample(self._fitted(), table, matrix, n_samples, seed)

    def predict_total(
        self,
        X: Any,
        by: str | Sequence[str] | None = None,
        levels: ArrayLike | None = None,
        *,
        n_samples: int = scenarios.TOTAL_SAMPLES,
        random_state: Any = 0,
    ) -> pd.DataFrame:
        """Quantiles of totals: a row for each value of the columns ``by``, and a column a level."""
        X = _whole_table(X)
        groups = scenarios.group_columns(X, [by] if isinstance(by, str) else list(by or ()))
        _, table, matrix = self._encode(X)
        if (asked := np.atleast_1d(self._levels(levels))).ndim > 1:
            raise InputError(f"levels must be a number or of shape (k,), not {asked.shape}")
        seed = answers.seed_for(n_samples, random_state)
        return scenarios.totals(self._fitted(), table, matrix, groups, asked, n_samples, seed)

    def _levels(self, levels: ArrayLike | None) -> Array:
        asked, notices = check_levels(self._stored(), levels)
        notices.warn(stacklevel=3)
        return asked

    def _encode(self, X: Any) -> tuple[Predictor, pa.Table, Array]:
        """The predictor, the inputs under their names in training, and their matrix."""
        predictor = Predictor.of(self._stored())
        predictor = dataclasses.replace(predictor, threads=thread_count(self.n_jobs))
        table, names = _whole_table(X), predictor.schema.inputs
        table = table.select(match_columns(table.column_names, names)).rename_columns(names)
        matrix, notices = predictor.encode_columns(table.columns)
        notices.warn(stacklevel=3)
        return predictor, table, matrix


def series_settings(forecaster: InfiniteForecaster) -> SeriesSettings:
    """The forecaster's arguments about its series, if they and the time column are given."""
    values = arguments_of(forecaster)
    if values["horizon"] is None:
        raise InputError("horizon: say how many periods to forecast (--horizon)")
    if values["time_column"] is None:
        raise InputError("time_column: name the column of times (--time)")
    return SeriesSettings(
        values["horizon"], values["series_columns"] or [], values["past_columns"] or []
    )


def _named(X: Any) -> Any:
    if not has_names(X := from_dicts(X)):
        raise InputError("a forecaster needs a table with named columns, such as a data frame")
    return X


def _whole_table(X: Any) -> pa.Table:
    X = _named(X)
    return to_table(X.compute() if is_collection(X) else X)
