"""Order among leaves: which leaves must lie above which, and how their curves are made to.

A row of ``pairs`` is a lower leaf and a higher one. Pairs are sorted so that all which end at a
leaf come before all which start there. A leaf's curve is its row of ``values`` (leaves, r) times
``features`` (r, levels). `itl_dist.compute.trees` has the layout of splits.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit, jit

_UNIT = 2.0**-22
_LARGEST = 2.0**15


@jit
def neighbors(splits: Array, starts: Array, masks: Array, counts: Array, signs: Array) -> Array:
    """Each pair of leaves that one step along a signed field can join, and the split between them.

    ``counts`` has each field's number of bins. Bin 0 is for what is missing, and is in no order.
    The result is (pairs, 3), with leaves and splits numbered across all trees.
    """
    found = [0 for _ in range(0)]
    everything = ~np.uint64(0)
    box = np.full((len(counts), (counts.max() + 63) // 64), everything)
    for t in range(len(starts) - 1):
        tree, first_leaf = splits[starts[t] : starts[t + 1]], starts[t] + t
        sides, cuts = _sides(tree, masks, counts, box.shape[1])
        # Twice the split above a node, plus the node's side. Leaves are indexed from the end.
        above, stack = np.full(2 * len(tree) + 1, -1), np.empty(len(tree) + 1, np.int64)
        for s in range(len(tree)):
            above[tree[s, 2]], above[tree[s, 3]] = 2 * s, 2 * s + 1
        for leaf in _lowest_first(tree, signs):
            link = above[~leaf]
            while link >= 0:
                for word in range(box.shape[1]):
                    box[tree[link >> 1, 0], word] &= sides[link >> 1, link & 1, word]
                link = above[link >> 1]
            link = above[~leaf]
            while link >= 0:
                s, side = link >> 1, link & 1
                field, link = tree[s, 0], above[s]
                if signs[field] != 1 - 2 * side or not 1 < cuts[s] < counts[field]:
                    continue
                inside, across = cuts[s] - 1 + side, cuts[s] - side
                if not box[field, inside >> 6] & _bit(inside):
                    continue
                stack[0], depth = tree[s, 3 - side], 1
                while depth:
                    depth -= 1
                    node = stack[depth]
                    if node < 0:
                        found.extend((first_leaf + leaf, first_leaf + ~node, starts[t] + s))
                        continue
                    for way in range(2):
                        if tree[node, 0] == field:
                            reached = sides[node, way, across >> 6] & _bit(across)
                        else:
                            reached = np.uint64(0)
                            for word in range(box.shape[1]):
                                reached |= sides[node, way, word] & box[tree[node, 0], word]
                        if reached:
                            stack[depth] = tree[node, 2 + way]
                            depth += 1
            link = above[~leaf]
            while link >= 0:
                box[tree[link >> 1, 0]] = everything
                link = above[link >> 1]
    return np.array(found, np.int32).reshape(-1, 3)


@jit
def _bit(position: int) -> np.uint64:
    return np.uint64(1) << np.uint64(position & 63)


@jit
def _sides(tree: Array, masks: Array, counts: Array, words: int) -> tuple[Array, Array]:
    """The bins that each split sends left and right, as bits, and how many it sends left."""
    sides, cuts = np.zeros((len(tree), 2, words), np.uint64), np.zeros(len(tree), np.int64)
    for s in range(len(tree)):
        for value in range(counts[tree[s, 0]]):
            bit = tree[s, 1] + value
            right = (masks[bit >> 3] >> (bit & 7)) & 1
            sides[s, right, value >> 6] |= _bit(value)
            cuts[s] += 1 - right
    return sides, cuts


@jit
def _lowest_first(tree: Array, signs: Array) -> Array:
    """A tree's leaves, with those on the lower side of each split before those on the higher."""
    leaves, stack = np.empty(len(tree) + 1, np.int64), np.zeros(len(tree) + 1, np.int64)
    count, depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        if node < 0:
            leaves[count] = ~node
            count += 1
        else:
            lower = int(signs[tree[node, 0]] < 0)
            stack[depth], stack[depth + 1] = tree[node, 3 - lower], tree[node, 2 + lower]
            depth += 2
    return leaves


@fast_jit
def _rises(values: Array, low: int, high: int, features: Array, out: Array) -> None:
    """Write the higher leaf's curve less the lower one's into ``out``."""
    for g in range(len(out)):
        out[g] = 0
    for r in range(len(features)):
        difference = values[high, r] - values[low, r]
        for g in range(len(out)):
            out[g] += difference * features[r, g]


@fast_jit
def squared_falls(
    pairs: Array, values: Array, features: Array, by_pair: Array, by_level: Array, gradient: Array
) -> float:
    """½ Σ w × (how far the higher curve is below the lower)², whose gradient is added.

    The weights w (pairs, levels) are ``by_pair`` (pairs, 2) times ``by_level`` (2, levels).
    """
    total, rises = 0.0, np.empty(features.shape[1], values.dtype)
    zero = values.dtype.type(0)
    for e in range(len(pairs)):
        low, high = pairs[e, 0], pairs[e, 1]
        _rises(values, low, high, features, rises)
        squares, first, second = zero, by_pair[e, 0], by_pair[e, 1]
        for g in range(len(rises)):
            fall = min(rises[g], zero)
            rises[g] = fall * (first * by_level[0, g] + second * by_level[1, g])
            squares += fall * rises[g]
        if squares > 0:
            total += squares / 2
            for r in range(len(features)):
                slope = zero
                for g in range(len(rises)):
                    slope += rises[g] * features[r, g]
                gradient[high, r] += slope
                gradient[low, r] -= slope
    return total


@fast_jit
def relax(
    pairs: Array,
    values: Array,
    shares: Array,
    features: Array,
    moves: Array,
    tol: float,
    sweeps: int,
) -> None:
    """Close each pair's largest fall in turn, until none is above ``tol`` or the sweeps run out.

    ``moves`` (levels, r) close a unit fall at each level. The two leaves divide a move so that
    their mean under ``shares`` stays.
    """
    rises, moved_in = np.empty(features.shape[1]), np.zeros(len(values), np.int32)
    for sweep in range(1, sweeps + 1):
        settled = True
        for k in range(len(pairs)):
            e = k if sweep % 2 else len(pairs) - 1 - k
            low, high = pairs[e, 0], pairs[e, 1]
            if max(moved_in[low], moved_in[high]) < sweep - 1:
                continue
            _rises(values, low, high, features, rises)
            worst, fall = -1, -tol
            for g in range(len(rises)):
                if rises[g] < fall:
                    worst, fall = g, rises[g]
            if worst < 0:
                continue
            up = shares[low] / (shares[low] + shares[high])
            for r in range(len(features)):
                values[high, r] -= fall * up * moves[worst, r]
                values[low, r] += fall * (1 - up) * moves[worst, r]
            moved_in[low], moved_in[high], settled = sweep, sweep, False
        if settled:
            return


@jit
def offsets(pairs: Array, values: Array, features: Array, margin: float) -> Array:
    """What to add to each leaf's whole curve, so that every pair rises by at least ``margin``.

    Raising the higher leaves would do, and so would lowering the lower. This is their mean.
    """
    rises, needed = np.empty(features.shape[1]), np.empty(len(pairs))
    up, down = np.zeros(len(values)), np.zeros(len(values))
    for e in range(len(pairs)):
        low, high = pairs[e, 0], pairs[e, 1]
        _rises(values, low, high, features, rises)
        needed[e] = margin - rises.min()
        up[high] = max(up[high], up[low] + needed[e])
    for e in range(len(pairs) - 1, -1, -1):
        low, high = pairs[e, 0], pairs[e, 1]
        down[low] = min(down[low], down[high] - needed[e])
    return (up + down) / 2


@jit
def with_ends(values: Array, below: float, above: float) -> Array:
    """The rows of ``values`` (n, G), with one more point at each end, so far from its neighbour.

    All are whole multiples of a small unit, and bounded, so that their differences are exact.
    """
    out = np.empty((len(values), values.shape[1] + 2))
    below, above = max(np.rint(below / _UNIT), 1) * _UNIT, max(np.rint(above / _UNIT), 1) * _UNIT
    for i in range(len(values)):
        row, given = out[i], values[i]
        for g in range(len(given)):
            row[g + 1] = np.rint(min(max(given[g], -_LARGEST), _LARGEST) / _UNIT) * _UNIT
        row[0], row[-1] = row[1] - below, row[-2] + above
    return out
