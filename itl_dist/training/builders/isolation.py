"""The part for level sets, whose scales and typical values are learned from the inputs alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.data.privacy import blurred
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.embedding import Embedding, NumberAxis
from itl_dist.model.bases.isolation import CityblockKernel, IsolationBasis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.smooth import SmoothPart
from itl_dist.training.builders.typicality import learn_typicalities

_LINEAR = 4.0
"""Beyond about this many typical differences from its median, an axis turns logarithmic."""
_RANKS = (np.arange(128) + 0.5) / 128
_BANDWIDTH_ROWS = 512
_CANDIDATES = 16
"""The rows from which each centre is chosen."""
_DRAWS = 16
"""The batches in which centres are drawn."""


@dataclass(frozen=True, kw_only=True)
class IsolationPart(SmoothPart):
    """The isolation kernel, by its values at centres."""

    def learn(self, rows: Rows, fields: Sequence[Field]) -> IsolationBasis:
        """The features, from rows in random order."""
        count = len(rows) if self.basis == "exact" else self.n_centers or 1
        first = rows[: defaults.EMBEDDING_ROWS]
        embedding = _embedding(first, fields)
        points = embedding(rows.X[: max(_CANDIDATES * count, _BANDWIDTH_ROWS)])
        distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
        distances = pdist(distinct[:_BANDWIDTH_ROWS], "cityblock")
        median = float(np.median(distances) if len(distances) else 1)
        kernel = CityblockKernel(self.name, self.bandwidth or median / _cuts(points.shape[1]))
        typicalities = learn_typicalities(first, fields, embedding)
        return IsolationBasis(embedding, kernel, _centers(distinct, kernel, count), typicalities)

    def _build(self, context: BuildContext) -> Basis:
        if context.task.supervised:
            raise InputError(
                f"kernel={self.name!r} is for level sets: with a target, use 'laplace'"
            )
        return self.learn(context.rows, context.fields)


def _cuts(dimensions: int) -> float:
    """The mean number of cuts between two rows at the median distance.

    In few dimensions, rows lie very near to some centres, and more cuts would leave a bump at each.
    """
    return min(4 + dimensions / 2, 7.0)


def _centers(points: Array, kernel: CityblockKernel, count: int) -> Array:
    """Distinct points, drawn the more often the further they lie from those that were drawn before.

    Centres drawn by chance alone would be too few in the thin outskirts, where the sets' edges lie.
    """
    if len(points) <= count:
        return points
    rng, gaps, drawn = np.random.default_rng(0), np.ones(len(points)), np.zeros(len(points), bool)
    for batch in filter(len, np.array_split(np.arange(count), _DRAWS)):
        waits = np.where(drawn, np.inf, rng.exponential(size=len(points)) / (gaps**2 + 1e-12))
        drawn[new := np.argsort(waits)[: len(batch)]] = True
        gaps = np.minimum(gaps, 1 - kernel(points, points[new], "float32").max(axis=1))
    return np.asarray(points[drawn])


def _embedding(rows: Rows, fields: Sequence[Field]) -> Embedding:
    """The standard embedding, with each number on a scale that wild values cannot move."""
    standard = Embedding.learn(rows.X, rows.weight, fields, "standard")
    axes = (
        _robust(axis, rows.X[:, axis.field], rows.weight) if isinstance(axis, NumberAxis) else axis
        for axis in standard.axes
    )
    return replace(standard, axes=tuple(axes))


def _robust(axis: NumberAxis, x: Array, weight: Array) -> NumberAxis:
    """c asinh((x - median) / c s), where s is the median difference between unequal values.

    Leaving out ties gives a flag, or a column that is mostly zero, the scale of its other values.
    The logarithmic ends keep the rows of a heavy tail within reach of each other.
    """
    present = ~np.isnan(x)
    x, weight = x[present], weight[present]
    if len(x) == 0 or x.min() == x.max():
        return axis
    quantiles = blurred(weighted.quantile(x, weight, _RANKS), np.sort(x))
    median, differences = quantiles[len(_RANKS) // 2], pdist(quantiles[:, None], "cityblock")
    if differences.any():
        scale = np.median(differences[differences > 0])
    else:
        scale = weighted.quantile(np.abs(x - median)[x != median], weight[x != median], 0.5)
    reach = np.arcsinh(np.abs(x - median).max() / scale / _LINEAR)
    steps = np.ceil(2 * min(reach, 32))
    values = np.arange(-steps, steps + 1) / 2
    knots = median + _LINEAR * scale * np.sinh(values)
    return NumberAxis(axis.field, knots, _LINEAR * values, 0.0, axis.gaps)
