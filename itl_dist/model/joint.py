"""A model of several targets: one `Model` for each, and a copula that joins their draws."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from scipy.special import ndtri, stdtr

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array, record
from itl_dist.data.columns import listing
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.spelling import match_names
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.tasks import Task

MAX_TARGETS = 100


@record("target_copula")
class TargetCopula:
    """Student's copula, with the correlations F Fᵀ of a ``factor`` F.

    The fewer its degrees of ``freedom``, the more often the targets are extreme together. With
    infinitely many, it is the normal copula.
    """

    factor: Annotated[Array, "target shock"]
    freedom: float

    def scores(self, random: np.random.Generator, shape: tuple[int, int]) -> Array:
        """Draws (*shape, targets), each of which alone is standard normal."""
        normal = np.einsum(
            "iks,ts->ikt", random.standard_normal((*shape, len(self.factor))), self.factor
        )
        if np.isinf(self.freedom):
            return np.asarray(normal)
        student = normal / np.sqrt(random.chisquare(self.freedom, (*shape, 1)) / self.freedom)
        return np.asarray(np.copysign(ndtri(stdtr(self.freedom, -np.abs(student))), student))


@record("joint_model")
class JointModel:
    """The ``members`` read the same encoded rows. ``summary`` has what they have in common."""

    members: tuple[Model, ...]
    copula: TargetCopula
    summary: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def models(self) -> tuple[Model, ...]:
        """Each target's model, whole, as if it had been fitted alone."""
        shared = {key: value for key, value in self.summary.items() if key != "targets"}
        return tuple(member.with_summary(shared | member.summary) for member in self.members)

    # The other members of `Fitted`.

    @property
    def model(self) -> Model:
        """The first target's."""
        return self.models[0]

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def inputs(self) -> Encoder:
        return self.model.encoder

    @property
    def readable_columns(self) -> list[str]:
        return self.model.readable_columns

    @property
    def training_columns(self) -> tuple[Column, ...]:
        return self.model.training_columns

    def encode(self, inputs: Sequence[pa.ChunkedArray]) -> tuple[Array, Notices]:
        return self.model.encode(inputs)

    def example(self) -> Array:
        return self.model.example()

    def with_summary(self, summary: dict[str, Any]) -> "JointModel":
        return replace(self, summary=summary)

    def with_models(self, models: Sequence[Model]) -> "JointModel":
        """A copy with these in place of its `models`, as after a calibration."""
        each = zip(self.members, models, strict=True)
        members = (
            new.with_summary(
                {k: v for k, v in new.summary.items() if k in old.summary or k not in self.summary}
            )
            for old, new in each
        )
        return replace(self, members=tuple(members))


def model_for_target(fitted: Fitted, name: str) -> Model:
    """The model of the target with this name, whatever its case and spacing."""
    names = [str(model.summary["target"]) for model in fitted.models]
    if (found := match_names(names, [name]).get(name)) is None:
        raise InputError(f"{name!r} is not one of the targets: {listing(names)}")
    return fitted.models[names.index(found)]
