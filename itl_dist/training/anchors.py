"""The anchors and level bases that the settings ask for."""

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.kernel_model import Anchors
from itl_dist.model.kernels import IdentityLevelKernel, LevelKernel, SmoothLevelKernel
from itl_dist.model.quadrature import RULES
from itl_dist.model.tasks import Task
from itl_dist.settings import Settings

RANK = 8
GRID_POINTS = 49


def place_anchors(task: Task, settings: Settings, rows: float, seed: int) -> Anchors:
    """Anchors for a fit on this many rows. Only the smooth level kernel acts on warped levels."""
    levels, weights = _levels(task, settings, rows, seed)
    z, warped = task.warp(levels), settings.level_kernel == "smooth"
    s = z if warped else levels
    low, high = task.level_range
    bandwidth = settings.level_bandwidth or (np.ptp(z) / 5 or 1.0 if warped else (high - low) / 5)
    reach = np.abs(s).max() or 1.0
    kernels: dict[str, LevelKernel] = {
        "smooth": SmoothLevelKernel(1.0, 1 / reach**2, 0.05, bandwidth),
        "gaussian": SmoothLevelKernel(gaussian=1.0, bandwidth=bandwidth),
        "identity": IdentityLevelKernel(),
        "none": SmoothLevelKernel(),
    }
    slopes = settings.crossing_penalty > 0
    rank = RANK if warped and settings.basis != "exact" else None
    basis = LevelBasis.learn(kernels[settings.level_kernel], s, weights, rank, slopes)
    kernels["smooth"] = SmoothLevelKernel(100.0, 100.0, 1.0, bandwidth)
    bias_kernel = kernels[settings.bias_kernel or settings.level_kernel]
    bias_basis = LevelBasis.learn(bias_kernel, s, weights, None, slopes)
    if len(z) == 1:
        grid = z + np.array([-1e-3, 1e-3])
    else:
        grid = z if settings.level_kernel == "identity" else np.linspace(z[0], z[-1], GRID_POINTS)
    return Anchors(levels, weights, warped, basis, bias_basis, grid)


def _levels(task: Task, settings: Settings, rows: float, seed: int) -> tuple[Array, Array]:
    if isinstance(settings.anchors, list):
        levels = task.check_levels(settings.anchors)
        weights = np.array(settings.anchor_weights or np.ones(len(levels)))
        if not 0 < len(levels) <= 512 or len(np.unique(levels)) < len(levels):
            raise InputError("anchors: give from 1 to 512 distinct levels")
        if len(weights) != len(levels):
            raise InputError(f"anchor_weights: give one for each of the {len(levels)} anchors")
        order = np.argsort(levels)
        return levels[order], weights[order] / weights.sum()
    if settings.anchor_weights is not None:
        raise InputError("anchor_weights: these need a list of levels in anchors")
    if settings.anchors is None:
        return task.default_anchors(settings.n_anchors, rows)
    points, weights = RULES[settings.anchors](settings.n_anchors, np.random.default_rng(seed))
    low, high = task.level_range
    return low + (high - low) * points, weights
