"""From a user's rows to a fitted model's answers: check the levels, encode, answer in chunks.

Estimators, commands and reports all predict through this. It neither warns nor prints: methods
return `Notices`, which the caller shows in its own way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Roles, Rows
from itl_dist.data.sources.memory import has_names, to_table
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.forecasting.rows import encode_future
from itl_dist.inference.notices import (
    NO_NOTICES,
    Notices,
    describe_unseen,
    encode_with_notices,
    stray_notices,
)
from itl_dist.inference.schema import Schema
from itl_dist.model.exposure import check_exposures
from itl_dist.model.fitted import CHUNK_ROWS, Model, chunks

MAX_LEVELS = 100_000


@dataclass(frozen=True)
class Predictor:
    """A model with its schema. It may use ``threads`` threads, and errors call it ``name``."""

    model: Model
    schema: Schema
    threads: int = 1
    name: str = "the model"

    @classmethod
    def of(cls, model: Model) -> "Predictor":
        """The predictor of a stored model."""
        return cls(model, Schema.of(model))

    def encode(self, X: Any) -> tuple[Array, Notices]:
        """The matrix (n, fields) of an array, frame or table in memory, or of dicts."""
        if self._is_encoded(X):
            matrix = np.ma.filled(X.astype(np.float64, copy=False), np.nan)
            matrix, strays = self.model.encoder.screen(np.ascontiguousarray(matrix))
            return matrix, stray_notices(self.model.encoder, strays)
        X = from_dicts(X)
        table = to_table(X)
        names = self.schema.match(table.column_names, has_names(X), self.name)
        return self.encode_columns([table[name] for name in names])

    def encode_columns(self, inputs: list[pa.ChunkedArray]) -> tuple[Array, Notices]:
        """The matrix (n, fields) of columns that are already matched to ``schema.inputs``."""
        model = self.model
        if model.forecast is None:
            matrix, notices = encode_with_notices(model.encoder, inputs)
        else:
            matrix, notices = encode_future(model, pa.table(inputs, self.schema.inputs))
        if (exposure := model.exposure) is not None:
            check_exposures(matrix[:, exposure.field], exposure.column)
        if notices.unseen and self.schema.unseen == "error":
            for column in model.inputs.columns:
                if column.name in notices.unseen and column.kind == "category":
                    raise InputError(describe_unseen(column.name, notices.unseen[column.name]))
        return matrix, notices

    def encode_labelled(self, table: pa.Table, roles: Roles) -> tuple[Rows, Array, Notices]:
        """The rows that have a target and some weight, and their positions in the table.

        ``roles.inputs`` are the table's names for ``schema.inputs``, in that order.
        """
        weight, dropped = roles.weights(table, self.model.task)
        used = weight > 0
        table = table.filter(used)
        X, notices = self.encode_columns([table[name] for name in roles.inputs])
        rows = Rows(X, roles.targets(table, self.model.task), weight[used])
        return rows, np.flatnonzero(used), notices + Notices(dropped=dropped)

    def answer(self, X: Array, levels: Array) -> Array:
        """Answers (n, k) for any number of encoded rows, at levels (k,) from `check_levels`."""
        return self.map(lambda chunk: self.model.answer(chunk, levels), X)

    def map(self, function: Callable[..., Array], X: Array, *per_row: Array) -> Array:
        """``function(X, *per_row)`` a chunk of rows at a time, so that memory stays bounded."""
        if len(X) <= CHUNK_ROWS:
            return function(X, *per_row)
        first, *rest = zip(*map(chunks, (X, *per_row)), strict=True)
        head = function(*first)
        out = np.empty((len(X), *head.shape[1:]), head.dtype)
        out[: len(head)] = head

        def fill(work: tuple[Array, tuple[Array, ...]]) -> None:
            destination, arguments = work
            destination[:] = function(*arguments)

        list(ordered_map(fill, zip(chunks(out[len(head) :]), rest, strict=True), self.threads))
        return out

    def _is_encoded(self, X: Any) -> bool:
        """Whether X is a finite numeric array that the model reads as it is."""
        return (
            isinstance(X, np.ndarray)
            and X.ndim == 2
            and X.dtype.kind in "fiub"
            and self.model.encoder.numeric
            and not (self.model.forecast or self.model.exposure)
            and X.shape[1] == len(self.schema.columns) == len(self.schema.inputs)
            and not np.isinf(X).any()
        )


def default_level(model: Model) -> float:
    """The model's setting ``level``, or else its family's default."""
    level = model.summary.get("settings", {}).get("level")
    return model.task.default_level if level is None else float(level)


def check_levels(model: Model, levels: ArrayLike | None) -> tuple[Array, Notices]:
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
        text = f"level {asked[thin][0]:g} has too few of the {rows:,} training rows beyond it"
        return asked, Notices((f"{text}, so its answer is extrapolated",))
    return asked, NO_NOTICES
