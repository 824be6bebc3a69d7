"""The explainer of the quantity that a user asks about."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from itl_dist._util.notices import Notices
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.inference.answers import class_levels, default_quantity, quantity
from itl_dist.inference.shapley import Explainer
from itl_dist.model.fitted import Model


@dataclass(frozen=True)
class ClassExplainer:
    """Explains each row's likeliest class, by the `Explainer` for that class's number."""

    model: Model
    of_class: Callable[[int], Explainer]

    @property
    def exact(self) -> bool:
        """See `Explainer.exact`."""
        return self.of_class(0).exact

    def __call__(self, X: Array, threads: int = 1) -> tuple[Array, Array]:
        """See `Explainer.__call__`."""
        likeliest = self.model.curves(X).values.argmax(axis=1)
        columns = len(self.model.encoder.names)
        values, variances = np.empty((len(X), 1 + columns)), np.empty((len(X), columns))
        for number in np.unique(likeliest).tolist():
            rows = likeliest == number
            values[rows], variances[rows] = self.of_class(number)(X[rows], threads)
        return values, variances


def explainer_for(
    model: Model, level: Any, background: Rows | None, orders: int
) -> tuple[Explainer | ClassExplainer, Notices]:
    """The explainer of a level that `quantity` takes, or with None of the usual one."""
    level, each = default_quantity(model) if level is None else level, class_levels(model)
    function, notices = quantity(model, level)
    explainer = Explainer.of(model, function, background, orders)
    if level != "probability" or not each:
        return explainer, notices

    @cache
    def of_class(number: int) -> Explainer:
        return Explainer.of(model, quantity(model, each[number])[0], background, orders)

    return ClassExplainer(model, of_class), notices
