"""A fitted model: an encoder, a kernel model, and an ordered list of output steps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array, StoredAs, record
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.strays import encode_with_notices
from itl_dist.model.bases.base import Features
from itl_dist.model.curves import Curves
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import Groups, Pipeline, Promise, Step
from itl_dist.model.tasks import Task

CHUNK_ROWS = 8192
"""Rows whose features are handled at once."""

Table = TypeVar("Table", bound=Any)


def chunks(rows: Table, size: int = CHUNK_ROWS) -> Iterator[Table]:
    """Consecutive slices of ``size`` rows, of an array, a table or `Rows`."""
    return (rows[start : start + size] for start in range(0, len(rows), size))


@record("conformal")
class Conformal:
    """Sorted scores of fresh rows, under the ``steps`` that a model had before it saw them.

    ``groups`` gives each score's group, if the model is calibrated by group.
    """

    steps: tuple[Step, ...]
    scores: Annotated[Array, "calibration_row"]
    groups: Annotated[Array | None, "calibration_row"] = None


@record("model")
class Model:
    """The ``encoder`` reads rows, the ``kernel`` gives their curves, and ``steps`` adjust those.

    ``summary`` describes the fit, and answers are explained against the encoded ``background``,
    whose rows count by their ``background_shares``, or else equally.
    """

    encoder: Encoder
    kernel: Annotated[KernelModel, StoredAs("")]
    steps: tuple[Step, ...] = ()
    conformal: Conformal | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    background: Annotated[Array | None, "background_row background_field"] = None
    background_shares: Annotated[Array | None, "background_row"] = None

    @cached_property
    def curves(self) -> Pipeline:
        """The function from encoded rows to the curves from which all answers are read."""
        return Pipeline(self.kernel.curves, self.steps)

    def curves_from(self, X: Array, features: Features) -> Curves:
        """`curves` for encoded rows whose features Φ are already computed."""

        def source(rows: Array) -> Curves:
            return self.kernel.curves_from(features) if rows is X else self.kernel.curves(rows)

        return Pipeline(source, self.steps)(X)

    def answer(self, X: Array, levels: Array) -> Array:
        """Predictions (n, k) for encoded rows, at levels (k,) or (n, k)."""
        return self.task.answer(self.curves(X), levels)

    @property
    def promises(self) -> Promise:
        """What some step ensures of the answers, and every later step keeps."""
        holds = Promise.LEVEL_ORDER if self.task.ordered_levels else Promise(0)
        for step in self.steps:
            holds = holds & step.keeps | step.ensures
        return holds

    @property
    def cost(self) -> int:
        """How many curves of the kernel model one answer takes."""
        return math.prod(step.cost for step in self.steps)

    @property
    def groups(self) -> Groups | None:
        """The groups of rows that are calibrated apart, if any."""
        return next((step.groups for step in self.steps if step.groups), None)

    @property
    def group_column(self) -> str | None:
        """The column that makes those groups."""
        grouped = self.groups.field if self.groups else None
        return None if grouped is None else self.encoder.fields[grouped].column

    def with_steps(self, *added: Step) -> "Model":
        """The model with more steps, but for any that would break its order in x."""
        model = self
        for step in added:
            if Promise.INPUT_ORDER in step.keeps or Promise.INPUT_ORDER not in model.promises:
                model = replace(model, steps=(*model.steps, step))
        return model

    # The members of `Fitted`.

    @property
    def model(self) -> "Model":
        return self

    @property
    def models(self) -> tuple["Model", ...]:
        return (self,)

    @property
    def task(self) -> Task:
        return self.kernel.task

    @property
    def inputs(self) -> Encoder:
        return self.encoder

    @property
    def readable_columns(self) -> list[str]:
        return self.encoder.names

    @property
    def training_columns(self) -> tuple[Column, ...]:
        return self.encoder.columns

    def encode(self, inputs: Sequence[pa.ChunkedArray]) -> tuple[Array, Notices]:
        return encode_with_notices(self.encoder, inputs)

    def example(self) -> Array:
        return np.ones((1, len(self.encoder.fields)))

    def with_summary(self, summary: dict[str, Any]) -> "Model":
        return replace(self, summary=summary)


class Fitted(Protocol):
    """What is stored, served and scored: a `Model`, or something that makes rows for one."""

    @property
    def model(self) -> Model:
        """The model that answers for the rows that `encode` gives."""

    @property
    def models(self) -> tuple[Model, ...]:
        """That model, or of several targets one for each."""

    @property
    def task(self) -> Task:
        """The model's task."""

    @property
    def summary(self) -> dict[str, Any]:
        """The description of the fit."""

    @property
    def inputs(self) -> Encoder:
        """The columns of a row to predict."""

    @property
    def readable_columns(self) -> list[str]:
        """The names of those, and of any that such a row may have as well."""

    @property
    def training_columns(self) -> tuple[Column, ...]:
        """The columns, beside the target, of a row to learn from."""

    def encode(self, inputs: Sequence[pa.ChunkedArray]) -> tuple[Array, Notices]:
        """The model's matrix (n, fields), for the columns of `inputs` in their order."""

    def example(self) -> Array:
        """Some matrix of one row, whose making readies whatever `encode` needs."""

    def with_summary(self, summary: dict[str, Any]) -> Self:
        """A copy with another description."""


def single_rows(fitted: Fitted) -> Model:
    """What was loaded, if it is a model whose columns can be varied one row at a time."""
    if len(fitted.models) > 1:
        raise InputError("this is for one target at a time: choose one by for_target (--target)")
    if not isinstance(fitted, Model):
        raise InputError(
            "this is not for a forecaster, whose rows depend on their series' history: use "
            "explain, evaluate, or the plots of the fan, calibration, loss and contributions"
        )
    return fitted
