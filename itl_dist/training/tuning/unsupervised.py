"""The settings of a fit that has no target to tune them on."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import cast

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.embedding import Embedding, Scaling
from itl_dist.model.kernels import PROFILES, Kernel
from itl_dist.settings import Metric, Settings
from itl_dist.training import defaults
from itl_dist.training.builders.isolation import IsolationPart
from itl_dist.training.builders.smooth import SmoothPart
from itl_dist.training.spec import Spec

_ROWS = 512
"""As many rows as a default basis has centres, which is the finest detail that it can hold."""
_SHARP = 0.03
"""A κ, over the mean kernel value, at which the raw sets nearly meet their shares."""
_HEIGHT = 0.25
"""The mean value to which the isolation kernel is scaled, since the solver expects t near 1."""


def settle(rows: Rows, fields: Sequence[Field], spec: Spec, settings: Settings) -> Spec:
    """Fill in the kernel and the penalty from the inputs alone."""
    part = spec.first(SmoothPart)
    if part is None or len(spec.parts) > 1:
        asked, known = (settings.kernel or spec.kernel).strip(), ", ".join(["isolation", *PROFILES])
        raise InputError(f"kernel={asked!r}: with no target, use one of {known}")
    if part.metric == "learned":
        raise InputError("metric='learned' needs a target to learn from")
    if part.basis == "fourier":
        raise InputError("basis='fourier' does not decay, so it would not flag distant rows")
    shaped = part.metric or part.bandwidth or settings.smoothing or settings.kernel_weights
    if settings.kernel is None and (shaped or part.basis == "exact"):
        # Such settings are in the units of the Laplace kernel.
        part = replace(SmoothPart(**asdict(part)), name="laplace")
    rows = rows[: defaults.EMBEDDING_ROWS]
    if isinstance(part, IsolationPart):
        part, smoothing = _settle_isolation(part, rows, fields, settings)
    else:
        part, smoothing = _settle_smooth(part, rows, fields)
    return replace(
        spec,
        parts=(replace(part, level_weight=part.level_weight if settings.level_weights else 1.0),),
        regularization=spec.regularization or 1e-5,
        smoothing=spec.smoothing or smoothing,
    )


def _settle_isolation(
    part: IsolationPart, rows: Rows, fields: Sequence[Field], settings: Settings
) -> tuple[SmoothPart, float]:
    """The part with its bandwidth and weight, and κ.

    A sharp hinge rests h on the outermost rows, and so lifts groups of outliers to the height of
    the rest. A wide one ranks rows better, and calibration restores the shares that it shifts.
    """
    if part.metric:
        raise InputError(f"metric={part.metric!r}: the isolation kernel learns its scales")
    basis, first = replace(part, basis="nystrom").learn(rows, fields), rows[:_ROWS]
    share = basis.typicality(first.X) * first.weight / first.weight.sum()
    height = _height(basis.kernel, basis.embedding(first.X), share)
    weight = part.weight if settings.kernel_weights else _HEIGHT / height
    calibrated = settings.calibration and settings.validation_fraction != 0
    calibrated &= len(rows) >= defaults.FEWEST_VALIDATED_ROWS
    smoothing = (1.0 if calibrated else _SHARP) * weight * height
    return replace(part, bandwidth=basis.kernel.bandwidth, weight=weight), smoothing


def _settle_smooth(
    part: SmoothPart, rows: Rows, fields: Sequence[Field]
) -> tuple[SmoothPart, float]:
    """The part with its metric and bandwidth, and κ."""
    metric = cast(Scaling, part.metric or ("raw" if part.name == "chi2" else "standard"))
    points = Embedding.learn(rows.X, rows.weight, fields, metric)(rows.X[:_ROWS])
    distinct = np.unique(points, axis=0)
    rule = _chi2_bandwidth if part.name == "chi2" else _bandwidth
    kernel = Kernel(part.name, part.bandwidth or (rule(distinct) if len(distinct) > 1 else 1.0))
    height = _height(kernel, points, rows.weight[:_ROWS] / rows.weight[:_ROWS].sum())
    return replace(part, metric=cast(Metric, metric), bandwidth=kernel.bandwidth), _SHARP * height


def _height(kernel: Kernel, points: Array, share: Array) -> float:
    """The mean kernel value. h is a weighted mean of such values, so this sets the scale of κ."""
    return float(share @ kernel(points, points) @ share)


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
