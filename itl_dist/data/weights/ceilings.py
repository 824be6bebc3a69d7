"""A few weights that overwhelm the rest, and the ceiling to which they are lowered.

Each class of a classifier has a separate ceiling, so that a rare class may weigh as much as all
the other rows. For any other task, all rows are one class.
"""

from dataclasses import dataclass

import numpy as np

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array

MOST_HEAVY_ROWS = 50
"""More heavy rows than this are a population that was sampled thinly, and keep their weights."""
_LOSS = 10
"""Weights overwhelm the rest if they divide the effective number of rows by this much."""
_LOWERED = (
    "the weight{name} is up to {largest:g} in {count} row{s}, which would overwhelm the others, "
    "so it was lowered there to {ceiling:g}, the next largest"
)


@dataclass(frozen=True)
class Ceiling:
    """The most that a row of the class ``label`` may weigh, and the weights that lie above."""

    label: float
    weight: float
    heavy: Array

    @classmethod
    def find(cls, label: float, heaviest: Array, sample: Array, rows: int) -> "Ceiling | None":
        """The ceiling of so many rows, from their largest weights and a random sample of all.

        A weight is heavy if it is √rows times the mean of the light ones.
        """
        top = np.sort(heaviest)[::-1][: min(MOST_HEAVY_ROWS, rows // 10) + 1]
        light = np.append(sample[sample <= top[-1]], top[-1])
        heavy = top[top > rows**0.5 * light.mean()]
        if len(heavy) in (0, len(top)):
            return None
        ceiling = top[len(heavy)]
        rest = np.append(sample[sample <= ceiling], ceiling)
        copies = np.full(len(rest), rows / len(rest))
        with_heavy = _effective_rows(np.r_[rest, heavy], np.r_[copies, np.ones(len(heavy))])
        overwhelms = _LOSS * with_heavy < _effective_rows(rest, copies)
        return cls(label, float(ceiling), heavy) if overwhelms else None

    def __call__(self, weight: Array, labels: Array) -> Array:
        """The weights of rows with these labels, lowered."""
        return np.where(labels == self.label, np.minimum(weight, self.weight), weight)

    def notice(self, column: str | None) -> Notice:
        """What was lowered, in the weight column if it has a name."""
        name = "" if column is None else f" {column!r}"
        details = {"name": name, "largest": self.heavy[0], "ceiling": self.weight}
        return Notice("heavy_weights", _LOWERED, column, len(self.heavy), details)


def _effective_rows(weight: Array, copies: Array) -> float:
    """Kish's (Σ w)² / Σ w², where each weight comes so many times."""
    scaled = weight / weight.max()
    return float((copies @ scaled) ** 2 / (copies @ scaled**2))
