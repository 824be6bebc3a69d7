"""The settings of a fit that has no target to tune them on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from itl_dist.bases.embedding import Embedding
from itl_dist.columns import Field
from itl_dist.errors import InputError
from itl_dist.fitting.ridge import typical_distance
from itl_dist.kernels import PROFILES, Kernel
from itl_dist.rows import Rows
from itl_dist.settings import Settings


def settle(rows: Rows, fields: Sequence[Field], settings: Settings) -> Settings:
    """Fill in the kernel and the penalty from the inputs alone."""
    name = (settings.kernel or "laplace").strip()
    if name not in PROFILES:
        raise InputError(f"kernel={name!r}: with no target, use one of {', '.join(PROFILES)}")
    metric = settings.metric or ("raw" if name == "chi2" else "standard")
    if metric == "learned":
        raise InputError("metric='learned' needs a target to learn from")
    if settings.basis == "fourier":
        raise InputError("basis='fourier' does not decay, so it would not flag distant rows")
    rows = rows[:50_000]
    points = Embedding.learn(rows.X, rows.weight, fields, metric)(rows.X[:1000])
    kernel = Kernel(name, settings.bandwidth or typical_distance(points) / 2)
    return replace(
        settings,
        kernel=name,
        metric=metric,
        bandwidth=kernel.bandwidth,
        regularization=settings.regularization or 1e-5,
        smoothing=settings.smoothing or 0.1 * float(np.mean(kernel(points, points))),
        level_weights=settings.level_weights or [1.0],
    )
