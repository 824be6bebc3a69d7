"""The features of a kernel model that learns what a corrected local forecast misses."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array, record
from itl_dist.forecasting.clock import DAY_SECONDS, Seasons
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features import recent_effects as effects
from itl_dist.forecasting.features.base import BASE, SCALE, STEP, Queries
from itl_dist.forecasting.features.dates import date_features, same_dates
from itl_dist.forecasting.features.holidays import Holidays, NearHolidays
from itl_dist.forecasting.features.inputs import field_names, input_features
from itl_dist.forecasting.features.lags import Lagged
from itl_dist.forecasting.features.local import LocalModel, from_last_targets
from itl_dist.forecasting.features.peers import peers_of
from itl_dist.forecasting.features.regression import ODD_YEAR, Regression
from itl_dist.forecasting.features.scaling import LARGEST, Scaling, base_and_scale
from itl_dist.forecasting.panel import Panel

ERROR = "error"
NEARBY = (-6, -3, -2, -1, 1, 2, 3, 6)
_LOCAL = ("cycle", "year", "drift", "short trend", "shift")
_LARGEST_FEATURE = 12.0
"""In errors. One wild target then moves the linear part of the kernel only so far."""
_LEAST_COUNT_ERROR = 0.3


@dataclass(frozen=True)
class Estimate:
    """The ``local`` forecast of rows that are `from_last_targets`, and the regression's terms."""

    queries: Queries
    local: dict[str, Array]
    holidays: NearHolidays | None
    same_dates: list[Array]
    terms: list[Array]


@record("around_local")
class AroundLocal:
    """`Features`, for a kernel model of the targets under a ``scaling``.

    No feature falls as one of the ``ordered`` fields rises. The ``drifting`` fields are read only
    against their past.
    """

    local: LocalModel
    regression: Regression
    scaling: Scaling
    holidays: Holidays | None
    ordered: tuple[int, ...]
    drifting: tuple[int, ...]

    @property
    def seasons(self) -> Seasons:
        return self.local.seasons

    @property
    def lookback(self) -> int:
        return self.local.lookback

    @property
    def recent(self) -> int:
        return max(8 * self.local.cycle, 5 * self.local.long_cycle)

    @property
    def nearby(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        fields = self.regression.continuous
        return NEARBY if fields else (), fields

    def peers(self, columns: TableColumns, panel: Panel) -> Panel:
        return peers_of(columns, panel, self.local.peer_column)

    def estimate(self, asked: Queries) -> Estimate:
        """All that comes before the regression's coefficients."""
        queries = from_last_targets(asked, self.lookback)
        local = self.local.forecast(queries)
        holidays = self.holidays.near(asked) if self.holidays else None
        if self.regression.continuous:
            local |= effects.recent_effects(
                queries, self.regression.continuous, self.local.cycle, self.recent
            )
        dates = self._same_dates(asked, holidays)
        terms = self.regression.terms(self.local, self.recent, queries, local, holidays, dates)
        return Estimate(queries, local, holidays, dates, terms)

    def forecast(self, found: Estimate) -> Array:
        """The corrected local forecast (n,)."""
        correction = self.regression.correction(found.terms, found.queries.periods)
        return found.local["forecast"] + found.local["error"] * correction

    def table(self, queries: Queries) -> pa.Table:
        found, columns = self.estimate(queries), queries.columns
        forecast, plain = self.forecast(found), columns.fixed_fields
        base, scale = base_and_scale(
            self.scaling, forecast, found.local["error"], self.local.spread
        )
        numbers = {
            STEP: np.minimum(found.queries.periods - found.queries.origins, self.local.horizon)
        }
        if self.scaling == "none":
            plain, past = list(range(len(columns.known.fields))), found.queries.past(self.lookback)
            numbers["last"] = np.where(
                numbers[STEP] <= self.local.cycle / 2, past.at(past.origins) / scale, np.nan
            )
        else:
            numbers = self._history_features(found, forecast) | numbers
        numbers |= date_features(columns.clock, queries.periods, self.local.cycle)
        numbers |= self._nearby_features(queries)
        features = {name: pa.array(values.astype(np.float32)) for name, values in numbers.items()}
        features |= {BASE: pa.array(base), SCALE: pa.array(scale)}
        features |= input_features(found.queries, self.recent, plain, self.ordered, self.drifting)
        return pa.table(features | (found.holidays.features() if found.holidays else {}))

    def _history_features(self, found: Estimate, forecast: Array) -> dict[str, Array]:
        """None may tell one date from another, or the kernel would learn each date's errors."""
        largest = 2 * LARGEST if self.scaling == "small counts" else _LARGEST_FEATURE
        local, queries = found.local, found.queries
        base, scale = self._units(forecast, local["error"])
        rows = self.seasons, queries.past(self.lookback), queries.periods
        lagged = Lagged(*rows, base, scale, largest, forecast, ODD_YEAR * local["error"])
        numbers = lagged.features(found.same_dates)
        numbers["periods known"] = numbers["periods known"].clip(max=12 * self.local.cycle)
        del numbers["periods since a value"]
        changes = {f"local {name}": local[name] for name in _LOCAL}
        changes["correction"] = forecast - local["forecast"]
        if self.scaling != "levels":
            changes |= {"forecast": forecast, ERROR: local["error"]}
        if self.regression.continuous:
            changes |= {name: local[name] - base * ("fit" in name) for name in effects.OUTPUTS}
        numbers |= {name: lagged.relative(change) for name, change in changes.items()}
        return numbers | {name: local[name] for name in ("rate", "recent error")}

    def _units(self, forecast: Array, error: Array) -> tuple[Array, Array]:
        """The base and scale of the features, which for counts are not on the scale of roots."""
        if self.scaling == "counts":
            return forecast, np.hypot(error, _LEAST_COUNT_ERROR)
        return base_and_scale(self.scaling, forecast, error, self.local.spread)

    def _same_dates(self, queries: Queries, holidays: NearHolidays | None) -> list[Array]:
        """Near a holiday, the same date is the one as far from that holiday."""
        clock = queries.columns.clock
        if holidays is None or clock.seconds != DAY_SECONDS:
            return same_dates(clock, queries.periods)
        dates = clock.dates(queries.periods)
        return [
            np.where(days > 0, clock.periods_of_dates(dates - days.astype("timedelta64[D]")), same)
            for days, same in zip(holidays.earlier, same_dates(clock, queries.periods), strict=True)
        ]

    def _nearby_features(self, queries: Queries) -> dict[str, Array]:
        names, found = field_names(queries.columns), dict[str, Array]()
        for place, k in enumerate(self.regression.continuous):
            values = queries.nearby[:, :, place]
            sides = {
                "before": values[1:3],
                "just before": values[3:4],
                "just after": values[4:5],
                "after": values[5:7],
                "around": values,
            }
            found |= {f"{names[k]}, {side}": it.mean(axis=0) for side, it in sides.items()}
        return found
