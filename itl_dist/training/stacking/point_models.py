"""Point models of many outputs, which all share one forest and one smooth kernel."""

import threading
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.bases.forest import Forest
from itl_dist.model.fitted import chunks
from itl_dist.model.kernels import Kernel
from itl_dist.settings import EffortName
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.metric import embedding
from itl_dist.training.builders.ridge import learn_metric, typical_distance
from itl_dist.training.effort import EFFORTS
from itl_dist.training.stacking.forest import GrownTrees, grow_trees

_FOREST_CELLS = 2**23
_RIDGE_ROWS = 2**15
_RIDGES = 0.003, 0.05, 0.8
_FOREST_RIDGES = np.inf, 0.15, 0.02
_METRIC_ROWS = 4000
_CHUNK = 2048


@dataclass(frozen=True)
class PointModel:
    """A ``forest``, and the ``coefficients`` (centres, outputs) of a ``smooth`` kernel."""

    forest: Forest
    smooth: NystromBasis
    coefficients: Array

    def __call__(self, X: Array) -> Array:
        """(3, n, outputs): the mean and the deviation of the trees, and the kernel's value."""
        mean, square = self.forest.moments(X, slice(None))
        smooth = self.smooth.features(X, "float32") @ self.coefficients
        return np.array([mean, np.sqrt(np.maximum(square - mean**2, 0)), smooth])


@dataclass(frozen=True)
class PointModels:
    """The point models of some rows in random order, whose y is (n, outputs), and their folds.

    ``context`` has the same rows with a single target, by which a wide table is screened.
    """

    rows: Rows
    folds: Array
    context: BuildContext
    effort: EffortName
    classes: bool
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def without(self, fold: int | None) -> PointModel:
        """The models of all rows but one fold's, or with None of all rows."""
        with self._lock:  # Several targets may ask at once.
            return self.context.cached(("point model", fold), lambda: self._fit(fold))

    def held_out(self, positions: Array) -> Array:
        """The `PointModel`'s values at some of the rows, each from that which lacks its fold."""
        found = np.empty((3, len(positions), self.rows.y.shape[1]))
        for fold in np.unique(self.folds[positions]).tolist():
            model, asked = self.without(fold), self.folds[positions] == fold
            # The first rows of a fold serve every target, so they are answered once.
            rows = np.flatnonzero(self.folds == fold)
            places = np.searchsorted(rows, positions[asked])
            with self._lock:
                parts = [
                    self.context.cached(("values", fold, k), partial(model, self.rows.X[some]))
                    for k, some in enumerate(
                        chunks(rows[: (places.max() // _CHUNK + 1) * _CHUNK], _CHUNK)
                    )
                ]
            found[:, asked] = np.concatenate(parts, axis=1)[:, places]
        return found

    def _fit(self, fold: int | None) -> PointModel:
        ridge, forest = self._first_forest
        if fold != 0:
            forest = self._trees(fold).forest(ridge, self.context.threads)
        return PointModel(forest, self._smooth, self._solve(fold, self._ridge))

    def _trees(self, fold: int | None) -> GrownTrees:
        context, kept = self.context, np.flatnonzero(self.folds != fold)
        rows = self.rows[kept[: _FOREST_CELLS // max(self.rows.X.shape[1], self.rows.y.shape[1])]]
        trees = EFFORTS[self.effort].forest_trees
        return grow_trees(rows, trees, self.classes, context.seed, context.threads)

    @cached_property
    def _first_forest(self) -> tuple[float, Forest]:
        """The ridge with the least squared error on the first fold, and the forest without that."""
        trees, held = self._trees(0), self._judged
        forests = {it: trees.forest(it, self.context.threads) for it in _FOREST_RIDGES}
        return min(
            forests.items(),
            key=lambda it: _squared_error(it[1].moments(held.X, slice(None))[0], held),
        )

    @cached_property
    def _judged(self) -> Rows:
        return self.rows[np.flatnonzero(self.folds == 0)[:4096]]

    @cached_property
    def _smooth(self) -> NystromBasis:
        rows = self.rows[np.flatnonzero(self.folds != 0)[:_METRIC_ROWS]]
        axes = embedding(self.context, "rank")
        metric = learn_metric(axes(rows.X), rows.y, rows.weight, defaults.RIDGE_CENTERS, 2)
        # The root of the map keeps more of the weak directions, which some output may need.
        axes = axes.with_metric(metric / np.linalg.norm(metric, axis=0) ** 0.5)
        count = min(EFFORTS[self.effort].shared_centers, len(self.rows))
        points = axes(self.rows.X[: 4 * count])
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        kernel = Kernel("laplace", 2 * typical_distance(points))
        return NystromBasis(axes, kernel, points[distinct[:count]])

    @cached_property
    def _sums(self) -> dict[int | None, Array]:
        """(Φ, Y)ᵀ (Φ, Y) over each fold's weighted rows, and under None over all."""
        rows, folds = self.rows[:_RIDGE_ROWS], self.folds[:_RIDGE_ROWS]

        def of_part(index: Array) -> tuple[int, Array]:
            both = np.empty((len(index), self._smooth.size + rows.y.shape[1]))
            features, root = self._features(rows.X[index]), np.sqrt(rows.weight[index])[:, None]
            np.concatenate([features, rows.y[index]], axis=1, out=both)
            both *= root
            return int(folds[index[0]]), both.T @ both

        parts = [it for k in np.unique(folds) for it in chunks(np.flatnonzero(folds == k), 4096)]
        sums: dict[int | None, Array] = {}
        for fold, found in ordered_map(of_part, parts, self.context.threads):
            for key in (fold, None):
                sums[key] = sums.get(key, 0) + found
        return sums

    def _features(self, X: Array) -> Array:
        return self._smooth.features(X, "float32")

    @cached_property
    def _norm(self) -> Array:
        centers = self._smooth.centers
        return np.asarray(self._smooth.kernel(centers, centers) + 1e-6 * np.eye(len(centers)))

    def _solve(self, fold: int | None, ridge: float) -> Array:
        sums, size = self._sums[None], self._smooth.size
        sums = sums if fold is None else sums - self._sums.get(fold, 0)
        gram = sums[:size, :size] + ridge * self._norm
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return np.asarray(cho_solve(factor, sums[:size, size:], check_finite=False))

    @cached_property
    def _ridge(self) -> float:
        """The one with the least squared error on the first fold."""
        held = self._judged
        features, _, _ = self._features(held.X), self._sums, self._norm  # Before threads need them.

        def error(ridge: float) -> float:
            return _squared_error(features @ self._solve(0, ridge), held)

        return _RIDGES[int(np.argmin(list(ordered_map(error, _RIDGES, self.context.threads))))]


def _squared_error(values: Array, rows: Rows) -> float:
    return float(rows.weight @ ((values - rows.y) ** 2).sum(axis=1))
