"""The public holidays around a period, each by its name."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array, record
from itl_dist.forecasting.clock import DAY_SECONDS, Clock
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.inputs import categories, row_labels

COUNTRY_DAYS = 2**20
"""A holiday's place is its day since 1970, plus so many for each country before its own."""


@dataclass(frozen=True)
class NearHolidays:
    """For n rows, the next holiday and the one before, (2, n) each.

    ``distances`` count whole periods or days, and ``names`` are -1 beyond the ``reach``.
    ``earlier`` has how many days ago the nearer of the two fell in each of the last two years.
    """

    names: Array
    distances: Array
    earlier: Array
    reach: int
    count: int

    def indicators(self) -> Array:
        """A column (n, 2 × reach × names) for each name at each distance."""
        found = np.zeros((self.names.shape[1], 2, self.reach, self.count), np.float32)
        sides, rows = np.nonzero(self.names >= 0)
        found[rows, sides, self.distances[sides, rows], self.names[sides, rows]] = 1
        return found.reshape(len(found), -1)

    def features(self) -> dict[str, pa.Array]:
        """By name, the kernel's features."""
        found = {}
        for side, names, distances in zip(
            ("next", "last"), self.names, self.distances, strict=True
        ):
            found[f"{side} holiday"] = categories(names + 1, self.count + 1)
            found[f"distance to the {side} holiday"] = pa.array(distances.astype(np.float64))
        return found


@record("holidays")
class Holidays:
    """The calendars of some ``countries``, of which ``column`` chooses one if there are several.

    ``places`` increase, and ``numbers`` are the positions of their names in ``names``.
    """

    column: str | None
    countries: tuple[str, ...]
    names: tuple[str, ...]
    places: Annotated[Array, "holiday"]
    numbers: Annotated[Array, "holiday"]

    def near(self, queries: Queries) -> NearHolidays:
        """The holidays around the rows' periods."""
        place, span, reach = self._places(queries)
        after = np.searchsorted(self.places, place)
        found = np.array([after, after - 1]).clip(0, len(self.places) - 1)
        days = np.array([self.places[found[0]] - place, place - self.places[found[1]] - 1])
        distances = np.where(days < 0, reach, days // span).clip(max=reach)
        names = np.where(distances < reach, self.numbers[found], -1)
        nearer = np.where(distances[0] <= distances[1], *found)
        previous = self._a_year_before()
        earlier = self.places[nearer] - self.places[[previous[nearer], previous[previous[nearer]]]]
        earlier = np.where((names >= 0).any(axis=0), earlier, 0)
        return NearHolidays(names, distances, earlier, reach, len(self.names))

    def _places(self, queries: Queries) -> tuple[Array, Array, int]:
        """Each row's place and its period's days, and how many periods a holiday reaches."""
        clock: Clock = queries.columns.clock
        distinct, row = np.unique(queries.periods, return_inverse=True)
        dates = clock.dates(distinct).to_numpy()
        if clock.seconds:
            first = dates.astype("datetime64[D]")
            span = np.full(len(first), max(int(clock.seconds // DAY_SECONDS), 1))
        else:
            months = int(clock.width)
            month = dates.astype("datetime64[M]") - (months - 1) * (clock.unit == "month end")
            first = month.astype("datetime64[D]")
            span = ((month + months).astype("datetime64[D]") - first).astype(np.int64)
        reach = 1 if not clock.seconds else 4 if clock.seconds <= DAY_SECONDS else 2
        place = first.astype(np.int64)[row]
        if self.column is not None:
            codes, labels = row_labels(queries, self.column)
            known = {code: k for k, code in enumerate(self.countries)}
            country = np.array([known.get(label.upper(), -1) for label in labels], np.int64)
            place += COUNTRY_DAYS * country[codes]
        return place, span[row], reach

    def _a_year_before(self) -> Array:
        """For each holiday, the one of its name nearest to a year before, or else itself."""
        keys = self.numbers.astype(np.int64) * 2**40 + self.places
        order = np.argsort(keys)
        ordered, wanted = keys[order], keys - 365
        after = np.searchsorted(ordered, wanted)
        before = np.maximum(after - 1, 0)
        found = np.where(ordered[after] - wanted < abs(wanted - ordered[before]), after, before)
        return np.where(abs(ordered[found] - wanted) < 45, order[found], np.arange(len(keys)))
