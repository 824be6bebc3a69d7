"""A method's result as a table: the names of its columns, its rows, and any keys of those."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from itl_dist._util.errors import InputError
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.inference import classes, lasso
from itl_dist.inference.answers import class_levels
from itl_dist.inference.effects import level_name
from itl_dist.inference.predictor import default_level
from itl_dist.model.fitted import Fitted
from itl_dist.workflows.outputs import column_prefixes, numbered


def column_names(model: Fitted, method: AnswerMethod, arguments: Mapping[str, Any]) -> list[str]:
    """The columns of a method that gives an array, named as ``itl predict`` names them."""
    names, prefixes = _of_one_target(model, method, arguments), column_prefixes(model)
    if method.over == "n_samples":  # The targets of one draw stand together.
        return [prefix + name for name in names for prefix in prefixes]
    return [prefix + name for prefix in prefixes for name in names]


def _of_one_target(model: Fitted, method: AnswerMethod, arguments: Mapping[str, Any]) -> list[str]:
    stem, given = (
        model.task.prefix if method.column is None else method.column,
        arguments.get(method.over or ""),
    )
    match method.over:
        case "levels" | "level" if arguments.get("cost_matrix") is not None:
            return ["cheapest"]
        case "levels" if arguments.get("cost_ratio"):
            return numbered("cost_ratio", arguments["cost_ratio"])
        case "levels" | "level":
            return numbered(stem, given or [default_level(model)])
        case "coverage":
            return [*numbered("low", [given]), *numbered("high", [given])]
        case "n_samples":
            return numbered(stem, range(1, arguments["n_samples"] + 1))
        case "y":
            return _by_value(stem, given, 1 + (len(model.models) > 1))
        case "inputs":
            return lasso.coefficient_names(model.model)
        case "classes" if class_levels(model.model) or stem.endswith("_"):
            return [stem.removesuffix("_") + f"_{it}" for it in classes.classes_of(model.model)[1]]
        case "classes" if "levels" in arguments:
            return numbered(stem, arguments["levels"] or [default_level(model)])
    return [stem]


def _by_value(stem: str, y: Any, row_axes: int) -> list[str]:
    try:
        values = np.array(y, np.float64)
    except ValueError:
        raise InputError("y: its lists must all be of one length") from None
    if values.ndim == 0:
        return numbered(stem, [y])
    return (
        numbered(f"{stem}_", range(1, values.shape[-1] + 1)) if values.ndim > row_axes else [stem]
    )


def table_of(model: Fitted, result: Any, columns: list[str]) -> dict[str, Any]:
    """The fields of a reply. A frame has its own columns, and totals have their keys."""
    if not isinstance(result, pd.DataFrame):
        return {"columns": columns, "predictions": np.reshape(result, (-1, len(columns))).tolist()}
    names = ["_".join(it) if isinstance(it, tuple) else level_name(model, it) for it in result]
    found = {"columns": names, "predictions": _rows(result)}
    if isinstance(result.index, pd.RangeIndex):
        return found
    keys = _rows(result.index.to_frame(index=False))
    index_names = [name for name in result.index.names if name is not None]
    return found | {
        "index": keys if len(index_names) > 1 else [it for [it] in keys],
        "index_names": index_names,
    }


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    return list(frame.astype(object).where(frame.notna(), None).to_numpy().tolist())
