"""Infinite Task Learning: one kernel model for every quantile, cost or outlier share."""

import importlib
from typing import TYPE_CHECKING

from itl_dist._util.errors import ItlError as ItlError
from itl_dist._util.errors import ItlWarning as ItlWarning

__version__ = "0.7.0"

if TYPE_CHECKING:
    from itl_dist.estimators import InfiniteCostClassifier as InfiniteCostClassifier
    from itl_dist.estimators import InfiniteExpectileRegressor as InfiniteExpectileRegressor
    from itl_dist.estimators import InfiniteForecaster as InfiniteForecaster
    from itl_dist.estimators import InfiniteLasso as InfiniteLasso
    from itl_dist.estimators import InfiniteOneClassSVM as InfiniteOneClassSVM
    from itl_dist.estimators import InfiniteQuantileRegressor as InfiniteQuantileRegressor
    from itl_dist.estimators import InfiniteSVR as InfiniteSVR
    from itl_dist.estimators import load as load
else:
    # Imported on first use, so that `itl --help` does not wait for scikit-learn and Numba.
    def __getattr__(name: str) -> object:
        if name in ("__all__", "load") or name.startswith("Infinite"):
            estimators = importlib.import_module("itl_dist.estimators")
            public = {kind.__name__: kind for kind in estimators.ESTIMATORS.values()}
            public |= {"InfiniteForecaster": estimators.InfiniteForecaster, "load": estimators.load}
            if name == "__all__":
                return sorted([*public, "ItlError", "ItlWarning"])
            if name in public:
                return public[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
