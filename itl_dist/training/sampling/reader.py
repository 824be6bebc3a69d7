"""A block's usable rows in encoded form, as any worker reads them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.encoder import Encoder
from itl_dist.data.extents import Limits, outside
from itl_dist.data.rows import Roles, Rows, TargetReader, observed
from itl_dist.executors.blocks import ROW_FIELDS
from itl_dist.training.sampling.holdout import Holdout

_SLICE_CELLS = 2**20


@dataclass(frozen=True)
class RowReader:
    """Rows whose key under the ``holdout`` is at most ``cutoff`` are held out."""

    roles: Roles
    encoder: Encoder
    task: TargetReader
    holdout: Holdout
    cutoff: float
    weight_unit: float
    target_limits: Limits

    def slices(self, table: pa.Table, start: int) -> Iterator[tuple[Array, Rows, Array]]:
        """A few rows at a time: their numbers (n,), the rows, and which (n,) are held out."""
        width = len(self.encoder.fields) + ROW_FIELDS
        step = max(_SLICE_CELLS // width, 4096)  # Encoding makes several copies.
        for k in range(0, len(table), step):
            some = table.slice(k, step)
            weight, _ = self.roles.weights(some, self.task)
            some, used = some.filter(weight > 0), np.flatnonzero(weight > 0)
            X, y = self.encoder.encode(some)[0], self.roles.targets(some, self.task)
            numbers, rows = start + k + used, Rows(X, y, weight[used] / self.weight_unit)
            held = self.holdout.keys(some, numbers) <= self.cutoff
            if (wild := outside(observed(y), self.target_limits)).any():
                numbers, rows, held = numbers[~wild], rows[~wild], held[~wild]
            yield numbers, rows, held
