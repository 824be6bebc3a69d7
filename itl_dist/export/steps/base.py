"""How a list of output steps is applied in a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from itl_dist.export.curves import Curves
from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.graph import Tensor, integers, op, where
from itl_dist.export.maps import position_in
from itl_dist.model.steps.base import Groups, Step
from itl_dist.model.steps.typical import TypicalValues

Earlier = Callable[[Tensor], Curves]
"""The curves of any encoded rows before a step."""

apply_step: Dispatcher[Curves] = Dispatcher("output step", "apply", "__call__")
"""``(step, earlier, X)`` gives the curves after the step."""

refused_rows: Dispatcher[Tensor | None] = Dispatcher("output step", "check_rows")
"""``(step, X)`` gives the rows (n, 1) that the step cannot answer for, if there can be any."""
refused_rows.register(Step)(lambda step, X: None)

CurveFunction = Callable[[Any, Curves], Curves]


def curve_step(cls: type[Step]) -> Callable[[CurveFunction], CurveFunction]:
    """A decorator for ``function(step, curves)``, which exports a `CurveStep`."""

    def add(function: CurveFunction) -> CurveFunction:
        apply_step.register(cls)(lambda step, earlier, X: function(step, earlier(X)))
        return function

    return add


def pipeline(source: Earlier, steps: tuple[Step, ...]) -> Earlier:
    """The curves after some steps."""
    if not steps:
        return source
    return lambda X: apply_step(steps[-1], pipeline(source, steps[:-1]), X)


def group_numbers(groups: Groups, X: Tensor) -> Tensor:
    """The number (n, 1) of each encoded row's group."""
    return position_in(groups.values, X.columns([groups.field or 0]))


def with_values(X: Tensor, typical: TypicalValues) -> Tensor:
    """The encoded rows, with fixed values in some fields."""
    count = op("Squeeze", op("Shape", X, dtype=np.int64, start=1))
    fields = op("Range", integers(0), count, integers(1))
    for field, value in zip(typical.fields, typical.values, strict=True):
        X = where(fields.equals(field), value, X)
    return X
