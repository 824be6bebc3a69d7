"""What the families and the forecaster share: settings that become a job, and saving."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.threads import thread_count
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.model.fitted import Fitted
from itl_dist.model.tasks import Task
from itl_dist.settings import Settings, checked

if TYPE_CHECKING:
    from distributed import Client

    from itl_dist.training.job import Job

F = TypeVar("F", bound=Fitted)

PREDICT_SETTINGS = ("unseen", "n_jobs", "level")
"""The settings that act when predicting, so that a change needs no new fit."""


class StorableEstimator(Settings, BaseEstimator, Generic[F]):
    """Holds a fitted model and stores it, for the task families and the forecaster alike."""

    task_type: ClassVar[type[Task]]
    _model: F

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model as zarr, at a local path or an fsspec URL, with the settings of its fit.

        Of later changes by ``set_params``, only ``level``, ``unseen`` and ``n_jobs`` are stored.
        """
        from itl_dist.storage.models import save_model  # xarray and zarr are slow to import.

        save_model(self._stored(), path)

    @property
    def summary_(self) -> dict[str, Any]:
        """A description of the fit, with these keys.

        - ``rows``, ``dropped_rows`` and ``seconds``: its size and its duration.
        - ``chosen``: the settings that were tuned.
        - ``solver``: ``iterations``, ``passes``, ``objective`` and ``stop``, which is "converged",
          "max_iter", "time_budget" or "line_search_failed".
        - ``rounds``: the held-out loss as the model grew.
        - ``held_out``: scores on the held-out rows.
        - ``where`` and ``snapshot``: any filter and table version that a command or a flow read.
        """
        return self._fitted().summary

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @classmethod
    def _around(cls, model: F) -> Self:
        """The estimator that stored this model."""
        if unknown := model.summary["settings"].keys() - set(cls._get_param_names()):
            raise StoreError(
                f"the model has the setting {min(unknown)!r}, which needs a newer release of "
                "itl-dist"
            )
        return cls(**checked(cls, model.summary["settings"]))._adopt(model)

    def _task_options(self) -> tuple[str, ...]:
        """The arguments that go to the task."""
        return self.task_type.options

    def _adopt(self, model: F) -> Self:
        self._model = model
        return self

    def _stored(self) -> F:
        """The model with the settings of its fit, but the present `PREDICT_SETTINGS`."""
        model = self._fitted()
        present = checked(type(self), {name: getattr(self, name) for name in PREDICT_SETTINGS})
        _check_level(model.task, present["level"])
        settings = model.summary["settings"] | present
        return model.with_summary(model.summary | {"settings": settings})

    def _fitted(self) -> F:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model


# The rest of the package uses estimators through these functions. As methods, they would be public.


def arguments_of(estimator: BaseEstimator) -> dict[str, Any]:
    """The estimator's arguments as plain values, if all are valid."""
    return checked(type(estimator), estimator.get_params())


def job_for(estimator: BaseEstimator, source: Source, roles: Roles, executor: Executor) -> "Job":
    """The fit that the estimator's arguments describe."""
    from itl_dist.training.job import Job

    values = arguments_of(estimator)
    kind = estimator.task_type
    task = kind.of(**{name: values[name] for name in estimator._task_options() if name in values})
    _check_level(task, values["level"])
    settings = Settings(
        **{field.name: values[field.name] for field in dataclasses.fields(Settings)}
    )
    job = Job(source, roles.with_extra(*task.label_columns), task, settings, executor)
    job.check_settings()
    return job


def _check_level(task: Task, level: float | None) -> None:
    if level is not None:
        task.check_levels(level)


def target_for(estimator: StorableEstimator[Any], y: Any) -> Any:
    """y, which a family with a target requires, and one without ignores."""
    if not estimator.task_type.supervised:
        return None
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    return y


def executor_for(estimator: Settings, client: "Client | None") -> Executor:
    """The client's workers, or else the estimator's threads."""
    if client is None:
        n_jobs = checked(Settings, {"n_jobs": estimator.n_jobs})["n_jobs"]
        return ThreadExecutor(thread_count(n_jobs))
    from itl_dist.executors.cluster import ClusterExecutor

    return ClusterExecutor(client)
