"""Run a part of the graph on one block of rows at a time.

A runtime computes each node for all rows before the next. In blocks, the memory of the
intermediate arrays does not grow with the batch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from itl_dist.export.graph import Tensor, constant, integers, maximum, op, placeholder

BLOCK_ROWS = 2048
"""Fewer rows would read large trees from memory more often, and more gain no speed."""


@dataclass(frozen=True, eq=False)
class Body:
    """A graph inside a node. Its ``outputs`` follow from its one input, ``block``."""

    block: Tensor
    outputs: tuple[Tensor, ...]


def in_blocks(function: Callable[[Tensor], Mapping[str, Tensor]], X: Tensor) -> dict[str, Tensor]:
    """``function(X)``, for a function of rows (n, fields) to named matrices of n rows."""
    rows = op("Shape", X, dtype=np.int64, end=1)
    count = maximum((rows + (BLOCK_ROWS - 1)) / BLOCK_ROWS, 1)
    size = maximum((rows + count - 1) / count, 1)
    # Blocks must be of one size, so rows of ones fill the last.
    padding = op("Concat", integers([0, 0]), count * size - rows, integers([0]), axis=0)
    padded = op("Pad", X, padding, constant(1, X.dtype))
    blocks = op("Reshape", padded, op("Concat", count, size, integers([-1]), axis=0))
    results = function(block := placeholder("block", X.dtype))
    attributes = {"body": Body(block, tuple(results.values())), "num_scan_inputs": 1}
    outputs = {}
    for k, (name, result) in enumerate(results.items()):
        stacked = Tensor("Scan", result.dtype, (blocks,), attributes, k, len(results))
        outputs[name] = op("Slice", op("Flatten", stacked, axis=2), integers([0]), rows)
    return outputs
