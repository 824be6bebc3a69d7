"""Infinite Task Learning: one kernel model for every quantile, cost or outlier share."""

import importlib
from typing import TYPE_CHECKING

from itl_dist._util.errors import ItlError, ItlWarning

__version__ = "0.2.0"

__all__ = [
    "InfiniteCostClassifier",
    "InfiniteExpectileRegressor",
    "InfiniteOneClassSVM",
    "InfiniteQuantileRegressor",
    "InfiniteSVR",
    "ItlError",
    "ItlWarning",
    "load",
]

if TYPE_CHECKING:
    from itl_dist.estimators import (
        InfiniteCostClassifier,
        InfiniteExpectileRegressor,
        InfiniteOneClassSVM,
        InfiniteQuantileRegressor,
        InfiniteSVR,
        load,
    )
else:
    # Imported on first use, so that `itl --help` does not wait for scikit-learn and Numba.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("itl_dist.estimators"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
