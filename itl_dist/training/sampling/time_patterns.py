"""Which patterns in time the rows bear out: a season, a steady trend, and days of the month.

Rows that are close in time share their errors, so each test counts periods and not rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from itl_dist._util.records import Array
from itl_dist.data.calendar import month_days
from itl_dist.data.encoder import YEAR_DAYS

_PERIODS, _FEWEST_PERIODS = 36, 12
_SURE_SEASON = 1.5 * YEAR_DAYS
"""Over this span, validation can tell a season from a passing change, so the fit gets to choose."""
_SEASON_SHARE = 0.7
"""Over one year or a little more, a season must explain this share of what a parabola leaves."""
_TREND_ERRORS = 8
_MONTH_ERRORS = 5
"""Standard errors. They are many, since periods are not quite independent and 36 days are tried."""
_FEWEST_MONTHS = 3
_FEWEST_TIMES = 50
_SERIES_CORRELATION = 0.6


@dataclass(frozen=True)
class TimedResiduals:
    """The known ``times`` of some rows, and their residuals."""

    times: Array
    residuals: Array

    @classmethod
    def of(cls, times: Array, residuals: Array) -> "TimedResiduals":
        """Leave out the rows whose time is missing."""
        known = ~np.isnan(times)
        return cls(times[known], residuals[known])

    @property
    def span(self) -> float:
        """From the first time to the last."""
        return float(np.ptp(self.times)) if len(self.times) else 0.0

    def has_season(self) -> bool:
        """Whether the time of year is worth a field, for times in days."""
        if not YEAR_DAYS - 7 <= self.span <= _SURE_SEASON:
            return self.span > _SURE_SEASON
        t = self._position
        without, with_season = self._fit([t, t**2]), self._fit([t, *self._harmonics])
        return with_season[1] < (1 - _SEASON_SHARE) * without[1]

    def has_steady_trend(self, seasonal: bool) -> bool:
        """Whether a line fits well, with much the same slope in both halves, as a step has not."""
        if self.span == 0:
            return False
        t, season = self._position, self._harmonics if seasonal else []
        (slope, *_), variance = self._fit([t, *season])
        if not self._fit(season)[1] > variance * (1 + _TREND_ERRORS**2 / _PERIODS):
            return False
        late = t > 0
        halves = self._fit([t * ~late, t * late, late, *season])[0][:2]
        return bool((halves * slope > slope**2 / 3).all())

    def has_month_days(self) -> bool:
        """Whether some day, counted from either end of its month, stands out from the others."""
        dates, day = np.unique(self.times, return_inverse=True)
        if len(dates) < 20 * _FEWEST_MONTHS:
            return False
        means = np.bincount(day, self.residuals) / np.bincount(day)
        surplus = means - uniform_filter1d(means, 31, mode="reflect")
        since, until = month_days(dates)
        for chosen in [since == k for k in range(31)] + [until == k for k in range(5)]:
            if chosen.sum() < _FEWEST_MONTHS or chosen.mean() > 0.5:
                continue
            # A holiday is no pattern of every month, so the strongest twelfth is left out.
            excess = np.sort(surplus[chosen] * np.sign(surplus[chosen].sum()))
            excess = excess[: -1 - len(excess) // 12]
            if excess.mean() * len(excess) ** 0.5 > _MONTH_ERRORS * surplus[~chosen].std() + 1e-9:
                return True
        return False

    def is_series(self) -> bool:
        """Whether the mean residual at one time is much like that at the next."""
        times, group = np.unique(self.times, return_inverse=True)
        if len(times) < _FEWEST_TIMES:
            return False
        means = np.bincount(group, self.residuals) / np.bincount(group)
        return bool(np.mean(np.diff(means) ** 2) < 2 * (1 - _SERIES_CORRELATION) * means.var())

    @property
    def _position(self) -> Array:
        return np.asarray((self.times - self.times.min()) / self.span - 0.5)

    @property
    def _harmonics(self) -> list[Array]:
        angle = (self.times % YEAR_DAYS * (2 * np.pi / YEAR_DAYS)).astype(np.float32)
        return [wave(k * angle) for k in (1, 2) for wave in (np.cos, np.sin)]

    def _fit(self, terms: Sequence[Array]) -> tuple[Array, float]:
        """Least squares on the periods' means: the terms' slopes, and the variance that is left."""
        period = np.minimum((self._position + 0.5) * _PERIODS, _PERIODS - 1).astype(np.intp)
        counts = np.bincount(period)
        if np.count_nonzero(counts) < _FEWEST_PERIODS:
            return np.zeros(len(terms)), np.inf
        sums = [np.bincount(period, values) for values in (self.residuals, *terms)]
        # Scaled so that a period counts for as much as its rows do.
        scaled = np.column_stack([*sums, counts])[counts > 0] / np.sqrt(counts[counts > 0, None])
        means, design = scaled[:, 0], scaled[:, 1:]
        slopes = np.linalg.lstsq(design, means)[0]
        left = means - design @ slopes
        return slopes[:-1], float(left @ left / (len(left) - len(slopes))) + 1e-18
