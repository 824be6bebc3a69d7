"""One version of a model, and what it answers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.encoder import Column
from itl_dist.inference.predictor import Predictor, check_levels
from itl_dist.model.fitted import Fitted
from itl_dist.serving import request
from itl_dist.serving.replies import Answers, InputColumn, ModelDescription
from itl_dist.serving.rows import encode_rows
from itl_dist.workflows.score import output_columns

MOST_LISTED = 50
LEAST_ROWS_EACH = 5
"""Categories that are more, or on average rarer, than these may be names or addresses."""

_Levels = tuple[Array, list[str], list[str]]
"""Valid levels (k,), the names of their columns, and any notices about them."""


@dataclass(frozen=True)
class ServedModel:
    """A predictor with its number in a registry, if it came from one.

    A request takes one of these and uses no other, so no answer mixes two versions.
    """

    predictor: Predictor
    version: int | None

    @classmethod
    def warmed_up(cls, model: Fitted, version: int | None) -> "ServedModel":
        """Answer a row and a batch first, so that no request waits for Numba to compile."""
        predictor = Predictor.of(model)
        levels = np.atleast_1d(check_levels(model, None)[0])
        for rows in (1, 2):
            predictor.answer(model.example().repeat(rows, axis=0), levels)
        for column in model.inputs.columns:
            if column.effects:  # The first search builds the index of its values.
                column.known.find(column.known.values[:1])
        return cls(predictor, version)

    def predict(self, asked: request.PredictionRequest) -> Answers:
        """The reply to ``POST /predict``."""
        levels, columns, level_notices = self._checked_levels(tuple(asked.levels or ()))
        X, row_notices = encode_rows(self.predictor, asked.rows)
        return {
            "version": self.version,
            "columns": columns,
            "predictions": self.predictor.answer(X, levels).tolist(),
            "notices": [*level_notices, *row_notices.messages()],
        }

    def describe(self, problem: str | None) -> ModelDescription:
        """The reply to ``GET /model``."""
        model = self.predictor.fitted
        default = check_levels(model, None)[0]
        return {
            "version": self.version,
            "task": model.task.name,
            "target": self.predictor.schema.target,
            "training_rows": model.summary["rows"],
            "inputs": [_describe(column, model.summary["rows"]) for column in model.inputs.columns],
            "default_level": float(default),
            "valid_levels": model.task.allows(default)[1],
            "limits": {
                "bytes": request.MAX_BYTES,
                "rows": request.MAX_ROWS,
                "levels": request.MAX_LEVELS,
                "answers": request.MAX_ANSWERS,
            },
            "problem": problem,
        }

    @functools.cached_property
    def _checked_levels(self) -> Callable[[tuple[float, ...]], _Levels]:
        """Clients repeat their levels, and checking them is a tenth of a one-row request."""
        return functools.lru_cache(64)(functools.partial(_check_levels, self.predictor.fitted))


def _describe(column: Column, rows: int) -> InputColumn:
    described: InputColumn = {"name": column.name, "kind": column.kind}
    most = min(MOST_LISTED, rows / LEAST_ROWS_EACH)
    if column.categories is not None and len(column.categories) <= most and not column.has_rare:
        described["categories"] = column.categories.tolist()
    return described


def _check_levels(model: Fitted, asked: tuple[float, ...]) -> _Levels:
    checked, notices = check_levels(model, asked or None)
    levels = np.atleast_1d(checked)
    names = {level: name for name, level in output_columns(model, list(levels), ()).items()}
    return levels, [names[level] for level in levels], notices.messages()
