"""The coordinates in which the smooth and linear parts see the rows."""

from dataclasses import replace
from typing import cast

import numpy as np

from itl_dist.model.bases.embedding import Embedding, NumberAxis, Scaling
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.ridge import learn_metric
from itl_dist.training.builders.screening import strongest_fields
from itl_dist.training.builders.trend import detrended


def embedding(context: BuildContext, metric: str) -> Embedding:
    """The embedding for a `Metric` or a `Scaling`, learned once for each context."""

    def learn() -> Embedding:
        if metric != "learned":
            rows = context.rows[: defaults.EMBEDDING_ROWS]
            most = defaults.DENSE_FIELDS if context.screens else len(context.fields)
            chosen = strongest_fields(context, most).tolist()
            if not chosen:  # Every field is constrained, so all rows are one point.
                return Embedding((NumberAxis(0, np.arange(2.0), np.zeros(2), 0.0, False),))
            fields = [context.fields[j] for j in chosen]
            axes = Embedding.learn(
                rows.X[:, chosen], rows.weight, fields, cast(Scaling, metric)
            ).axes
            return Embedding(tuple(replace(axis, field=chosen[axis.field]) for axis in axes))
        rows, plain = context.rows[: defaults.RIDGE_ROWS], embedding(context, "rank")
        target = detrended(context, rows)
        learned = learn_metric(plain(rows.X), target, rows.weight, defaults.RIDGE_CENTERS)
        return plain.with_metric(learned)

    return context.cached(("embedding", metric), learn)
