"""What a forecaster asks of its features."""

from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.forecasting.clock import Seasons
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.past import Past
from itl_dist.forecasting.panel import Panel

STEP = "step"
BASE, SCALE = "base", "scale"
"""The features that turn the kernel model's answers back into the target's units."""


@dataclass(frozen=True)
class Queries:
    """Row i asks about ``periods[i]`` of a panel's ``series[i]``, as seen from ``origins[i]``.

    ``known`` (n, fields) has the rows' encoded columns that are known in advance, and ``nearby``
    (offsets, n, some fields) those of the periods around them. ``peers`` are groups' means.
    """

    columns: TableColumns
    panel: Panel
    peers: Panel
    series: Array
    origins: Array
    periods: Array
    known: Array
    nearby: Array

    def past(self, lookback: int, field: int | None = None) -> Past:
        """What the rows see of their targets, or of one field of the columns."""
        values = self.panel.targets if field is None else self.panel.columns[field]
        return Past(values, self.panel.origin, self.series, self.origins, lookback)

    def __getitem__(self, rows: Array | slice) -> "Queries":
        some = {
            name: getattr(self, name)[rows] for name in ("series", "origins", "periods", "known")
        }
        return replace(self, **some, nearby=self.nearby[:, rows])


class Features(Protocol):
    """A stored forecaster was fitted to its features, so other formulas need a new record."""

    @property
    def seasons(self) -> Seasons:
        """The seasons of the clock, or those that the targets showed."""

    @property
    def lookback(self) -> int:
        """How many periods of targets they read."""

    @property
    def recent(self) -> int:
        """How many periods of the other columns they read."""

    @property
    def nearby(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The offsets from a row's period at which they read known fields, and those fields."""

    def peers(self, columns: TableColumns, panel: Panel) -> Panel:
        """The mean series of the groups that they compare a series with."""

    def table(self, queries: Queries) -> pa.Table:
        """The features (n rows), with any `BASE` and `SCALE`."""
