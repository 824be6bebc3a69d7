"""Infinite Task Learning: one kernel model for every quantile, cost or outlier share."""

from itl_dist.errors import ItlError, ItlWarning
from itl_dist.estimators import load
from itl_dist.estimators.quantile import InfiniteQuantileRegressor

__version__ = "0.1.0"

__all__ = ["InfiniteQuantileRegressor", "ItlError", "ItlWarning", "load"]
