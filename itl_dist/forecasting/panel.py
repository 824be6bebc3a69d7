"""Series side by side on one clock."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, cast

import numpy as np
import pandas as pd

from itl_dist._util import disk_arrays
from itl_dist._util.records import Array, record

KEY_SEPARATOR = "\x1f"
PART_CELLS = 2**22
"""The periods, over all its series, of a part of a panel that is worked on at once."""


@record("panel")
class Panel:
    """The ``targets`` and the encoded ``columns`` of each series, NaN where they are unknown.

    Both end with the period ``origin``, and may reach back differently far. A series' key is its
    values in the series columns, joined by `KEY_SEPARATOR`. ``censored`` has the sales where
    demand was at least as large, and ``weights`` are the rows' own. Both lie as the targets do.
    """

    keys: Annotated[Array, "series"]
    origin: int
    targets: Annotated[Array, "series period"]
    columns: Annotated[Array, "panel_field series recent_period"]
    censored: Annotated[Array | None, "series period"] = None
    weights: Annotated[Array | None, "series period"] = None

    @classmethod
    def of_targets(cls, keys: Array, origin: int, targets: Array) -> "Panel":
        """A panel with no other columns."""
        return cls(keys, origin, targets, np.empty((0, len(keys), 1), np.float32))

    @classmethod
    def join(cls, parts: Sequence["Panel"]) -> "Panel":
        """The series of some panels that span the same periods."""
        targets, columns, censored, weights = (
            None
            if getattr(parts[0], name) is None
            else np.concatenate([getattr(it, name) for it in parts], -2)
            for name in ("targets", "columns", "censored", "weights")
        )
        keys = np.concatenate([part.keys for part in parts])
        return cls(
            keys, parts[0].origin, cast(Array, targets), cast(Array, columns), censored, weights
        )

    @property
    def first(self) -> int:
        """The period of the first targets."""
        return self.origin + 1 - self.targets.shape[1]

    def find(self, keys: Array) -> Array:
        """The position of each key, or -1."""
        return np.asarray(self._index.get_indexer(pd.Index(keys, dtype=object)))

    def __getitem__(self, series: Array | slice) -> "Panel":
        panel = self._map(lambda values: values[series], self.columns[:, series])
        return replace(panel, keys=self.keys[series])

    @property
    def part_size(self) -> int:
        """The series in each of the `parts`."""
        return int(max(PART_CELLS // self.targets.shape[1], 1))

    def parts(self) -> Iterator[tuple[slice, "Panel"]]:
        """Views of a few series at a time, so that a panel on disk never fills the memory."""
        step = self.part_size
        for start in range(0, len(self.keys), step):
            yield slice(start, start + step), self[start : start + step]
            self.release()

    def release(self) -> None:
        """Give back the memory of whatever lies on disk."""
        disk_arrays.release(self.targets, self.columns, self.censored, self.weights)

    def of_keys(self, keys: Array) -> "Panel":
        """These series, of which those that the panel lacks are blank."""
        found = self.find(keys)
        panel = self[np.maximum(found, 0)]
        for values in panel._arrays:
            values[..., found < 0, :] = np.nan
        return replace(panel, keys=keys)

    def until(self, origin: int, periods: int, recent: int) -> "Panel":
        """So many periods of targets, and of columns, that end at ``origin``."""
        shift = origin - self.origin
        columns = _span(self.columns, shift, recent)
        return replace(self._map(lambda it: _span(it, shift, periods), columns), origin=origin)

    def trimmed(self, origin: int, periods: int, recent: int) -> "Panel":
        """`until`, for the series with a target then, in single precision if that is exact."""
        kept, exact = list[Array](), True
        for _, part in self.parts():
            targets = _span(part.targets, origin - self.origin, periods)
            kept.append(np.asarray(~np.isnan(targets).all(axis=1)))
            exact &= np.array_equal(
                targets.clip(-1e38, 1e38).astype(np.float32), targets, equal_nan=True
            )
        keys, start = self.keys[np.concatenate(kept)], 0
        targets = np.empty((len(keys), periods), np.float32 if exact else np.float64)
        columns = np.empty((len(self.columns), len(keys), recent), np.float32)
        for (_, part), rows in zip(self.parts(), kept, strict=True):
            found, stop = part[rows].until(origin, periods, recent), start + rows.sum()
            targets[start:stop], columns[:, start:stop], start = found.targets, found.columns, stop
        return Panel(keys, origin, targets, columns)

    def observed(self, periods: int) -> Array:
        """Which series have a target in so many of the last periods."""
        return np.asarray(~np.isnan(self.targets[:, -periods:]).all(axis=1))

    def latest(self, field: int) -> Array:
        """Each series' last known value of one field of the columns."""
        values = self.columns[field]
        return np.asarray(
            values[np.arange(len(values)), -1 - (~np.isnan(values))[:, ::-1].argmax(1)]
        )

    @property
    def _arrays(self) -> list[Array]:
        arrays = self.targets, self.columns, self.censored, self.weights
        return [values for values in arrays if values is not None]

    def _map(self, function: Callable[[Array], Array], columns: Array) -> "Panel":
        """The panel with other columns, and a function of each array that lies as targets do."""
        flags, weights = (
            it if it is None else function(it) for it in (self.censored, self.weights)
        )
        return Panel(self.keys, self.origin, function(self.targets), columns, flags, weights)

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
