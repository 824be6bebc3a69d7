"""Kernels on inputs, k_X, and on levels, k_Θ."""

from typing import Protocol

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.compute import pairwise
from itl_dist.compute.lanes import padded
from itl_dist.compute.products import aligned

PROFILES = {
    "gaussian": pairwise.GAUSSIAN,
    "laplace": pairwise.LAPLACE,
    "matern": pairwise.MATERN,
    "chi2": pairwise.CHI2,
}


@record("kernel")
class Kernel:
    """A kernel that decays with distance. With r = ‖x - x'‖ / bandwidth:

    gaussian  exp(-r² / 2)
    laplace   exp(-r)
    matern    (1 + √3 r) exp(-√3 r)
    chi2      exp(-Σ_k (x_k - x'_k)² / (x_k + x'_k) / bandwidth), for x >= 0
    """

    name: str
    bandwidth: float

    def __call__(self, points: Array, centers: Array, dtype: str = "float64") -> Array:
        """The (n, M) kernel values between ``points`` (n, d) and ``centers`` (M, d)."""
        if self.name == "chi2" and (points < 0).any():
            raise InputError("the chi2 kernel needs inputs that are not negative")
        out = np.empty((len(points), len(centers)), dtype)
        scaled = np.ascontiguousarray(np.clip(points / self.bandwidth, -1e15, 1e15), dtype)
        columns = aligned((centers.shape[1], padded(len(centers))), out.dtype)
        columns[:, : len(centers)] = np.clip(centers.T / self.bandwidth, -1e15, 1e15)
        pairwise.kernel_block(scaled, columns, PROFILES[self.name], out)
        return out


class LevelKernel(Protocol):
    """A kernel on one coordinate, with its derivatives."""

    def __call__(self, s: Array, t: Array, ds: bool = False, dt: bool = False) -> Array:
        """k(s_i, t_j), differentiated once in s if ``ds`` and once in t if ``dt``."""


@record("smooth_level_kernel")
class SmoothLevelKernel:
    """``constant + linear * s t + gaussian * exp(-(s - t)² / 2 bandwidth²)``."""

    constant: float = 0.0
    linear: float = 0.0
    gaussian: float = 0.0
    bandwidth: float = 1.0

    def __call__(self, s: Array, t: Array, ds: bool = False, dt: bool = False) -> Array:
        gap = np.subtract.outer(s, t) / self.bandwidth
        bell = self.gaussian * np.exp(-0.5 * gap**2)
        line = self.linear * np.outer(np.ones_like(s) if ds else s, np.ones_like(t) if dt else t)
        if ds and dt:
            return np.asarray(line + bell * (1 - gap**2) / self.bandwidth**2)
        if ds or dt:
            return np.asarray(line + bell * (gap if dt else -gap) / self.bandwidth)
        return np.asarray(self.constant + line + bell)


@record("identity_level_kernel")
class IdentityLevelKernel:
    """1 for the same anchor and 0 for another, so that each anchor is fitted separately.

    Any other level is answered by its nearest anchor, and so every derivative is zero.
    """

    def __call__(self, s: Array, t: Array, ds: bool = False, dt: bool = False) -> Array:
        """See `LevelKernel`; ``t`` holds the anchors."""
        nearest = np.abs(np.subtract.outer(s, t)).argmin(axis=1)
        return np.eye(len(t))[nearest] * (not ds and not dt)


@record("hat_level_kernel")
class HatLevelKernel:
    """Each anchor's hat function: 1 there, 0 at every other anchor, and straight in between."""

    def __call__(self, s: Array, t: Array, ds: bool = False, dt: bool = False) -> Array:
        """See `LevelKernel`; ``t`` holds the anchors, and ``dt`` must be false."""
        piece, rows = np.clip(np.searchsorted(t, s, "right") - 1, 0, len(t) - 2), range(len(s))
        width, hats = np.diff(t)[piece], np.zeros((len(s), len(t)))
        share = 1 / width if ds else (s - t[piece]) / width
        hats[rows, piece], hats[rows, piece + 1] = (not ds) - share, share
        return hats
