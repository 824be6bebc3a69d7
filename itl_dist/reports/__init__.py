"""Matplotlib plots of a fitted estimator. Importing this package imports Matplotlib."""

from itl_dist.reports.explanations import to_shap
from itl_dist.reports.plots import (
    plot_calibration,
    plot_confusion,
    plot_contributions,
    plot_convergence,
    plot_effect,
    plot_fan,
    plot_importance,
    plot_loss,
    plot_path,
    plot_rates,
    plot_rounds,
    plot_survival,
)

__all__ = [
    "plot_calibration",
    "plot_confusion",
    "plot_contributions",
    "plot_convergence",
    "plot_effect",
    "plot_fan",
    "plot_importance",
    "plot_loss",
    "plot_path",
    "plot_rates",
    "plot_rounds",
    "plot_survival",
    "to_shap",
]
