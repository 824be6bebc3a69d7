"""Matplotlib plots of a fitted estimator. Importing this package imports Matplotlib."""

from itl_dist.reports.plots import (
    plot_calibration,
    plot_convergence,
    plot_fan,
    plot_importance,
    plot_loss,
    plot_rates,
)

__all__ = [
    "plot_calibration",
    "plot_convergence",
    "plot_fan",
    "plot_importance",
    "plot_loss",
    "plot_rates",
]
