"""The rows from which output steps are fitted."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import chunks
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import CurveStep, Pipeline, Step, adjust

_SOME_ROWS = 500


@dataclass(frozen=True)
class HeldOut:
    """Rows in random order, and their ``curves`` from kernel models that had not seen them."""

    rows: Rows
    curves: Curves

    @classmethod
    def of(cls, kernel: KernelModel, rows: Rows) -> "HeldOut":
        """Rows that this very kernel model has not seen."""
        return cls(rows, Curves.join([kernel.curves(X) for X in chunks(rows.X)]))

    def __getitem__(self, chosen: Array | slice) -> "HeldOut":
        return HeldOut(self.rows[chosen], self.curves[chosen])

    def __len__(self) -> int:
        return len(self.rows)

    def through(self, pipeline: Pipeline, threads: int = 1) -> Curves:
        """The held-out curves after the steps of a model, which may since have learned the rows."""
        simple = [step for step in pipeline.steps if isinstance(step, CurveStep)]

        def of_part(part: HeldOut) -> Curves:
            if len(simple) == len(pipeline.steps):
                return adjust(part.curves, simple)
            return part._through_any_steps(pipeline)

        return Curves.join(list(ordered_map(of_part, chunks(self), threads)))

    def _through_any_steps(self, pipeline: Pipeline) -> Curves:
        """A step may ask about altered copies of a row, which no held-out curve answers.

        Those get the model's curve, less what the model has learned from the row itself. A last
        column numbers the rows, so that each copy is traced to its row.
        """
        learned = pipeline.source(self.rows.X).values - self.curves.values
        ordered = (np.diff(self.curves.values) >= 0).all()  # Those of classes have no order.

        def source(X: Array) -> Curves:
            curves = pipeline.source(np.ascontiguousarray(X[:, :-1]))
            curves = Curves(curves.grid, curves.values - learned[X[:, -1].astype(int)])
            return curves.rearranged() if ordered else curves

        return Pipeline(source, pipeline.steps)(np.c_[self.rows.X, np.arange(len(self))])

    def shifted_to(self, kernel: KernelModel) -> "HeldOut":
        """The curves, moved by the mean change to a kernel model that has since learned the rows.

        Errors on the newest rows include a drift, which that model has now learned. Calibrating
        on the curves as they were would correct it twice.
        """
        moves = HeldOut.of(kernel, self.rows).curves.values - self.curves.values
        values = self.curves.values + np.average(moves, axis=0, weights=self.rows.weight)
        curves = Curves(self.curves.grid, values)
        return HeldOut(self.rows, curves.rearranged() if kernel.task.ordered_levels else curves)


@dataclass(frozen=True)
class Evidence:
    """All that a stage of calibration may use.

    ``sample`` has training rows in random order, and is None when a fitted model gets fresh rows.
    ``previous`` are the steps of the model that is being renewed. They stay as they are in each
    stage that lacks the rows to fit others.
    """

    held_out: HeldOut | None
    sample: Rows | None = None
    previous: tuple[Step, ...] = ()
    calibrates: bool = True
    """Whether the held-out rows may move the levels."""
    by_time: bool = False
    """Whether the held-out rows are the newest, and the model is for later times."""
    group_field: int | None = None
    """The encoded field whose groups are calibrated apart."""
    threads: int = 1

    @property
    def some_inputs(self) -> Array:
        """A few encoded rows, of the sample or else of those held out."""
        return (self.sample or cast(HeldOut, self.held_out).rows).X[:_SOME_ROWS]

    def kept(self, stage: str) -> tuple[Step, ...]:
        """The previous steps of one stage."""
        return tuple(step for step in self.previous if step.stage == stage)
