"""One version of a model, and what it answers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.inference.predictor import Predictor, check_levels
from itl_dist.model.fitted import Model
from itl_dist.serving import query
from itl_dist.serving.rows import encode_rows
from itl_dist.workflows.score import output_columns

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
    def warmed_up(cls, model: Model, version: int | None) -> "ServedModel":
        """Answer a row and a batch first, so that no request waits for Numba to compile."""
        predictor = Predictor.of(model)
        levels = np.atleast_1d(check_levels(model, None)[0])
        for rows in (1, 2):
            predictor.answer(np.ones((rows, len(model.encoder.fields))), levels)
        return cls(predictor, version)

    def predict(self, asked: query.Query) -> dict[str, Any]:
        """The reply to ``POST /predict``."""
        levels, columns, level_notices = self._checked_levels(asked.levels)
        X, row_notices = encode_rows(self.predictor, asked.rows)
        return {
            "version": self.version,
            "columns": columns,
            "predictions": self.predictor.answer(X, levels).tolist(),
            "notices": level_notices + row_notices.messages(),
        }

    def describe(self) -> dict[str, Any]:
        """The reply to ``GET /model``."""
        model = self.predictor.model
        default = check_levels(model, None)[0]
        return {
            "version": self.version,
            "task": model.task.name,
            "target": self.predictor.schema.target,
            "training_rows": model.summary["rows"],
            "inputs": [
                {"name": column.name, "kind": column.kind}
                | ({} if column.categories is None else {"categories": column.categories.tolist()})
                for column in model.inputs.columns
            ],
            "default_level": float(default),
            "valid_levels": model.task.allows(default)[1],
            "limits": {
                "bytes": query.MAX_BYTES,
                "rows": query.MAX_ROWS,
                "levels": query.MAX_LEVELS,
                "answers": query.MAX_ANSWERS,
            },
        }

    @functools.cached_property
    def _checked_levels(self) -> Callable[[tuple[float, ...] | None], _Levels]:
        """Clients repeat their levels, and checking them is a tenth of a one-row request."""
        return functools.lru_cache(64)(functools.partial(_check_levels, self.predictor.model))


def _check_levels(model: Model, asked: tuple[float, ...] | None) -> _Levels:
    checked, notices = check_levels(model, asked)
    levels = np.atleast_1d(checked)
    names = {level: name for name, level in output_columns(model, list(levels), ()).items()}
    return levels, [names[level] for level in levels], notices.messages()
