"""Walking deep trees, whose nodes are in depth-first order."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit


@jit
def forest_moments(
    X: Array, roots: Array, fields: Array, thresholds: Array, links: Array, table: Array
) -> Array:
    """The mean and the mean square (2, n, outputs) over the trees of each row's value.

    A row goes to the next node if its field is at most the threshold, and else to the node
    ``links``. A leaf has the field -1, and its link is a row of the ``table``.
    """
    moments = np.zeros((2, len(X), table.shape[1]))
    for root in roots:
        for i in range(len(X)):
            node = root
            while fields[node] >= 0:
                node = node + 1 if X[i, fields[node]] <= thresholds[node] else links[node]
            values, mean, square = table[links[node]], moments[0, i], moments[1, i]
            for k in range(len(values)):
                value = np.float64(values[k])
                mean[k] += value
                square[k] += value * value
    return moments / len(roots)
