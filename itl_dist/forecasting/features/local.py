"""The local forecast of some rows: what their own series and its peers say, with no fit."""

from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.smoothing import OUTPUTS, local_forecasts
from itl_dist.forecasting.clock import Seasons
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.inputs import row_labels
from itl_dist.forecasting.features.lags import size_of
from itl_dist.forecasting.features.past import first_of
from itl_dist.forecasting.panel import Panel

_PRIOR_PERIODS = 4
"""With so many targets, a series' own errors count as much as those of the others."""


@record("local_model")
class LocalModel:
    """The settings of `local_forecasts`. ``year_length`` is in periods, and need not be whole.

    A series' peers share its value in ``peer_column``, or are all series. A series with no past is
    taken to be of the panel's ``center`` and ``spread``. One with little is taken to err by the
    share ``unrest`` of its size, and one of zeros by ``least_error``.
    """

    cycle: int
    long_cycle: int
    year: int
    year_length: float
    horizon: int
    peer_column: str | None
    likeness: float
    center: float
    spread: float
    unrest: float
    least_error: float

    @property
    def seasons(self) -> Seasons:
        return Seasons(self.cycle, self.long_cycle, self.year)

    @property
    def lookback(self) -> int:
        """Five years of days or weeks, twelve of months, or eight weeks of hours."""
        years = self.year * (5 if self.year > 12 else 12) + 5 * self.cycle
        return max(32 * self.cycle, 8 * self.long_cycle, years, 2 * self.horizon, 144)

    def forecast(self, queries: Queries) -> dict[str, Array]:
        """By name, the `OUTPUTS` (n,) with no gaps, and the series' "size"."""
        panel, peers, steps = queries.panel, queries.peers, queries.periods - queries.origins
        group = np.zeros(len(steps), np.int64)
        if self.peer_column is not None:
            codes, labels = row_labels(queries, self.peer_column)
            group = peers.find(np.array(labels, object)).clip(0)[codes]
        fits = np.c_[queries.series, group, queries.origins + 1 - panel.first].astype(np.int64)
        order = np.lexsort((fits[:, 0], fits[:, 2], fits[:, 1]))
        own, others = (np.array(it.targets, np.float64, order="C") for it in (panel, peers))
        lengths = np.array([self.cycle, self.long_cycle, self.year_length], np.float64)
        outputs = np.empty((len(OUTPUTS), len(steps)))
        outputs[:, order] = local_forecasts(
            own,
            others,
            fits[order],
            steps[order],
            self.lookback,
            lengths,
            self.horizon,
            self.likeness,
        )
        new = np.isnan(outputs[0])
        found = dict(zip(OUTPUTS, np.nan_to_num(outputs), strict=True))
        past = queries.past(self.lookback)
        count, size = past.total(self.lookback)[1], size_of(past, self.cycle)
        trust = count**2 / (count**2 + _PRIOR_PERIODS**2)
        prior, own = self.unrest * size * steps**0.25, found["error"]
        # Among slow counts, a busy one errs by a far smaller share.
        prior = np.where((count > _PRIOR_PERIODS) & (own > 0), np.minimum(prior, 3 * own), prior)
        error = trust * own + (1 - trust) * prior
        error = np.where(error > 0, np.maximum(error, 1e-6 * size), self.least_error)
        found["forecast"][new], error[new] = self.center, self.spread
        return found | {"error": error, "size": size}


def from_last_targets(queries: Queries, lookback: int) -> Queries:
    """The queries on the wall clock, each from the last target that its series has.

    So a late series is forecast further ahead, and not as one that has fallen silent.
    """
    clock = queries.columns.clock
    if clock.zone and clock.unit == "instant":
        origins, periods = map(clock.local_periods, (queries.origins, queries.periods))
        queries = replace(
            queries,
            panel=_on_wall_clock(queries, queries.panel),
            peers=_on_wall_clock(queries, queries.peers),
            origins=np.minimum(origins, periods - 1),
            periods=periods,
        )
    past = queries.past(lookback)
    last = past.latest()
    return replace(queries, origins=first_of(last + 0 * past.at(last), past.origins).astype(int))


def _on_wall_clock(queries: Queries, panel: Panel) -> Panel:
    """An hour that is skipped repeats the one before, and of two with one name the first stays."""
    local = queries.columns.clock.local_periods(np.arange(panel.first, panel.origin + 1))
    reached = np.maximum.accumulate(local)
    wanted = np.arange(local[0], reached[-1] + 1)
    places = np.searchsorted(reached, reached[np.searchsorted(reached, wanted, "right") - 1])
    recent = places - (len(local) - panel.columns.shape[2])
    columns = panel.columns[:, :, recent[recent >= 0]]
    return Panel(panel.keys, int(reached[-1]), panel.targets[:, places], columns)
