"""Whether weights are counts of equal rows, as in a frequency table.

Grouping leaves a mark that importance does not. Rows with equal inputs (a cell) hold different
targets from a short list of values, and yet no target comes twice in a cell, as it would by chance.
"""

import math
from fractions import Fraction

import numpy as np

from itl_dist._util.hashing import mix
from itl_dist._util.records import Array

_ENOUGH_STEPS = 16
"""Ungrouped rows with this many neighbouring targets would hold about eight equal ones."""
_LARGEST_DENOMINATOR = 10**7
"""Double precision can tell no finer ratio of two counts from any other number."""


def common_unit(weight: Array) -> float | None:
    """The largest number of which unequal weights are all whole multiples, if there is one."""
    values = np.unique(weight)
    if len(values) < 2 or values[-1] / 2**53 > values[0]:
        return None
    if values[-1] < 2**53 and (values == np.rint(values)).all():
        return float(np.gcd.reduce(values.astype(np.int64)))
    ratios = values / values[0]
    fractions = (Fraction(ratio).limit_denominator(_LARGEST_DENOMINATOR) for ratio in ratios[:32])
    smallest = math.lcm(*(fraction.denominator for fraction in fractions))
    if smallest > _LARGEST_DENOMINATOR:
        return None
    whole = np.allclose(ratios * smallest, np.rint(ratios * smallest), rtol=1e-14, atol=0)
    return float(values[0] / smallest) if whole else None


def count_unit(columns: Array, y: Array | None, weight: Array) -> float | None:
    """The weight of one observation if the weights are counts, and else None.

    ``columns`` (inputs, n) holds integers that are equal where the inputs' values are. With no
    target, the input with the most values takes its place.
    """
    if (unit := common_unit(weight)) is None:
        return None
    if y is None:
        ranks = [np.unique(column, return_inverse=True)[1] for column in columns]
        finest = int(np.argmax([rank.max() for rank in ranks]))
        columns, y = np.delete(columns, finest, axis=0), ranks[finest]
    cells = np.zeros(len(weight), np.uint64)
    for column in columns:
        cells = mix(cells ^ column)
    if _are_class_weights(y, weight) or _are_shares(cells, weight):
        return None
    return unit if _are_grouped(cells, y) else None


def _are_class_weights(y: Array, weight: Array) -> bool:
    _, first, classes = np.unique(y, return_index=True, return_inverse=True)
    return 2 * len(first) <= len(y) and bool((weight == weight[first][classes]).all())


def _are_shares(cells: Array, weight: Array) -> bool:
    """Weights that add up to 1 in each cell do not say how many rows the cell had."""
    return np.allclose(np.bincount(np.unique(cells, return_inverse=True)[1], weight), 1, atol=0.02)


def _are_grouped(cells: Array, y: Array) -> bool:
    """Whether a cell's targets often lie the same step apart, and are hardly ever equal.

    Several tables may be stacked, so every pair of cell and target may come equally often.
    """
    order = np.lexsort((y, cells))
    same_cell, steps = cells[order][1:] == cells[order][:-1], np.diff(y[order])
    copies = np.diff(np.flatnonzero(np.r_[True, ~same_cell | (steps > 0), True]))
    irregular = np.count_nonzero(copies != np.median(copies))
    # Logarithms are rounded, since steps of 0.1 differ in their last digits.
    sizes = np.round(np.log(steps[same_cell & (steps > 0)]), 4)
    equal_steps = np.unique(sizes, return_counts=True)[1].max(initial=0) - 1
    enough = equal_steps >= min(_ENOUGH_STEPS, len(copies) / 8)
    return bool(enough and irregular <= equal_steps / 20)
