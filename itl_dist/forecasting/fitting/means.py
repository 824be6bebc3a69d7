"""The shift under which the means of counts add up to the actual counts.

A smooth curve blurs the edge between 0 and 1, and so gives slow series a little too much.
"""

from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.features.base import BASE, SCALE
from itl_dist.forecasting.fitting.examples import Examples, targets_and_weights
from itl_dist.model.distribution import Distributions
from itl_dist.model.fitted import Model
from itl_dist.model.steps.levels import Shift

_SPANS, _SPAN_ROWS = 64, 750
_TRIAL, _LARGEST = -0.05, 0.3


def with_right_means(model: Model, examples: Examples) -> Model:
    """The model with an offset before its last step, found by the secant through two trials."""
    X, y, weights = _some_rows(model, examples)

    def shifted(offset: float) -> Model:
        return replace(model, steps=(*model.steps[:-1], Shift(offset, 0.0), model.steps[-1]))

    excess, moved = (
        weights @ (Distributions.of(shifted(it), X).mean() - y) for it in (0.0, _TRIAL)
    )
    if excess <= moved:  # Every mean is 0.
        return model
    return shifted(float(np.clip(_TRIAL * excess / (excess - moved), -_LARGEST, _LARGEST)))


def _some_rows(model: Model, examples: Examples) -> tuple[Array, Array, Array]:
    """The matrix, targets and weights of examples from all over. Each series counts alike."""
    parts, count = [], min(_SPANS, -(-examples.rows // _SPAN_ROWS))
    for start in range(0, examples.rows, -(-examples.rows // count)):
        for queries in examples.queries(start, min(start + _SPAN_ROWS, examples.rows)):
            table, (y, weights) = examples.features.table(queries), targets_and_weights(queries)
            spread = table[SCALE].to_numpy() * (1 + 2 * table[BASE].to_numpy())
            parts.append((model.encoder.encode(table)[0], y, weights / spread))
    X, y, weights = map(np.concatenate, zip(*parts, strict=True))
    return X, y, weights
