"""How much a fit does of each thing, as smooth functions of its rows and its effort.

On few rows most of the error is variance, so a fit tunes many small trees beside a smooth kernel,
and averages members. On many rows it is bias, so the same time goes to rounds on the workers.
"""

from dataclasses import dataclass, replace

import numpy as np

from itl_dist.training.effort import Effort
from itl_dist.training.split import Split

_FEW_ROWS, _MANY_ROWS = 60_000, 240_000
_FEW_TARGETS = 4
_NARROW_FIELDS = 64
"""A wider table costs as much to tune as a longer one."""


@dataclass(frozen=True)
class Amounts:
    """``variance`` falls from 1 on few rows to 0 on many, and the others follow it."""

    variance: float
    first_trees: int
    """The most trees of the first round."""
    rounds: int
    """The most rounds of trees, the first included."""
    members: int
    networks: int
    network_training: float
    """A factor on the rows that each network sees."""

    @classmethod
    def of(cls, rows: int, fields: int, effort: Effort, split: Split) -> "Amounts":
        """The amounts for a table of this shape."""
        size = rows * float(np.clip(fields / _NARROW_FIELDS, 1, 4)) * split.row_worth
        bias, size = _rise(size / _MANY_ROWS), size / effort.tuned_rows
        variance = 1 - _rise(size / _FEW_ROWS)
        networks = effort.networks**variance if effort.networks else 0
        training = min(effort.training or 1, split.most_network_training)
        return cls(
            variance=variance,
            first_trees=int(np.clip(128 * (_FEW_ROWS / size) ** 0.75, 8, 128)),
            rounds=1 + int((effort.rounds - 1) * bias),
            members=round(effort.members**variance),
            networks=round(networks),
            network_training=training * (networks / round(networks) if networks else 1),
        )

    def among(self, targets: int, rows: int) -> "Amounts":
        """The amounts for one of so many targets. On many rows, trees take most of its time."""
        share = min(_FEW_TARGETS / targets, 1) ** (0.75 * min(rows / _MANY_ROWS * 2, 1))
        trees = max(round(share * self.first_trees), min(self.first_trees, 16))
        return replace(self, first_trees=trees)


def _rise(ratio: float) -> float:
    """From 0 to 1, as the ratio doubles twice."""
    return float(np.clip(np.log2(ratio) / 2, 0, 1))
