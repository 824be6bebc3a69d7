"""Regions of the input space, one for each job of a round.

Jobs on random shares of the rows would all find the same splits. A job that has a region finds
other splits than the rest, and sees its rows more densely. The jobs' trees are then joined under
the regions' splits, so a pass pays for one tree where each job grew one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.model.bases.partition import MAX_BINS, Bins, PartitionBasis

_EVEN = 0.15
"""How far from a half a region's share of its parent may be."""


@dataclass(frozen=True)
class Regions:
    """A full binary tree: node k sends a row to 2k + 1, or if its bin is above the cut to 2k + 2.

    ``shares`` has each node's share of the rows, and then each region's.
    """

    fields: Array
    cuts: Array
    shares: Array

    @classmethod
    def halving(cls, bins: Array, count: int, preferred: Sequence[int]) -> "Regions":
        """``count`` regions, a power of two, with about as many of these binned rows each.

        Each level cuts the next of the ``preferred`` fields that can be cut evenly. With no such
        field, there is one region.
        """
        if not len(preferred):
            return cls(np.empty(0, int), np.empty(0, int), np.ones(1))
        nodes, fields, cuts = [bins[:, preferred]], [], []
        for k in range(count - 1):
            counts = [np.bincount(column, minlength=MAX_BINS) for column in nodes[k].T]
            unevenness = np.abs(np.cumsum(counts, axis=1) / max(len(nodes[k]), 1) - 0.5)
            order = np.roll(np.arange(len(preferred)), 1 - (k + 1).bit_length())
            best = order[np.maximum(unevenness.min(axis=1), _EVEN)[order].argmin()]
            fields.append(preferred[best])
            cuts.append(unevenness[best].argmin())
            above = nodes[k][:, best] > cuts[-1]
            nodes += [nodes[k][~above], nodes[k][above]]
        shares = np.array([max(len(node), 1) for node in nodes]) / len(bins)
        return cls(np.array(fields), np.array(cuts), shares)

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def rows_in(self, region: int, X: Array, bins: Bins) -> Array:
        """The positions of a region's rows among encoded ones, which need not all be binned."""
        node, inside = len(self.cuts) + region, np.ones(len(X), bool)
        while node:
            node, side = divmod(node - 1, 2)
            field, cut = self.fields[node], self.cuts[node]
            edges = np.r_[-np.inf, bins.edges[slice(*bins.starts[field : field + 2])], np.inf]
            values, edge = X[:, field], edges[min(cut, len(edges) - 1)]
            above = ~(values <= edge) if bins.missing[field] > cut else values > edge
            inside &= above == side
        return np.flatnonzero(inside)

    def join(
        self, grown: Sequence[tuple[PartitionBasis, Array]]
    ) -> tuple[PartitionBasis, Array, Array]:
        """One tree of the regions' first trees, one of their second, and so on.

        ``grown`` has each region's trees and their leaves' values. Also returned are the joined
        leaves' values, and for each split the share of its region's splits that came before it.
        """
        top = len(self.cuts)
        first_bits = 8 * np.cumsum([0, *(len(basis.masks) for basis, _ in grown)])
        sides: Array = 2 * np.arange(top)[:, None] + [1, 2]
        splits: list[Array] = [np.empty((0, 4))]
        shares: list[Array] = [np.empty((0, 2))]
        amplitudes = [np.empty(0)]
        values, ranks, sizes = [np.empty(0)], [np.empty(0)], [0]
        for tree in range(max(len(basis.leaf_counts) for basis, _ in grown)):
            # The first region's masks begin with the step that every numeric split reads.
            head = np.c_[self.fields, MAX_BINS - 1 - self.cuts, sides]
            splits.append(head)
            shares.append(self.shares[sides])
            ranks.append(np.zeros(top))
            tree_amplitudes, next_split, next_leaf = [], top, 0
            for region, (basis, leaf_values) in enumerate(grown):
                first, last = basis.starts[np.minimum([tree, tree + 1], len(basis.starts) - 1)]
                moved, count = basis.splits[first:last].astype(np.int64), last - first
                moved[:, 1] += first_bits[region]
                moved[:, 2:] += np.where(moved[:, 2:] < 0, -next_leaf, next_split)
                head[:, 2:][sides == top + region] = next_split if count else ~next_leaf
                splits.append(moved)
                shares.append(basis.shares[first:last] * self.shares[top + region])
                tree_amplitudes.append(basis.amplitudes[first:last])
                values.append(leaf_values[first + tree : last + tree + 1] if count else np.zeros(1))
                ranks.append(np.arange(count) / max(count, 1))
                next_split, next_leaf = next_split + count, next_leaf + count + 1
            below = np.concatenate(tree_amplitudes)
            amplitudes += [np.full(top, below.mean()), below]
            sizes.append(next_split)
        joined = PartitionBasis(
            grown[0][0].bins,
            np.vstack(splits).astype(np.int32),
            np.cumsum(sizes),
            np.concatenate([basis.masks for basis, _ in grown]),
            np.vstack(shares).astype(np.float32),
            np.concatenate(amplitudes).astype(np.float32),
        )
        return joined, np.concatenate(values), np.concatenate(ranks)
