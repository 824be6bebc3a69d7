"""Which origins and periods of a panel are a forecaster's examples."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.forecasting.features.local import LocalModel
from itl_dist.forecasting.panel import Panel

_MOST_REPEATS = 8
_LOCAL_PERIODS = 5e7
"""What the local fits of all examples may read, unless whole horizons need more."""
_ROWS_AN_ORIGIN = 3
"""Fewer would leave too few pairs of errors for the copula."""
_RUN_HORIZONS = 16
"""A series is cut anew after so many horizons, so that a single one has origins in every phase."""


@dataclass(frozen=True)
class Selection:
    """A rule that follows from the seed and each series' number, so that any worker can apply it.

    A series is cut into whole horizons in ``repeats`` × ``choices`` ways, and each target serves in
    ``repeats`` of those. So the errors along a horizon can be compared, but few examples share one
    origin's features. Beyond the age ``reach``, ever fewer of the horizons are kept. With a ``day``
    of several periods, half of the ways start at the last origin's time of day, as forecasts will.
    """

    horizon: int
    repeats: int
    choices: int
    reach: float
    day: int
    seed: int

    @classmethod
    def of(
        cls, panel: Panel, local: LocalModel, day: int, span: tuple[int, float], seed: int
    ) -> "Selection":
        """The selection that has about as many examples as ``span`` allows."""
        counts = np.sum(
            [(~np.isnan(part.targets)).sum(axis=0) for _, part in panel.parts()], axis=0
        )
        horizon = local.horizon
        length = panel.targets.shape[1]
        fewest, most = span
        reach = math.inf
        repeats = int(np.clip(round(fewest / counts.sum()), 1, min(horizon, _MOST_REPEATS)))
        # Each origin costs a local fit, in proportion to the periods that it reads.
        origins = _LOCAL_PERIODS / min(local.lookback, length)
        rows, ages = min(counts.sum() * repeats, most), np.arange(length, 0, -1) + horizon
        choices = int(
            np.clip(
                origins * horizon / rows,
                1,
                min(horizon // repeats, max(horizon // _ROWS_AN_ORIGIN, 1)),
            )
        )
        if counts.sum() > most:
            reach = brentq(
                lambda age: counts @ np.minimum(np.sqrt(age / ages), 1) - most, 0, ages[0]
            )
        return cls(horizon, repeats, choices, reach, day if horizon % day == 0 else 1, seed)

    def __call__(self, panel: Panel, before: int) -> Array:
        """Each example's series, origin and period (3, n), in a part after ``before`` series."""
        horizon, length, ways = self.horizon, panel.targets.shape[1], self.repeats * self.choices
        series, places = np.repeat(np.nonzero(~np.isnan(panel.targets)), self.repeats, axis=1)
        names, way = (series + before) * 2**32, np.arange(len(series)) % self.repeats
        way += self.repeats * (self.choices * uniform(names + places, self.seed + 2)).astype(
            np.int64
        )
        draw = uniform(names + places // (_RUN_HORIZONS * horizon), self.seed)
        phase = (2 * horizon * draw).astype(np.int64) + way * horizon // ways
        aligned = draw < 0.5 if ways == 1 else way % 2 == 0
        phase -= aligned * ((phase + length) % self.day)
        origins = places - 1 - (places + phase) % horizon
        age = length - origins + horizon / 2
        kept = (origins >= 0) & (uniform(names + origins, self.seed + 1) ** 2 * age < self.reach)
        return np.array([series, origins + panel.first, places + panel.first])[:, kept]
