"""One model for every series, every step ahead and every level."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from itl_dist.data.rows import Roles, Source
from itl_dist.data.sources.memory import has_names, is_collection, to_table
from itl_dist.data.sources.view import View
from itl_dist.data.spelling import match_names
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.inputs import labelled_source
from itl_dist.estimators.storable import (
    StorableEstimator,
    arguments_of,
    executor_for,
    job_for,
    target_for,
)
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.columns import MissingPeriods, SeriesSettings
from itl_dist.forecasting.explanations import explain, explanation_columns
from itl_dist.forecasting.forecaster import Ahead, Forecaster
from itl_dist.forecasting.orders import ANSWERS, lead_time_demand
from itl_dist.forecasting.scores import scores_of
from itl_dist.forecasting.tables import forecast_known_rows
from itl_dist.forecasting.trials import segments_of
from itl_dist.forecasting.updating import updated
from itl_dist.inference import answers
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.predictor import Predictor, check_levels, default_level
from itl_dist.inference.schema import with_schema
from itl_dist.model.target_scale import Bounds
from itl_dist.model.tasks.columns import Signs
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
    frequency : str
        A pandas offset, such as "D", "B", "W" or "MS". The rows of each period are added up. By
        default it is found from the times, with any weekends or nights that have no rows closed.
    missing_periods : {"auto", "zero", "unknown"}
        What a period with no row means. "auto" reads it as zero if the table lists only sales.
    holidays : str
        A country of the package holidays, such as "DE" or "DE-BY", or a column of such codes.
    censored_column : str
        A column that is true where demand was at least the target, as in a stock-out. It is not
        needed to forecast.
    monotonic_cst : dict
        -1 for each known column that may never raise a forecast, such as a price, and 1 for each
        that may never lower it.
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
    frequency: str | None = None
    missing_periods: MissingPeriods = "auto"
    holidays: str | None = None
    censored_column: str | None = None
    monotonic_cst: Signs | None = None
    bounds: Bounds | None = None
    level: float | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, client: "Client | None" = None
    ) -> Self:
        """Fit on this process's threads, or with a Dask ``client`` on its workers.

        A row counts by its ``sample_weight``. One of weight 0 is a period of unknown demand.
        """
        from itl_dist.forecasting.fitting.fit import fit_forecaster  # Loading does without it.

        series = series_settings(self)
        X, y = _named(X), target_for(self, y)
        with labelled_source(X, y, sample_weight, Settings(), client, every_row=True) as (
            source,
            roles,
        ):
            model = fit_forecaster(job_for(self, source, roles, executor_for(self, client)), series)
        dropped_rows(model.summary["dropped_rows"]).warn()
        return self._adopt(with_schema(model, model.readable_columns, True, arguments_of(self)))

    def update(self, X: Any, y: Any, *, client: "Client | None" = None) -> Self:
        """Move the origin to the last of these rows, with no refit. Older rows are corrections."""
        with self._history_rows(X, y, None, client) as rows:
            self._model = updated(self._fitted(), *rows, executor_for(self, client), Monitor())
        return self

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, *, by: str | Sequence[str] | None = None
    ) -> dict[str, Any]:
        """The scores that ``itl evaluate --json`` prints, on rows after the origin, which stays.

        ``by`` names the series columns or fixed columns that make the segments.
        """
        model = self._fitted()
        with self._history_rows(X, y, sample_weight, None) as rows:
            forecasts, panel = forecast_known_rows(
                model, *rows, executor_for(self, None), Monitor()
            )
        return scores_of(forecasts, segments_of(model, panel, _listed(by)))

    @AnswerMethod()
    def future(self) -> pd.DataFrame:
        """The keys and times of the next horizon. Add the known columns, and it can be forecast."""
        return pd.DataFrame(self._fitted().future().to_pandas())

    @AnswerMethod(over="levels")
    def predict(self, X: Any, levels: ArrayLike | None = None) -> Array:
        """Quantiles (n,) at one level, or (n, k) at levels of shape (k,) or (n, k)."""
        matrix, asked = self._fitted().matrix(self._read(X)), self._levels(levels)
        predictor = self._predictor()
        if asked.ndim == 2:
            if len(asked) != len(matrix):
                raise InputError(f"X has {len(matrix):,} rows, but levels has {len(asked):,}")
            return predictor.map(predictor.model.answer, matrix, asked)
        found = predictor.answer(matrix, np.atleast_1d(asked))
        return found if asked.ndim else found[:, 0]

    @AnswerMethod(column="mean", work="integrals")
    def predict_mean(self, X: Any) -> Array:
        """The mean (n,) of each row. Unlike quantiles, means add up over series and periods."""
        return scenarios.means(self._fitted(), self._fitted().matrix(self._read(X)))

    @AnswerMethod(column="sample", over="n_samples")
    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draws (n, n_samples), of which each column is one joint scenario of all rows."""
        model = self._fitted()
        ahead = self._read(X)
        seed = answers.seed_for(n_samples, random_state)
        return scenarios.sample(model, ahead, model.matrix(ahead), n_samples, seed)

    @AnswerMethod(work="scenarios")
    def predict_total(
        self,
        X: Any,
        by: str | Sequence[str] | None = None,
        levels: Any = None,
        *,
        n_samples: int = scenarios.TOTAL_SAMPLES,
        random_state: Any = 0,
    ) -> pd.DataFrame:
        """Totals: a row for each value of the columns ``by``, and a column for each level.

        ``by`` may name any columns of X, or fixed ones. A level may be "mean". All totals come from
        one set of scenarios, in each of which the parts add up to the whole.
        """
        model, table, names = self._fitted(), self._table(X), _listed(by)
        groups = scenarios.group_columns(model.with_fixed_columns(table, names), names)
        if (
            given := np.atleast_1d(
                np.array(self._default_level() if levels is None else levels, object)
            )
        ).ndim > 1 or not given.size:
            raise InputError(f"levels must be a number or of shape (k,), not {given.shape}")
        asked = [level if level == "mean" else float(self._levels(level)) for level in given]
        ahead, seed = self._read(table), answers.seed_for(n_samples, random_state)
        return scenarios.totals(model, ahead, model.matrix(ahead), groups, asked, n_samples, seed)

    @AnswerMethod(work="scenarios")
    def predict_lead_time(
        self,
        plan: Any,
        X_future: Any = None,
        *,
        n_samples: int = scenarios.TOTAL_SAMPLES,
        random_state: Any = 0,
    ) -> pd.DataFrame:
        """The plan, with each lead time's ``mean`` demand and the ``quantity`` that covers it.

        Parameters
        ----------
        plan : table
            The series columns, ``lead_time`` in periods after the origin, and ``service_level``:
            the chance that the quantity is enough, such as 0.95. Other columns are kept.
        X_future : table
            The rows of those periods, if any column is known in advance. Other rows are ignored.
        """
        table, future = _whole_table(plan), None if X_future is None else self._table(X_future)
        seed = answers.seed_for(n_samples, random_state)
        found, notices = lead_time_demand(self._stored(), table, future, n_samples, seed)
        notices.warn()
        frame = plan if isinstance(plan, pd.DataFrame) else pd.DataFrame(table.to_pandas())
        return frame.assign(**dict(zip(ANSWERS, found.T, strict=True)))

    @AnswerMethod(work="explanations")
    def explain(self, X: Any, level: float | str | None = None) -> pd.DataFrame:
        """A "base", "history", "calendar" and each known column, which add up to each row's answer.

        ``level`` is a number or "mean", and by default that of `predict`. The base is the average
        series' answer over the horizon, and history takes it to this series' own. Calendar is how
        this period differs from that, and each column gets the effect of leaving its usual value.
        """
        model = self._fitted()
        function, notices = answers.quantity(
            model.model, self._default_level() if level is None else level
        )
        notices.warn()
        values = explain(model, self._read(X), function)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, explanation_columns(model))

    def _task_options(self) -> tuple[str, ...]:
        """Stock-outs are filled in before the task sees any row."""
        return tuple(name for name in super()._task_options() if name != "censored_column")

    def _default_level(self) -> float:
        return default_level(self._stored())

    def _levels(self, levels: ArrayLike | None) -> Array:
        asked, notices = check_levels(self._stored(), levels)
        notices.warn()
        return asked

    def _predictor(self) -> Predictor:
        return dataclasses.replace(Predictor.of(self._stored()), threads=thread_count(self.n_jobs))

    def _table(self, X: Any) -> pa.Table:
        """X, in which the model's columns have their names in training."""
        model, table = self._fitted(), _whole_table(X)
        found = _origins(table.column_names, model.inputs.names, model.columns.fixed)
        names = {given: name for name, given in found.items()}
        return table.rename_columns([names.get(name, name) for name in table.column_names])

    def _read(self, X: Any) -> Ahead:
        ahead, notices = self._stored().read(self._table(X))
        notices.warn()
        return ahead

    @contextmanager
    def _history_rows(
        self, X: Any, y: Any, weight: Any, client: "Client | None"
    ) -> Iterator[tuple[Source, Roles]]:
        model, X, y = self._fitted(), _named(X), target_for(self, y)
        with labelled_source(X, y, weight, Settings(), client, every_row=True) as (source, roles):
            needed = [column.name for column in model.training_columns]
            origins = _origins(roles.inputs, needed, model.columns.fixed)
            origins |= {name: name for name in (roles.target, roles.weight) if name}
            yield View(source, origins, {}, ()), roles


def rows_of(estimator: InfiniteForecaster, X: Any) -> tuple[Forecaster, Ahead]:
    """The fitted model, and some rows to forecast as it reads them."""
    return estimator._stored(), estimator._read(X)


def series_settings(forecaster: InfiniteForecaster) -> SeriesSettings:
    """The forecaster's arguments about its series, if they and the time column are given."""
    values = arguments_of(forecaster)
    if values["horizon"] is None:
        raise InputError("horizon: say how many periods to forecast (--horizon)")
    if values["time_column"] is None:
        raise InputError("time_column: name the column of times (--time)")
    return SeriesSettings(
        values["horizon"],
        values["series_columns"] or [],
        values["past_columns"] or [],
        values["frequency"],
        values["missing_periods"],
        values["holidays"],
        values["censored_column"],
    )


def _origins(
    given: Sequence[str], needed: Sequence[str], optional: Sequence[str]
) -> dict[str, str]:
    """The given name of each needed column, and of each optional one that is there."""
    return dict(zip(needed, match_columns(given, needed), strict=True)) | match_names(
        given, optional
    )


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _named(X: Any) -> Any:
    if not has_names(X := from_dicts(X)):
        raise InputError("a forecaster needs a table with named columns, such as a data frame")
    return X


def _whole_table(X: Any) -> pa.Table:
    X = _named(X)
    return to_table(X.compute() if is_collection(X) else X)
