"""The estimator of a task family that needs no methods beyond the common ones."""

import dataclasses
from typing import Any, get_type_hints

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.model.tasks import Task


def estimator_for(task: type[Task]) -> type[InfiniteEstimator]:
    """For ``FooTask``, the class ``InfiniteFoo``, which also takes the task's options."""
    hints = get_type_hints(task, include_extras=True)
    mixins: tuple[Any, ...] = (RegressorMixin,) if task.numeric_target else ()
    estimator = dataclasses.make_dataclass(
        f"Infinite{task.__name__.removesuffix('Task')}",
        [(name, hints[name], getattr(task, name)) for name in task.options],
        bases=(LevelScoreMixin, *mixins, InfiniteEstimator),
        namespace={"task_type": task, "__doc__": task.__doc__},
        kw_only=True,
        eq=False,
        repr=False,
    )
    estimator.__module__ = "itl_dist.estimators"  # Where pickle will look for it.
    return estimator
