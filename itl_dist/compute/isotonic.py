"""Weighted isotonic regression, for many short sequences at once."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit


@jit
def pool_violators(values: Array, weights: Array) -> None:
    """Replace each ``values[i, :, j]`` by the nearest rising sequence under ``weights`` > 0."""
    length = len(weights)
    means, masses, ends = np.empty(length), np.empty(length), np.empty(length, np.intp)
    for i in range(values.shape[0]):
        for j in range(values.shape[2]):
            pools = 0
            for k in range(length):
                mean, mass = values[i, k, j], weights[k]
                while pools > 0 and means[pools - 1] > mean:
                    pools -= 1
                    mass += masses[pools]
                    mean += (means[pools] - mean) * masses[pools] / mass
                means[pools], masses[pools], ends[pools] = mean, mass, k
                pools += 1
            pool = 0
            for k in range(length):
                pool += k > ends[pool]
                values[i, k, j] = means[pool]
