"""The regression's coefficients: a robust ridge fit, whose penalties spans of time choose."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.forecasting.clock import DAY_SECONDS
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.around_local import AroundLocal
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.past import mean_of
from itl_dist.forecasting.features.regression import Regression
from itl_dist.forecasting.features.scaling import LARGEST
from itl_dist.forecasting.fitting.examples import Examples, targets_and_weights
from itl_dist.forecasting.panel import Panel

_FOLDS = 5
_PENALTIES = 10.0 ** np.array([1, 2, 3, 4, 5, 6, 7, 12])
_HUBER, _SKEWED_HUBER = 1.0, 5.0
"""Residuals beyond so many errors count by their size. Skewed targets need nearly their mean."""
_LEAST_GAIN = 0.003
_REWEIGHTINGS = 4
_MOST_CATEGORIES, _MOST_FIELDS, _MOST_CONTINUOUS = 32, 64, 6
"""Of the known fields that have terms. The kernel model reads all."""


def blank_regression(columns: TableColumns, sample: Panel, ordered: tuple[int, ...]) -> Regression:
    """The terms that the known columns allow. Those in ``ordered`` are left to the kernel model."""
    deviations, continuous = np.zeros(len(columns.known.fields)), []
    within_day = (columns.clock.seconds or np.inf) < DAY_SECONDS
    for k, field in enumerate(columns.known.fields[:_MOST_FIELDS]):
        if k in (*ordered, *columns.fixed_fields) or field.categories > _MOST_CATEGORIES:
            continue
        values = sample.columns[k].astype(np.float64)
        moves = (values - mean_of(values.T)[:, None]).ravel()
        deviations[k] = 1 if field.categories else np.sqrt(np.nan_to_num(mean_of(moves**2)))
        if (
            deviations[k]
            and within_day
            and not field.categories
            and len(np.unique(values[:, -1000:])) > 50
        ):
            continuous.append(k)
    known = np.nan_to_num(sample.columns[: len(deviations)])
    flags = np.flatnonzero(((known == 0) | (known == 1)).all(axis=(1, 2))).tolist()
    return Regression(
        deviations, tuple(continuous[:_MOST_CONTINUOUS]), tuple(flags), np.empty((1, 0))
    )


def fit_regression(examples: Examples, threads: int) -> AroundLocal:
    """The examples' features, with coefficients for each fold and for later periods."""
    features = examples.features
    pieces = list(
        ordered_map(partial(_rows, features), examples.queries(0, examples.rows), threads)
    )
    widths = pieces[0][0]
    terms, y, weights, periods = (
        np.concatenate(each) for each in list(zip(*pieces, strict=True))[1:]
    )
    ends = np.unique(np.quantile(periods, np.arange(1, _FOLDS + 1) / _FOLDS, method="lower"))
    folds = np.searchsorted(ends, periods)
    parts = [
        (terms[rows], y[rows], weights[rows] / weights.mean())
        for rows in folds == np.arange(len(ends))[:, None]
    ]
    del terms, pieces
    coefficients, penalties = np.zeros(sum(widths)), np.full(len(widths), _PENALTIES[1])
    huber = _HUBER if features.scaling == "levels" else _SKEWED_HUBER
    for sweep in range(_REWEIGHTINGS):
        grams = np.array(list(ordered_map(partial(_gram, huber, coefficients), parts, threads)))
        if sweep == _REWEIGHTINGS - 2:
            penalties = _chosen_penalties(grams, widths, penalties, 1 + bool(features.local.year))
        coefficients = _ridge(grams.sum(axis=0), np.repeat(penalties, widths))
    each = [_ridge(grams.sum(axis=0) - gram, np.repeat(penalties, widths)) for gram in grams]
    ends[-1] = examples.panel.origin
    fitted = replace(
        features.regression,
        coefficients=np.array([*each, coefficients]),
        fold_ends=tuple(ends.tolist()),
    )
    return replace(features, regression=fitted)


def without_folds(features: AroundLocal) -> AroundLocal:
    """The features as a model keeps them."""
    last = features.regression.coefficients[-1:]
    return replace(
        features, regression=replace(features.regression, coefficients=last, fold_ends=())
    )


def _rows(features: AroundLocal, queries: Queries) -> tuple[list[int], Array, Array, Array, Array]:
    found, (y, weights) = features.estimate(queries), targets_and_weights(queries)
    errors = ((y - found.local["forecast"]) / found.local["error"]).clip(-LARGEST, LARGEST)
    widths = [block.shape[1] for block in found.terms]
    return widths, np.hstack(found.terms), errors, weights, queries.periods


def _gram(huber: float, coefficients: Array, part: tuple[Array, Array, Array]) -> Array:
    """Σ w [terms, y]ᵀ [terms, y], under Huber's weights for the residuals of some coefficients."""
    terms, y, weights = part
    roots = np.sqrt(weights / np.maximum(np.abs(y - terms @ coefficients) / huber, 1))
    rows = np.column_stack([terms, y]) * roots[:, None]
    return np.asarray(rows.T @ rows)


def _ridge(gram: Array, penalties: Array) -> Array:
    # Scaled to a unit diagonal, since the penalties differ by many orders.
    scale = (gram.diagonal()[:-1] + penalties) ** -0.5
    matrix = (gram[:-1, :-1] + np.diag(penalties)) * np.outer(scale, scale)
    return np.asarray(scale * solve(matrix, scale * gram[:-1, -1], assume_a="pos"))


def _chosen_penalties(grams: Array, widths: list[int], penalties: Array, doubted: int) -> Array:
    """For one block after another, the penalty under which the folds predict one another best.

    The first ``doubted`` blocks only amend the local forecast, and must clearly earn a smaller one.
    """
    total, penalties = grams.sum(axis=0), penalties.copy()

    def loss(block: int, penalty: float) -> float:
        penalties[block] = penalty
        each = (np.r_[_ridge(total - gram, np.repeat(penalties, widths)), -1] for gram in grams)
        return float(sum(found @ gram @ found for found, gram in zip(each, grams, strict=True)))

    for block in [*range(len(widths)), 0]:
        losses = np.array([loss(block, penalty) for penalty in _PENALTIES])
        margin = _LEAST_GAIN if block < doubted else 0
        penalties[block] = _PENALTIES[losses <= losses.min() * (1 + margin)][-1]
    return penalties
