"""The scikit-learn estimators: one thin class for each task family."""

import os

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.cost import InfiniteCostClassifier
from itl_dist.estimators.expectile import InfiniteExpectileRegressor
from itl_dist.estimators.level_set import InfiniteOneClassSVM
from itl_dist.estimators.quantile import InfiniteQuantileRegressor
from itl_dist.estimators.svr import InfiniteSVR

ESTIMATORS: dict[str, type[InfiniteEstimator]] = {
    estimator.task_type.name: estimator
    for estimator in (
        InfiniteQuantileRegressor,
        InfiniteExpectileRegressor,
        InfiniteCostClassifier,
        InfiniteOneClassSVM,
        InfiniteSVR,
    )
}


def load(path: str | os.PathLike[str]) -> InfiniteEstimator:
    """The fitted estimator at a local path or an fsspec URL, or a registry's current one."""
    from itl_dist.storage.registry.resolve import (
        load_current,  # xarray and zarr are slow to import.
    )

    model = load_current(path)
    return ESTIMATORS[model.task.name]._around(model)
