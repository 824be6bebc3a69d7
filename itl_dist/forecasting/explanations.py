"""Why a forecast is what it is, in the words of the user's columns.

With every known column at its usual value for the series, the "base" is the mean answer of all
series over the horizon, "history" is how far this series' mean is from that, and "calendar" how far
this period is from the series' mean. The known columns share the rest as Shapley values.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from itl_dist._util.records import Array
from itl_dist.forecasting.forecaster import Ahead, Forecaster
from itl_dist.model.fitted import chunks

PARTS = "base", "history", "calendar"
_BASE_ROWS = 10_000
_EXACT_COLUMNS = 4
_ORDERS = 4


def explanation_columns(forecaster: Forecaster) -> list[str]:
    """The parts, then the known columns. One that is named like a part is marked as a column."""
    return [
        *PARTS,
        *(f"{name} (column)" if name in PARTS else name for name in forecaster.columns.known.names),
    ]


def explain(forecaster: Forecaster, ahead: Ahead, function: Callable[[Array], Array]) -> Array:
    """The `explanation_columns` (n, columns), which add up to a function of the rows' matrix."""

    def answers(rows: Ahead) -> Array:
        return np.concatenate([[], *map(function, chunks(forecaster.matrix(rows)))])

    keys, horizon = forecaster.history.keys, forecaster.horizon
    base = answers(_usual(forecaster, keys[:: -(-len(keys) * horizon // _BASE_ROWS)])).mean()
    usual = _usual(forecaster, ahead.keys)
    plain = answers(usual).reshape(len(ahead.keys), horizon)
    series, steps = ahead.series, ahead.periods - forecaster.history.origin - 1
    level, start = plain.mean(axis=1)[series], usual.known[series * horizon + steps]
    known, values = forecaster.columns.known, {frozenset[int](): plain[series, steps]}
    owners = np.array([known.names.index(field.column) for field in known.fields], int)
    # A fixed column that the rows leave out has its usual value.
    given = np.where(
        np.isnan(ahead.known) & np.isin(np.arange(len(owners)), forecaster.columns.fixed_fields),
        start,
        ahead.known,
    )
    moved = ((given != start) & ~(np.isnan(given) & np.isnan(start))).any(axis=0)
    players = [
        k
        for k, name in enumerate(known.names)
        if name not in forecaster.columns.fixed or moved[owners == k].any()
    ]
    shares, orders = np.zeros((len(ahead), len(known.names))), _orders(players)
    for order, count in itertools.product(orders, range(1, len(players) + 1)):
        if (some := frozenset(order[:count])) not in values:
            values[some] = answers(
                replace(ahead, known=np.where(np.isin(owners, list(some)), given, start))
            )
        shares[:, order[count - 1]] += (values[some] - values[frozenset(order[: count - 1])]) / len(
            orders
        )
    return np.column_stack(
        [np.full(len(ahead), base), level - base, plain[series, steps] - level, shares]
    )


def _usual(forecaster: Forecaster, keys: Array) -> Ahead:
    """The whole horizon of some series, with each known field at its usual recent value."""
    history = forecaster.history.of_keys(keys)
    fields = forecaster.columns.known.fields
    horizon = forecaster.horizon
    known = np.empty((len(keys), len(fields)), np.float32)
    for k, field in enumerate(fields):
        # Of categories, a missing one is a value too, such as no event.
        recent = pd.DataFrame(
            np.nan_to_num(history.columns[k], nan=-1) if field.categories else history.columns[k]
        )
        usual = (
            recent.agg(lambda row: row.mode()[0], axis=1)
            if field.categories
            else recent.quantile(0.5, axis=1, interpolation="lower")
        )
        known[:, k] = usual.where(usual >= 0) if field.categories else usual
    series, steps = np.divmod(np.arange(len(keys) * horizon), horizon)
    return Ahead(keys, series, history.origin + 1 + steps, known[series])


def _orders(players: list[int]) -> list[tuple[int, ...]]:
    """Every order of a few columns, or some random ones and their reverses."""
    if len(players) <= _EXACT_COLUMNS:
        return list(itertools.permutations(players))
    rng = np.random.default_rng(0)
    drawn = [tuple(rng.permutation(players).tolist()) for _ in range(_ORDERS)]
    return [*drawn, *(order[::-1] for order in drawn)]
