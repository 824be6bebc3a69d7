"""Matplotlib plots of a fitted estimator. Importing this package imports Matplotlib."""

from itl_dist.reports.explanations import to_shap
from itl_dist.reports.plots import (
    plot_calibration,
    plot_contributions,
    plot_convergence,
    plot_effect,
    plot_fan,
    plot_importance,
    plot_loss,
    plot_rates,
    plot_rounds,
)

__all__ = [
    "plot_calibration",
    "plot_contributions",
    "plot_convergence",
    "plot_effect",
    "plot_fan",
    "plot_importance",
    "plot_loss",
    "plot_rates",
    "plot_rounds",
    "to_shap",
]
