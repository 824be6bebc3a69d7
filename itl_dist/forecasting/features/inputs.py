"""Features of a row's keys, and of its other columns against their recent values."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.past import ratio


def field_names(columns: TableColumns) -> list[str]:
    """The name of the feature that holds each field of a panel's columns."""
    seen, names = Counter[str](), []
    for field in [*columns.known.fields, *columns.past.fields]:
        seen[field.column] += 1
        names.append(f"column {field.column} {seen[field.column]}")
    return names


def input_features(
    queries: Queries,
    recent: int,
    plain: Collection[int] = (),
    ordered: Collection[int] = (),
    drifting: Collection[int] = (),
) -> dict[str, pa.Array]:
    """By name, the features. A column that is not known in advance has its last value.

    The fields in ``plain`` have no feature but their value, and those in ``drifting`` all but
    that. Those in ``ordered`` have only features that never fall as the value rises.
    """
    columns, known = queries.columns, queries.known
    keys = columns.key_columns(queries.panel.keys)
    found = {
        f"series {name}": keys[name].dictionary_encode().take(queries.series)
        for name in columns.groups
    }
    fields = [*columns.known.fields, *columns.past.fields]
    for k, (name, field) in enumerate(zip(field_names(columns), fields, strict=True)):
        past = queries.past(recent, k)
        usual, last = past.mean(recent).astype(np.float32), past.at(past.latest())
        values = known[:, k] if k < known.shape[1] else last
        if field.categories:
            found[name] = categories(values, field.categories)
            continue
        if k not in drifting:
            found[name] = pa.array(values, pa.float64())
        if k in ordered:
            found[f"{name}, change"] = pa.array(ratio(values - usual, abs(usual)).clip(-1, 1))
        elif k not in plain:
            found[f"{name}, change"] = pa.array(ratio(values - usual, abs(values) + abs(usual)))
            if k < known.shape[1]:
                found[f"{name}, move"] = pa.array(
                    abs(ratio(values - last, abs(values) + abs(last)))
                )
    return found


def categories(codes: Array, count: int) -> pa.Array:
    """A column of categories, from codes below ``count`` that are NaN where they are missing."""
    indices = pa.array(codes, from_pandas=True).cast(pa.int32())
    return pa.DictionaryArray.from_arrays(indices, pa.array(np.arange(count)).cast(pa.string()))


def row_labels(queries: Queries, name: str) -> tuple[Array, list[str]]:
    """Each row's position (n,) among the values of a series column or a known one, as text."""
    columns = queries.columns
    if name in columns.known.names:
        return columns.labels(name, queries.known[:, columns.known.positions([name])[0]])
    codes, labels = columns.series_labels(queries.panel, name)
    return codes[queries.series], labels
