"""What every estimator shares: fitting, answering at any level, and saving."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from itl_dist._util.errors import InputError, ItlWarning, StoreError
from itl_dist._util.records import Array
from itl_dist._util.threads import thread_count
from itl_dist.data.rows import Roles, Rows, Source
from itl_dist.data.sources.memory import has_names, is_collection
from itl_dist.estimators.inputs import encode, labelled_source
from itl_dist.estimators.labelled import labelled_rows
from itl_dist.estimators.mapping import RowMap
from itl_dist.executors.base import Executor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.inference.calibration import CALIBRATION_ROWS, recalibrate
from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
from itl_dist.model.fitted import Model
from itl_dist.model.tasks import Task
from itl_dist.training.fit import fit
from itl_dist.training.job import Job
from itl_dist.training.settings import Settings, checked

if TYPE_CHECKING:
    from distributed import Client

MAX_LEVELS = 100_000


class InfiniteEstimator(Settings, BaseEstimator):
    """One model h(x)(θ) for every level θ of a task family.

    A subclass is a dataclass. Each field that it adds is an option of its ``task_type``.
    """

    task_type: ClassVar[type[Task]]

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, client: "Client | None" = None
    ) -> Self:
        """Fit on this process's threads, or with a Dask ``client`` on its workers."""
        with labelled_source(X, self._target(y), sample_weight, self, client) as (source, roles):
            model = fit(self._job(source, roles, self._executor(client)))
        columns = [name for name in source.columns if name not in (roles.target, roles.weight)]
        if dropped := model.summary["dropped_rows"]:
            warnings.warn(f"{dropped:,} rows have no target and were dropped", ItlWarning, 2)
        return self._adopt(model, columns, has_names(X))

    def predict(self, X: Any, levels: ArrayLike | None = None) -> Array:
        """Answers (n,) at one level, or (n, k) at k shared levels or at each row's own (n, k)."""
        model = self._fitted()
        asked = self._levels(levels)
        return self._by_level(X, asked, lambda X, at: model.task.answer(model.curves(X), at))

    def predict_raw(
        self, X: Any, levels: ArrayLike | None = None, *, derivative: bool = False
    ) -> Array:
        """h(x)(θ) itself or its derivative in θ: not rearranged, not calibrated."""
        model = self._fitted()

        def raw(X: Array, at: Array) -> Array:
            values, slope = model.task.raw(model.raw(X, at))
            return slope * model.raw(X, at, slope=True) if derivative else values

        return self._by_level(X, self._levels(levels), raw)

    def calibrate(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, client: "Client | None" = None
    ) -> Self:
        """Adjust the answers to fresh rows, which the fit has not seen. h itself stays."""
        rows = self._draw(X, y, sample_weight, CALIBRATION_ROWS, client=client)
        self._model = self._calibrated(rows)
        return self

    def column_importance(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 3,
        client: "Client | None" = None,
    ) -> pd.DataFrame:
        """The rise in loss when one column is shuffled: a row a column, and a column a level."""
        model = self._fitted()
        rows = self._draw(X, y, sample_weight, IMPORTANCE_ROWS, client=client)
        rises = permutation_importance(model, rows, n_repeats, self.random_state)
        levels = pd.Index(model.task.score_levels, name="level")
        return pd.DataFrame(rises, pd.Index(model.encoder.names, name="column"), levels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model as zarr, at a local path or an fsspec URL."""
        from itl_dist.storage.models import save_model  # xarray and zarr are slow to import.

        save_model(self._stored(), path)

    @property
    def summary_(self) -> dict[str, Any]:
        """An account of the fit: rows, chosen settings, the solver's end, held-out scores."""
        return self._fitted().summary

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _calibrated(self, rows: Rows) -> Model:
        return recalibrate(self._fitted(), rows)

    def _draw(
        self,
        X: Any,
        y: Any,
        weight: Any,
        limit: int,
        labelled: bool = True,
        client: "Client | None" = None,
    ) -> Rows:
        """At most ``limit`` encoded rows in random order, with their targets if ``labelled``."""
        model, target = self._fitted(), self._target(y) if labelled else None
        with labelled_source(X, target, weight, Settings(), client) as (source, roles):
            executor = self._executor(client)
            return labelled_rows(model, source, roles, executor, limit, has_names(X), self.unseen)

    def _target(self, y: Any) -> Any:
        """y, which a family with a target requires, and one without ignores."""
        if y is None and self.task_type.supervised:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return y if self.task_type.supervised else None

    def _job(self, source: Source, roles: Roles, executor: Executor) -> Job:
        """The fit that this estimator's arguments describe."""
        values = checked(type(self), self.get_params())
        shared = {field.name: values.pop(field.name) for field in dataclasses.fields(Settings)}
        return Job(source, roles, self.task_type(**values), Settings(**shared), executor)

    def _executor(self, client: "Client | None") -> Executor:
        if client is None:
            return ThreadExecutor(
                thread_count(checked(Settings, {"n_jobs": self.n_jobs})["n_jobs"])
            )
        from itl_dist.executors.cluster import ClusterExecutor

        return ClusterExecutor(client)

    def _adopt(self, model: Model, columns: list[str], named: bool = True) -> Self:
        """Take a model that was fitted on these columns."""
        summary: dict[str, Any] = model.summary | {"columns": columns, "named_columns": named}
        self._model = dataclasses.replace(model, summary=summary)
        self.n_features_in_, self.n_iter_ = len(columns), max(summary["solver"]["iterations"], 1)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(columns, object)
        return self

    @classmethod
    def _around(cls, model: Model) -> Self:
        """The estimator that stored this model."""
        summary = model.summary
        if unknown := summary["settings"].keys() - set(cls._get_param_names()):
            raise StoreError(
                f"the model has the setting {min(unknown)!r}, which needs a newer release of "
                "itl-dist"
            )
        estimator = cls(**checked(cls, summary["settings"]))
        return estimator._adopt(model, summary["columns"], summary["named_columns"])

    def _stored(self) -> Model:
        """The model, with this estimator's arguments in its summary."""
        model, settings = self._fitted(), checked(type(self), self.get_params())
        return dataclasses.replace(model, summary=model.summary | {"settings": settings})

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    def _levels(self, levels: ArrayLike | None) -> Array:
        task, rows = self._model.task, self._model.summary["rows"]
        asked = task.check_levels(task.default_level if levels is None else levels)
        if asked.ndim > 2 or asked.shape[-1:] == (0,):
            raise InputError(f"levels must be a number, or of shape (k,) or (n, k): {asked.shape}")
        if asked.ndim and asked.shape[-1] > MAX_LEVELS:
            raise InputError(
                f"{asked.shape[-1]:,} levels are more than the {MAX_LEVELS:,} that one call may "
                "ask: for one level a row, give them the shape (n, 1)"
            )
        if (thin := task.thin_levels(asked, rows)).any():
            text = f"level {asked[thin][0]:g} has too few of the {rows:,} training rows beyond it"
            warnings.warn(f"{text}, so its answer is extrapolated", ItlWarning, stacklevel=3)
        return asked

    def _by_level(self, X: Any, levels: Array, function: Callable[[Array, Array], Array]) -> Array:
        """``function(encoded rows, levels)``, without the last axis for a single level."""
        if levels.ndim == 2:
            return self._map(X, function, levels)
        shared = np.atleast_1d(levels)
        answers = self._map(X, lambda X: function(X, shared))
        return answers if levels.ndim else answers[:, 0]

    def _map(
        self, X: Any, function: Callable[..., Array], *per_row: Any, numbered: bool = False
    ) -> Array:
        """Apply a function to encoded rows and their own arguments; see `RowMap`.

        For a Dask collection, the result is a lazy Dask array.
        """
        model = self._fitted()
        encoder = functools.partial(
            encode,
            encoder=model.encoder,
            columns=model.summary["columns"],
            unseen=self.unseen,
            owner=type(self).__name__,
        )
        row_map = RowMap(encoder, function, numbered, thread_count(self.n_jobs))
        return row_map.lazy(X, per_row) if is_collection(X) else row_map.now(X, per_row)
