"""Explanations in the form that the package shap draws."""

from typing import Any

import pandas as pd

from itl_dist._util.errors import InputError, ItlError
from itl_dist.data.sources.memory import has_names, is_collection, to_table
from itl_dist.estimators.base import InfiniteEstimator, model_of
from itl_dist.inference.dicts import from_dicts
from itl_dist.inference.schema import Schema


def to_shap(
    model: InfiniteEstimator, X: Any, level: float | str | None = None, **options: Any
) -> Any:
    """``model.explain(X, level, **options)`` as a ``shap.Explanation``, with the rows' values."""
    try:
        import shap
    except ImportError:
        raise ItlError("to_shap needs the package shap: pip install shap") from None
    inputs, frame = input_values(model, X), model.explain(X, level, **options)
    if len(frame) == 0:
        raise InputError("X has no rows")
    return shap.Explanation(
        frame.iloc[:, 1:].to_numpy(),
        base_values=frame.iloc[:, 0].to_numpy(),
        data=inputs.to_numpy(),
        feature_names=list(inputs.columns),
    )


def input_values(model: InfiniteEstimator, X: Any) -> pd.DataFrame:
    """The user's values of the model's inputs, in the model's order and under its names."""
    schema, X = Schema.of(model_of(model)), from_dicts(X.compute() if is_collection(X) else X)
    table = to_table(X)
    names = schema.match(table.column_names, has_names(X), type(model).__name__)
    return table.select(names).rename_columns(list(schema.inputs)).to_pandas()
