"""What the continuous known columns have lately done to a series, by a ridge fit at each origin.

Such effects drift, as that of wind on a price does while turbines are built.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.past import ratio

OUTPUTS = (
    "linear fit",
    "quadratic fit",
    "last residual",
    "mean residual",
    "residual in the same phase",
    "size of residuals",
)
"""What `recent_effects` gives. The residuals are those of the quadratic fit."""

_RIDGE = 0.02
_BATCH_CELLS = 2**20


def recent_effects(
    queries: Queries, fields: tuple[int, ...], cycle: int, recent: int
) -> dict[str, Array]:
    """By name, the `OUTPUTS` (n,). Each phase of the cycle has its own mean, and old rows fade."""
    fits, fit = np.unique(
        queries.series.astype(np.int64) * 2**32 + queries.origins - queries.panel.first + recent,
        return_inverse=True,
    )
    series, stops = fits // 2**32, fits % 2**32 - recent + 1
    phases, known = (queries.periods - queries.origins - 1) % cycle, queries.known[:, fields]
    found, step = np.empty((len(OUTPUTS), len(fit))), max(_BATCH_CELLS // (recent * len(fields)), 1)
    panel, lags = queries.panel, np.arange(-(recent // cycle) * cycle, 0)
    for start in range(0, len(fits), step):
        some, rows = slice(start, start + step), (start <= fit) & (fit < start + step)
        places = stops[some, None] + lags
        y = _taken(panel.targets, series[some], places)
        shift = panel.targets.shape[1] - panel.columns.shape[2]
        X = np.stack([_taken(panel.columns[k], series[some], places - shift) for k in fields], -1)
        found[:, rows] = _fitted(X, y, cycle, fit[rows] - start, phases[rows], known[rows])
    return dict(zip(OUTPUTS, found, strict=True))


def _taken(values: Array, series: Array, places: Array) -> Array:
    return np.where(places >= 0, values[series[:, None], places.clip(0)], np.nan).astype(np.float64)


def _fitted(X: Array, y: Array, cycle: int, fit: Array, phases: Array, known: Array) -> list[Array]:
    """Fits to windows X (fits, periods, fields) and y, for rows that name a fit and a phase."""
    usable = ~np.isnan(y + X.sum(axis=-1))
    weights = usable * np.exp(np.linspace(-2, 0, y.shape[1]))
    weights /= weights.sum(axis=1, keepdims=True) + 1e-300
    X, y = np.nan_to_num(X), np.nan_to_num(y)
    center = np.einsum("ft,ftk->fk", weights, X)
    spread = (
        np.sqrt(np.einsum("ft,ftk->fk", weights, (X - center[:, None]) ** 2))
        + 1e-9 * abs(center)
        + 1e-300
    )
    X = ((X - center[:, None]) / spread[:, None]).clip(-4, 4)
    asked = np.nan_to_num((known - center[fit]) / spread[fit]).clip(-4, 4)
    asked, values = np.c_[asked, asked**2], np.concatenate([X, X**2, y[..., None]], axis=-1)
    by_phase = weights.reshape(len(y), -1, cycle, 1)
    values = values.reshape(len(y), -1, cycle, values.shape[-1])
    means = ratio((by_phase * values).sum(axis=1), by_phase.sum(axis=1))
    values = np.nan_to_num(values - means[:, None]).reshape(*y.shape, -1)
    gram, forecasts = (values * weights[..., None]).transpose(0, 2, 1) @ values, []
    for count in (X.shape[-1], asked.shape[1]):
        ridge = gram[:, :count, :count] + _RIDGE * np.diag(np.repeat([1, 10], X.shape[-1])[:count])
        effects = np.linalg.solve(ridge, gram[:, :count, -1:])
        moves = asked[:, :count] - means[fit, phases, :count]
        forecasts.append(means[fit, phases, -1] + (moves * effects[fit, :, 0]).sum(axis=1))
    residuals = (values[..., -1] - (values[..., :-1] @ effects)[..., 0]) * usable
    last, size = residuals[:, -cycle:], (weights * np.abs(residuals)).sum(axis=1)
    return [*forecasts, last[fit, -1], last.mean(axis=1)[fit], last[fit, phases], size[fit]]
