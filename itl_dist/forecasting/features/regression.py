"""A linear correction of the local forecast, which all series share.

It learns how far to trust each part of it, and the effects of known columns and holidays.
"""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.smoothing import OUTPUTS
from itl_dist.forecasting.features import recent_effects
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.holidays import NearHolidays
from itl_dist.forecasting.features.lags import Lagged, baseline, same_phase
from itl_dist.forecasting.features.local import LocalModel
from itl_dist.forecasting.features.past import Past, mean_of

ODD_YEAR = 3.0
"""A year whose move is within so many errors of the other years' is never an odd one."""
_LARGEST_CHANGE, _LARGEST_DEVIATION = 12.0, 6.0


@record("regression")
class Regression:
    """base = forecast + error × Σ terms · ``coefficients``.

    ``deviations`` has the usual size of each known field's moves, and 0 for one that is left out.
    The ``continuous`` fields are compared with their past in the ways that the target is, and
    ``flags`` are 0 or 1. During a fit, the periods up to each of the ``fold_ends`` have
    coefficients that did not see them.
    """

    deviations: Annotated[Array, "known_field"]
    continuous: tuple[int, ...]
    flags: tuple[int, ...]
    coefficients: Annotated[Array, "regression_fold term"]
    fold_ends: tuple[int, ...] = ()

    def correction(self, terms: list[Array], periods: Array) -> Array:
        """The sum (n,) for the rows' `terms`."""
        folds, found, start = np.searchsorted(self.fold_ends, periods), np.zeros(len(periods)), 0
        for block in terms:
            each = self.coefficients[:, start : start + block.shape[1]]
            found += np.einsum("nk,nk->n", block, each[folds])
            start += block.shape[1]
        return found

    def terms(
        self,
        model: LocalModel,
        recent: int,
        queries: Queries,
        local: dict[str, Array],
        holidays: NearHolidays | None,
        same_dates: list[Array],
    ) -> list[Array]:
        """Blocks (n, terms), each of which gets its own penalty. All are in units of the error."""
        forecast, error, periods = local["forecast"], local["error"], queries.periods
        past, knots = queries.past(model.lookback), _step_weights(periods - queries.origins, model)
        changes = [local[name] for name in OUTPUTS[OUTPUTS.index("cycle") :]]
        changes += [level - forecast for level in _levels(past, periods, model)]
        if self.continuous:
            changes += [local[name] - forecast * ("fit" in name) for name in recent_effects.OUTPUTS]
        changes = [(change / error).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE) for change in changes]
        blocks = [_crossed([*changes, np.ones(len(error))], knots)]
        if model.year:
            blocks.append(
                _crossed(_yearly(queries, model, local, same_dates), np.ones((len(error), 1)))
            )
        size = (np.abs(forecast) / error).clip(max=100)[:, None].astype(np.float32)
        for k in np.flatnonzero(self.deviations).tolist():
            values, column = queries.known[:, k], queries.past(recent, k)
            if count := queries.columns.known.fields[k].categories:
                blocks.append(size * (values[:, None] == np.arange(count)))
            elif k in self.flags:  # A rare one's effect is not in the level, and a common one's is.
                usual = np.nan_to_num(column.mean(recent))
                blocks.append(size * np.c_[np.nan_to_num(values), usual, np.ones(len(usual))])
            elif k in self.continuous:
                others = [*_levels(column, periods, model), column.mean(recent)]
                others += [*queries.nearby[:, :, self.continuous.index(k)]]
                moves = [(values - other) / self.deviations[k] for other in others]
                moves.append(moves[len(moves) - len(queries.nearby) - 1] ** 2)
                blocks.append(
                    _crossed(moves, knots)
                    * (local["size of residuals"] / error)[:, None].clip(max=20)
                )
            else:
                move = np.nan_to_num(values - column.mean(recent)) / self.deviations[k]
                blocks.append(size * move.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)[:, None])
        if holidays is not None:
            blocks.append(size * holidays.indicators())
        return [block.astype(np.float32) for block in blocks]


def _levels(past: Past, periods: Array, model: LocalModel) -> list[Array]:
    """The values that most often say where a series will be."""
    levels = [past.at(past.origins)]
    if model.cycle > 1:
        same = same_phase(past, periods, model.cycle, 7)
        levels += [same[0], same[1], mean_of(same), past.mean(model.cycle)]
        levels.append(same[0] + levels[0] - past.at(past.origins - model.cycle))
        before = [past.at(past.origins - k * model.cycle) for k in range(1, 8)]
        levels.append(mean_of(same) + levels[0] - mean_of(before))
        levels.append(past.mean(7 * model.cycle))
    if model.long_cycle:
        longer = same_phase(past, periods, model.long_cycle, 4)
        levels += [longer[0], mean_of(longer)]
    return levels


def _yearly(
    queries: Queries, model: LocalModel, local: dict[str, Array], same_dates: list[Array]
) -> list[Array]:
    """How the series moved in earlier years, where the local forecast does not move so."""
    past, periods, forecast = queries.past(model.lookback), queries.periods, local["forecast"]
    error = local["error"]
    lagged = Lagged(
        model.seasons, past, periods, forecast, error, _LARGEST_CHANGE, tolerance=ODD_YEAR * error
    )
    moves, usual = lagged.yearly_moves(same_dates), baseline(past, periods, model.cycle) - forecast
    return [lagged.relative(move + usual * ("move" in name)) for name, move in moves.items()]


def _step_weights(steps: Array, model: LocalModel) -> Array:
    """Hat functions (n, knots) of the logarithm of the step."""
    knots = np.linspace(0, np.log(model.horizon), 1 + round(np.log(model.horizon) / 1.3))
    return np.column_stack([np.interp(np.log(steps), knots, hat) for hat in np.eye(len(knots))])


def _crossed(terms: list[Array], weights: Array) -> Array:
    """Each term times each weight, with 0 for what is missing."""
    values = np.nan_to_num(np.array(terms, np.float32).T)
    return (values[:, :, None] * weights[:, None].astype(np.float32)).reshape(len(values), -1)
