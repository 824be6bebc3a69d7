"""From a user's rows to a fitted model's answers: check the levels, encode, answer in chunks.

Estimators, commands and reports all predict through this. It neither warns nor prints: methods
return `Notices`, which the caller shows as it likes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notice, Notices, dropped_rows
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Roles, Rows
from itl_dist.data.sources.memory import has_names, to_table
from itl_dist.data.strays import refuse_unseen, stray_notices
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted, Model, chunks

ANSWERED_ROWS = 2048
"""Rows answered at once: few enough that the output steps' arrays stay in the cache."""
MAX_LEVELS = 100_000
MAX_COLUMNS = 10_000
"""The most columns of answers in a table that is written."""
_THIN = (
    "level {level:g} has too few of the {rows:,} training rows beyond it, so its answer is "
    "extrapolated"
)


@dataclass(frozen=True)
class Encoded:
    """Rows that the model's `Predictor` has encoded already."""

    matrix: Array


@dataclass(frozen=True)
class Predictor:
    """A model with its schema. It may use ``threads`` threads, and errors call it ``name``."""

    fitted: Fitted
    schema: Schema
    threads: int = 1
    name: str = "the model"

    @classmethod
    def of(cls, fitted: Fitted) -> "Predictor":
        """The predictor of a stored model."""
        return cls(fitted, Schema.of(fitted))

    @property
    def model(self) -> Model:
        """The model that answers for encoded rows."""
        return self.fitted.model

    def encode(self, X: Any) -> tuple[Array, Notices]:
        """The matrix (n, fields) of an array, frame or table in memory, or of dicts."""
        if isinstance(X, Encoded):
            return X.matrix, NO_NOTICES
        if self._is_encoded(X):
            matrix = np.ma.filled(X.astype(np.float64, copy=False), np.nan)
            matrix, strays = self.model.encoder.screen(np.ascontiguousarray(matrix))
            return self._checked(matrix), stray_notices(self.model.encoder, strays)
        X = from_dicts(X)
        table = to_table(X)
        names = self.schema.match(table.column_names, has_names(X), self.name)
        return self.encode_columns([table[name] for name in names])

    def encode_columns(self, inputs: list[pa.ChunkedArray]) -> tuple[Array, Notices]:
        """The matrix (n, fields) of columns that are already matched to ``schema.inputs``."""
        matrix, notices = self.fitted.encode(inputs)
        refuse_unseen(self.fitted.inputs, notices, self.schema.unseen)
        return self._checked(matrix), notices

    def encode_labelled(self, table: pa.Table, roles: Roles) -> tuple[Rows, Array, Notices]:
        """The rows that have a target and some weight, and their positions in the table.

        ``roles.inputs`` are the table's names for ``schema.inputs``, in that order.
        """
        weight, dropped = roles.weights(table, self.model.task)
        used = weight > 0
        table = table.filter(used)
        X, notices = self.encode_columns([table[name] for name in roles.inputs])
        rows = Rows(X, roles.targets(table, self.model.task), weight[used])
        return rows, np.flatnonzero(used), notices + dropped_rows(dropped, roles.target)

    def answer(self, X: Array, levels: Array) -> Array:
        """Answers (n, k) for any number of encoded rows, at levels (k,) from `check_levels`."""
        return self.map(lambda chunk: self.model.answer(chunk, levels), X)

    def map(self, function: Callable[..., Array], X: Array, *per_row: Array) -> Array:
        """``function(X, *per_row)`` a chunk of rows at a time, so that memory stays bounded."""
        if len(X) <= ANSWERED_ROWS:
            return function(X, *per_row)
        first, *rest = zip(*(chunks(it, ANSWERED_ROWS) for it in (X, *per_row)), strict=True)
        head = function(*first)
        out = np.empty((len(X), *head.shape[1:]), head.dtype)
        out[: len(head)] = head

        def fill(work: tuple[Array, tuple[Array, ...]]) -> None:
            destination, arguments = work
            destination[:] = function(*arguments)

        destinations = chunks(out[len(head) :], ANSWERED_ROWS)
        list(ordered_map(fill, zip(destinations, rest, strict=True), self.threads))
        return out

    def _checked(self, X: Array) -> Array:
        for step in self.model.steps:
            step.check_rows(X)
        return X

    def _is_encoded(self, X: Any) -> bool:
        """Whether X is a finite numeric array that the model reads as it is."""
        return (
            isinstance(X, np.ndarray)
            and X.ndim == 2
            and X.dtype.kind in "fiub"
            and self.model.encoder.numeric
            and self.fitted.inputs is self.model.encoder
            and X.shape[1] == len(self.schema.columns) == len(self.schema.inputs)
            and not np.isinf(X).any()
        )


def default_level(model: Fitted) -> float:
    """The model's setting ``level``, or else its family's default."""
    level = model.summary["settings"].get("level")
    return model.task.default_level if level is None else float(level)


def check_levels(model: Fitted, levels: ArrayLike | None) -> tuple[Array, Notices]:
    """Valid levels of shape (), (k,) or (n, k). None means `default_level`."""
    task, rows = model.task, model.summary["rows"]
    asked = task.check_levels(default_level(model) if levels is None else levels)
    if asked.ndim > 2 or asked.shape[-1:] == (0,):
        raise InputError(f"levels must be a number, or of shape (k,) or (n, k): {asked.shape}")
    if asked.ndim and asked.shape[-1] > MAX_LEVELS:
        raise InputError(
            f"{asked.shape[-1]:,} levels are more than the {MAX_LEVELS:,} that one call may "
            "ask: for one level a row, give them the shape (n, 1)"
        )
    if (thin := task.thin_levels(asked, rows)).any():
        return asked, Notices([Notice.of("thin_level", _THIN, level=asked[thin][0], rows=rows)])
    return asked, NO_NOTICES
