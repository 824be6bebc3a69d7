"""The scikit-learn estimators: one thin class for each task family."""

import os
from typing import cast

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.cost import InfiniteCostClassifier
from itl_dist.estimators.expectile import InfiniteExpectileRegressor
from itl_dist.estimators.forecaster import InfiniteForecaster
from itl_dist.estimators.generic import estimator_for
from itl_dist.estimators.lasso import InfiniteLasso
from itl_dist.estimators.level_set import InfiniteOneClassSVM
from itl_dist.estimators.quantile import InfiniteQuantileRegressor
from itl_dist.estimators.svr import InfiniteSVR
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import JointModel
from itl_dist.model.tasks import TASKS

ESTIMATORS: dict[str, type[InfiniteEstimator]] = {
    estimator.task_type.name: estimator
    for estimator in (
        InfiniteQuantileRegressor,
        InfiniteExpectileRegressor,
        InfiniteCostClassifier,
        InfiniteOneClassSVM,
        InfiniteSVR,
        InfiniteLasso,
    )
}
# The classes above add methods or static types. Any other task gets a generated one.
ESTIMATORS |= {name: estimator_for(task) for name, task in TASKS.items() if name not in ESTIMATORS}
globals().update({estimator.__name__: estimator for estimator in ESTIMATORS.values()})


def load(path: str | os.PathLike[str]) -> InfiniteEstimator | InfiniteForecaster:
    """The fitted estimator at a local path or an fsspec URL, or a registry's current one.

    Loading runs no code from the store. A missing or damaged model raises `ItlError`.
    """
    from itl_dist.storage.registry.resolve import load_current  # zarr is slow to import.

    return estimator_of(load_current(path))


def estimator_of(model: Fitted) -> InfiniteEstimator | InfiniteForecaster:
    """The estimator around a stored model."""
    if isinstance(model, Forecaster):
        return InfiniteForecaster._around(model)
    return ESTIMATORS[model.task.name]._around(cast(Model | JointModel, model))
