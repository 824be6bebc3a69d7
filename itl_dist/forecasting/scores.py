"""A forecaster's scores: overall, by method, by step and by segment, as plain numbers and lists.

The bias is of the mean, and WAPE and MASE are of the median. The scaled quantile loss is twice the
pinball loss, in MASE's unit. A level's service is the share of targets at or below its answer.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from itl_dist._util.records import Array
from itl_dist.forecasting.features.past import ratio
from itl_dist.forecasting.trials import MODEL, NAIVE, RECENT, Forecasts

BAND = 0.05, 0.95
SERVICE_LEVELS = 0.9, 0.95
TABLES = "by_method", "by_step", "by_segment"
"""The scores that are tables, as lists by column. The first column names the rows."""
_SHARES_OF_DEMAND = "bias", "wape"


def scores_of(forecasts: Forecasts, segments: Mapping[str, Array] | None = None) -> dict[str, Any]:
    """``skill`` is the share of the naive loss that is saved, as is ``recent_skill``."""
    everything, levels = np.zeros(len(forecasts.y), np.intp), forecasts.levels
    below, at_most = _shares(forecasts, MODEL, everything)
    coverage = np.clip(levels, below, at_most)[0]
    overall = _table(forecasts, everything).to_dict("records")[0]
    methods = pd.concat([_measures(forecasts, method, everything) for method in forecasts.methods])
    by_step = _table(forecasts, forecasts.steps)
    for name, method in {"band_coverage": MODEL, "naive_band_coverage": NAIVE}.items():
        ends = np.clip(levels, *_shares(forecasts, method, forecasts.steps))[
            :, np.searchsorted(levels, BAND)
        ]
        by_step[name] = np.diff(ends)[:, 0]
    by_segment = [
        _table(forecasts, labels[forecasts.series]).rename(
            lambda label, name=name: f"{name}: {label}"
        )
        for name, labels in (segments or {}).items()
    ]
    found = {
        "task": "forecast",
        **{name: _plain(value) for name, value in overall.items() if "service" not in name},
        **_skills(overall),
        "coverage_error": float(np.abs(coverage - levels).max()),
        "censored_rows": forecasts.censored,
        "levels": levels.tolist(),
        "coverage": coverage.tolist(),
        "service": at_most[0].tolist(),
        "loss_by_level": np.average(forecasts.losses(), 0, forecasts.weights).tolist(),
        "by_method": _lists(methods.set_axis(list(forecasts.methods)), "method"),
        "by_step": _lists(by_step, "step"),
    }
    return found | ({"by_segment": _lists(pd.concat(by_segment), "segment")} if by_segment else {})


def pooled(folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The scores of several folds as one. Bias and WAPE count by demand, and all else by rows."""
    names = (
        "rows",
        "demand",
        "loss",
        "naive_loss",
        "recent_loss",
        "bias",
        "wape",
        "mase",
        "scaled_quantile_loss",
    )
    overall = _pooled(
        pd.DataFrame([{name: fold[name] for name in names} for fold in folds], [0] * len(folds))
    )
    found = {name: _plain(value) for name, value in overall.to_dict("records")[0].items()}
    found |= _skills(found)
    for name in TABLES:
        if frames := [pd.DataFrame(fold[name]) for fold in folds if name in fold]:
            frame = pd.concat(frames)
            found[name] = _lists(_pooled(frame.set_index(frame.columns[0])), frame.columns[0])
    return found


def _pooled(frame: pd.DataFrame) -> pd.DataFrame:
    def total(values: pd.Series) -> pd.Series:
        return values.groupby(level=0, sort=False).sum()

    found = {name: total(frame[name]) for name in ("rows", "demand")}
    for name, values in frame.drop(columns=list(found)).astype(float).items():
        weights = frame["demand" if name in _SHARES_OF_DEMAND else "rows"] * values.notna()
        found[str(name)] = total(values * weights) / total(weights)
    return pd.DataFrame(found)


def _skills(scores: Mapping[Any, Any]) -> dict[str, float]:
    losses = {"skill": scores["naive_loss"], "recent_skill": scores["recent_loss"]}
    return {
        name: float(1 - scores["loss"] / loss) if loss else 0.0 for name, loss in losses.items()
    }


def _table(forecasts: Forecasts, labels: Array) -> pd.DataFrame:
    """The model's measures and the baselines' losses, with a row for each label."""
    found = _measures(forecasts, MODEL, labels)
    for place, (name, method) in enumerate({"naive_loss": NAIVE, "recent_loss": RECENT}.items()):
        found.insert(3 + place, name, _measures(forecasts, method, labels)["loss"])
    return found


def _measures(forecasts: Forecasts, method: str, labels: Array) -> pd.DataFrame:
    group, names = pd.factorize(labels, sort=True)
    y, answers, units = forecasts.y, forecasts.methods[method], forecasts.units
    at = dict(zip(forecasts.levels, forecasts.quantiles(method).T, strict=True))

    def total(values: Array) -> Array:
        return np.bincount(group, forecasts.weights * np.nan_to_num(values))

    def mean(values: Array) -> Array:
        return ratio(total(values), total(~np.isnan(values)))

    loss = forecasts.losses(method).mean(axis=1)
    error = np.abs(y - at[0.5])
    demand = total(np.abs(y))
    found = {
        "rows": np.bincount(group),
        "demand": demand,
        "loss": mean(loss),
        "bias": ratio(total(answers[:, 0] - y), demand),
        "wape": ratio(total(error), demand),
        "mase": mean(error / units),
        "scaled_quantile_loss": mean(2 * loss / units),
    }
    return pd.DataFrame(
        found | {f"service_{level:g}": mean(1.0 * (y <= at[level])) for level in SERVICE_LEVELS},
        names,
    )


def _shares(forecasts: Forecasts, method: str, labels: Array) -> list[Array]:
    """By label, the shares (labels, levels) of the targets below each answer, and at most it."""
    group = pd.factorize(labels, sort=True)[0]
    y = forecasts.y[:, None]
    answers = forecasts.quantiles(method)
    return [
        np.column_stack([np.bincount(group, forecasts.weights * column) for column in flags.T])
        / np.bincount(group, forecasts.weights)[:, None]
        for flags in (y < answers, y <= answers)
    ]


def _lists(frame: pd.DataFrame, index: str) -> dict[str, list[Any]]:
    columns = {index: frame.index, **dict(frame.items())}
    return {
        str(name): [_plain(value) for value in values.tolist()] for name, values in columns.items()
    }


def _plain(value: Any) -> Any:
    """None for a score that has no value, as WAPE has none without demand."""
    return None if pd.isna(value) else value
