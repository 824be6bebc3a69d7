"""The settings of a fit that has no target to tune them on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.embedding import Embedding
from itl_dist.model.kernels import PROFILES, Kernel
from itl_dist.training import defaults
from itl_dist.training.builders.smooth import SmoothPart
from itl_dist.training.settings import Settings
from itl_dist.training.spec import Spec

_ROWS = 512
"""As many rows as a default basis has centres, which is the finest detail that it can hold."""


def settle(rows: Rows, fields: Sequence[Field], spec: Spec, settings: Settings) -> Spec:
    """Fill in the kernel and the penalty from the inputs alone."""
    part, name = spec.first(SmoothPart), spec.kernel
    if part is None or len(spec.parts) > 1:
        asked = (settings.kernel or name).strip()
        raise InputError(f"kernel={asked!r}: with no target, use one of {', '.join(PROFILES)}")
    metric = part.metric or ("raw" if name == "chi2" else "standard")
    if metric == "learned":
        raise InputError("metric='learned' needs a target to learn from")
    if part.basis == "fourier":
        raise InputError("basis='fourier' does not decay, so it would not flag distant rows")
    rows = rows[: defaults.EMBEDDING_ROWS]
    points = Embedding.learn(rows.X, rows.weight, fields, metric)(rows.X[:_ROWS])
    distinct = np.unique(points, axis=0)
    rule = _chi2_bandwidth if name == "chi2" else _bandwidth
    kernel = Kernel(name, part.bandwidth or (rule(distinct) if len(distinct) > 1 else 1.0))
    share = rows.weight[:_ROWS] / rows.weight[:_ROWS].sum()
    # h is a weighted mean of kernel values, so their mean sets the scale of κ.
    height = float(share @ kernel(points, points) @ share)
    level_weight = part.level_weight if settings.level_weights else 1.0
    part = replace(part, metric=metric, bandwidth=kernel.bandwidth, level_weight=level_weight)
    return replace(
        spec,
        parts=(part,),
        regularization=spec.regularization or 1e-5,
        smoothing=spec.smoothing or 0.03 * height,
    )


def _bandwidth(points: Array) -> float:
    """Twice the radius of the density estimate that has the best leave-one-out likelihood.

    That resolves clusters and holes. It is capped at half the median distance, since a few
    outliers can make the likelihood favour any width.
    """
    squares, size = pdist(points, "sqeuclidean"), points.shape[1]
    widths = (np.sqrt(np.median(squares)) or 1.0) * 0.5 ** np.arange(1, 5.5, 0.5)
    others = squareform(squares) + np.diag(np.full(len(points), np.inf))

    def likelihood(width: float) -> float:
        variance = (width / 2) ** 2 / size
        return float(logsumexp(-others / (2 * variance), axis=1).mean() - size * np.log(width))

    return float(max(widths, key=likelihood))


def _chi2_bandwidth(points: Array) -> float:
    """Half the median χ² distance."""
    points = np.abs(points)  # The kernel itself refuses negative inputs.
    distances = [
        ((points[:k] - point) ** 2 / np.maximum(points[:k] + point, 1e-300)).sum(axis=1)
        for k, point in enumerate(points)
    ]
    return float(np.median(np.concatenate(distances))) / 2 or 1.0
