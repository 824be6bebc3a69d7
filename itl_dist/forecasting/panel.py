"""Series side by side on one clock."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd

from itl_dist._util.records import Array, record

KEY_SEPARATOR = "\x1f"


@record("panel")
class Panel:
    """The ``targets`` and the encoded ``columns`` of each series, NaN where they are unknown.

    Both end with the period ``origin``, and may reach back differently far. A series' key is its
    values in the series columns, joined by `KEY_SEPARATOR`.
    """

    keys: Annotated[Array, "series"]
    origin: int
    targets: Annotated[Array, "series period"]
    columns: Annotated[Array, "panel_field series recent_period"]

    @classmethod
    def blank(cls, keys: Array, origin: int, periods: int, fields: int) -> "Panel":
        """A panel of which nothing is known."""
        columns = np.full((fields, len(keys), periods), np.nan, np.float32)
        return cls(keys, origin, np.full((len(keys), periods), np.nan), columns)

    @property
    def first(self) -> int:
        """The period of the first targets."""
        return self.origin + 1 - self.targets.shape[1]

    def find(self, keys: Array) -> Array:
        """The position of each key, or -1."""
        return np.asarray(self._index.get_indexer(pd.Index(keys, dtype=object)))

    def __getitem__(self, series: Array | slice) -> "Panel":
        return Panel(self.keys[series], self.origin, self.targets[series], self.columns[:, series])

    def of_keys(self, keys: Array) -> "Panel":
        """These series, of which those that the panel lacks are blank."""
        found = self.find(keys)
        panel = self[np.maximum(found, 0)]
        panel.targets[found < 0] = panel.columns[:, found < 0] = np.nan
        return replace(panel, keys=keys)

    def until(self, origin: int, periods: int, recent: int) -> "Panel":
        """So many periods of targets, and of columns, that end at ``origin``."""
        targets = _span(self.targets, origin - self.origin, periods)
        return Panel(self.keys, origin, targets, _span(self.columns, origin - self.origin, recent))

    def overlaid(self, new: "Panel") -> "Panel":
        """The series of both panels, with the values of the new one wherever it has any."""
        keys, origin = np.union1d(self.keys, new.keys), max(self.origin, new.origin)
        periods = origin + 1 - self.first
        old, new = (panel.of_keys(keys).until(origin, periods, periods) for panel in (self, new))
        for mine, theirs in ((old.targets, new.targets), (old.columns, new.columns)):
            np.copyto(mine, theirs, where=~np.isnan(theirs))
        return old

    def observed(self, periods: int) -> Array:
        """Which series have a target in so many of the last periods."""
        return np.asarray(~np.isnan(self.targets[:, -periods:]).all(axis=1))

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys, dtype=object)


def _span(values: Array, shift: int, length: int) -> Array:
    """The ``length`` periods that end ``shift`` after the last of the values."""
    out = np.full((*values.shape[:-1], length), np.nan, values.dtype)
    start = values.shape[-1] + shift - length
    low, high = max(start, 0), min(start + length, values.shape[-1])
    if low < high:
        out[..., low - start : high - start] = values[..., low:high]
    return out
