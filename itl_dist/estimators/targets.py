"""A y with several columns, and methods that answer for each of its targets."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from itl_dist._util.errors import InputError
from itl_dist._util.notices import collected
from itl_dist.data.columns import match_columns
from itl_dist.data.sources.memory import has_names, is_collection, to_table

Method = TypeVar("Method", bound=Callable[..., Any])


def target_columns(y: Any) -> dict[str, Any] | None:
    """The columns by name, if y has two or more. Those of an array are "y0", "y1" and so on."""
    if has_names(y) and not is_collection(y):
        table = to_table(y)
        columns = dict(zip(table.column_names, table.columns, strict=True))
    elif has_names(y):
        columns = {str(name): y[name] for name in y.columns}
    else:
        y = y if is_collection(y) else np.asarray(y)
        y = y.values if y.ndim == 2 and hasattr(y, "columns") else y
        columns = {f"y{k}": y[:, k] for k in range(y.shape[1])} if y.ndim == 2 else {}
    return columns if len(columns) > 1 else None


def values_by_target(y: Any, names: Sequence[str]) -> list[Any]:
    """Each target's part of y: by name, or along its second axis. One number goes to all."""
    if has_names(y):
        columns = target_columns(y) or {}
        if len(columns) != len(names) or set(columns) & set(names):
            return [columns[name] for name in match_columns(list(columns), names)]
        return list(columns.values())
    y = y if is_collection(y) or y is None else np.asarray(y)
    if y is None or y.ndim == 0:
        return [y] * len(names)
    if y.shape[min(y.ndim - 1, 1)] != len(names):
        raise InputError(f"y has the shape {y.shape}, but the model has {len(names)} targets")
    return [y[k] if y.ndim == 1 else y[:, k] for k in range(len(names))]


def for_each_target(join: Callable[[Mapping[str, Any]], Any]) -> Callable[[Method], Method]:
    """With several targets, call a method on each one's estimator, and ``join`` the results."""

    def decorate(method: Method) -> Method:
        signature = inspect.signature(method)

        @functools.wraps(method)
        def call(self: Any, *positional: Any, **named: Any) -> Any:
            if len(self._fitted().models) == 1:
                return method(self, *positional, **named)
            given = signature.bind(self, *positional, **named).arguments
            names, _ = self.targets_, given.pop("self")
            each = values_by_target(given.get("y"), names)
            own = ({"y": y} if "y" in given else {} for y in each)
            pairs = zip(names, own, strict=True)
            with collected() as notices:
                results = {name: method(self.for_target(name), **given | y) for name, y in pairs}
            for notice in {str(notice): notice for notice in notices}.values():
                notice.warn()
            return join(results)

        return cast(Method, call)

    return decorate


def stacked(results: Mapping[str, Any]) -> Any:
    """Arrays, lazy or not, with the targets on their second axis."""
    arrays = list(results.values())
    if not is_collection(arrays[0]):
        return np.stack(arrays, axis=1)
    import dask.array as da

    return da.stack(arrays, axis=1, allow_unknown_chunksizes=True)


def side_by_side(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Frames, with the target as the first level of their columns, and of their ``attrs``."""
    frame = pd.concat(frames, axis=1, names=["target"])
    keys = next(iter(frames.values())).attrs
    frame.attrs = {key: {name: it.attrs[key] for name, it in frames.items()} for key in keys}
    return frame


def one_below_another(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Frames, with a first column for the target."""
    return pd.concat(frames, names=["target"]).reset_index(0).reset_index(drop=True)
