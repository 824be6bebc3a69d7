"""Kernel ridge regression, the quick stand-in by which metric and bandwidth are chosen."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from itl_dist._util.records import Array
from itl_dist.model.kernels import Kernel

_RIDGES = np.logspace(-7, 0, 15)
_METRIC_OUTPUTS = 32


@dataclass(frozen=True)
class RidgeFit:
    """A fit's coefficients at the centres, its left-out residuals, and their mean size."""

    coefficients: Array
    residuals: Array
    error: float


class Ridge:
    """Regression on a kernel's values at the leading points, factored once for any target."""

    def __init__(self, kernel: Kernel, points: Array, centers: int, weight: Array) -> None:
        values, vectors = np.linalg.eigh(kernel(points[:centers], points[:centers]))
        kept = values > 1e-6 * values[-1]
        root = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        self.share = share = weight / weight.sum()
        features = kernel(points, points[:centers], "float32") @ root
        features -= share.astype(np.float32) @ features
        features *= np.sqrt(share)[:, None]
        spectrum, rotation = np.linalg.eigh((features.T @ features).astype(np.float64))
        self.features, self.back = features @ rotation.astype(np.float32), root @ rotation
        self.gains = (1 / (np.maximum(spectrum, 0)[:, None] + _RIDGES)).astype(np.float32)
        self.slack = np.maximum(1 - share[:, None] - self.features**2 @ self.gains, 1e-4)

    def fit(self, u: Array) -> RidgeFit:
        """The fit at the ridge with the least leave-one-out error."""
        root = np.sqrt(self.share)
        target = ((u - self.share @ u) * root).astype(np.float32)
        solutions = self.gains * (target @ self.features)[:, None]
        residuals = (target[:, None] - self.features @ solutions) / self.slack / root[:, None]
        errors = self.share @ np.abs(residuals)
        best = errors.argmin()
        return RidgeFit(self.back @ solutions[:, best], residuals[:, best], float(errors[best]))


def typical_distance(points: Array) -> float:
    """The median distance between distinct points, among the first few hundred."""
    distances = pdist(points[:400])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def learn_metric(points: Array, u: Array, weight: Array, centers: int, rounds: int = 3) -> Array:
    """A linear map that stretches the directions in which ``u``, (n,) or (n, outputs), changes.

    Each round fits a Laplace kernel under the last map, and takes the root of the average
    outer product of its gradients.
    """
    metric = np.eye(points.shape[1])
    for _ in range(rounds):
        mapped = points @ metric
        kernel, some = Kernel("laplace", 2 * typical_distance(mapped)), mapped[:2000]
        ridge, values = Ridge(kernel, mapped, centers, weight), kernel(some, mapped[:centers])
        distances = -np.log(np.maximum(values, 1e-300))
        distances = np.where(distances > 1e-6, distances, np.inf)
        products = np.zeros((len(metric), len(metric)))
        for output in u.reshape(len(u), -1).T[:_METRIC_OUTPUTS]:
            slopes = ridge.fit(output).coefficients * values / distances
            gradients = (slopes @ mapped[:centers] - slopes.sum(axis=1)[:, None] * some) @ metric.T
            products += gradients.T @ gradients
        strengths, directions = np.linalg.eigh(products)
        if not strengths[-1] > 0:
            break
        strengths = np.maximum(strengths, 0) / strengths.mean() + 1e-3
        metric = (directions * np.sqrt(strengths))[:, -64:]
    return metric
