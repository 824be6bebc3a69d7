"""Kernel ridge regression, the quick stand-in by which metric and bandwidth are chosen."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from itl_dist.kernels import Kernel
from itl_dist.records import Array

_RIDGES = np.logspace(-7, 0, 15)


@dataclass(frozen=True)
class Ridge:
    """A fit at the ridge with the least leave-one-out error, and its left-out residuals."""

    coefficients: Array
    residuals: Array
    error: float

    @classmethod
    def fit(cls, kernel: Kernel, points: Array, centers: Array, u: Array, weight: Array) -> "Ridge":
        """Regress ``u`` on the kernel's values at the centres."""
        values, vectors = np.linalg.eigh(kernel(centers, centers))
        kept = values > 1e-6 * values[-1]
        root = vectors[:, kept] / np.sqrt(values[kept])
        share = weight / weight.sum()
        features = (kernel(points, centers, "float32") @ root.astype(np.float32)).astype(np.float64)
        features = (features - share @ features) * np.sqrt(share)[:, None]
        target = (u - share @ u) * np.sqrt(share)
        spectrum, rotation = np.linalg.eigh(features.T @ features)
        features = features @ rotation
        gains = 1 / (np.maximum(spectrum, 0)[:, None] + _RIDGES)
        solutions = gains * (target @ features)[:, None]
        slack = np.maximum(1 - share[:, None] - features**2 @ gains, 1e-6)
        residuals = (target[:, None] - features @ solutions) / slack / np.sqrt(share)[:, None]
        errors = share @ np.abs(residuals)
        best = errors.argmin()
        return cls(root @ (rotation @ solutions[:, best]), residuals[:, best], float(errors[best]))


def typical_distance(points: Array) -> float:
    """The median distance between distinct points, among the first few hundred."""
    distances = pdist(points[:400])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def learn_metric(points: Array, u: Array, weight: Array, centers: int, rounds: int = 3) -> Array:
    """A linear map that stretches the directions in which ``u`` changes.

    Each round fits a Laplace kernel under the last map, and takes the root of the average
    outer product of its gradients.
    """
    size = points.shape[1]
    metric = np.eye(size)
    for _ in range(rounds):
        mapped = points @ metric
        kernel, some = Kernel("laplace", 2 * typical_distance(mapped)), mapped[:4000]
        ridge = Ridge.fit(kernel, mapped, mapped[:centers], u, weight)
        values = kernel(some, mapped[:centers])
        distances = -np.log(np.maximum(values, 1e-300))
        pull = ridge.coefficients * values / np.where(distances > 1e-6, distances, np.inf)
        gradients = (pull @ mapped[:centers] - pull.sum(axis=1)[:, None] * some) @ metric.T
        strengths, directions = np.linalg.eigh(gradients.T @ gradients)
        if not strengths[-1] > 0:
            break
        strengths = np.maximum(strengths, 0) / strengths.mean() + 1e-3
        metric = (directions * np.sqrt(strengths))[:, -64:]
    return metric
