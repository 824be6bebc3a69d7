"""A function of encoded rows, applied a chunk at a time: now, or lazily for Dask collections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.sources.collections import partitions
from itl_dist.data.sources.memory import is_collection
from itl_dist.inference.predictor import Predictor


@dataclass(frozen=True)
class RowMap:
    """``function(predictor.encode(X), *per_row)``, whose result has one entry for each row.

    If ``numbered``, the function also gets an integer that is distinct for every row. With
    ``amounts``, its results are values of the target, on which the task may give notices.
    """

    predictor: Predictor
    function: Callable[..., Array]
    numbered: bool
    amounts: bool = False

    def now(self, X: Any, per_row: Sequence[Any], first_number: int = 0) -> Array:
        """The result for rows in memory."""
        matrix, notices = self.predictor.encode(X)
        notices.warn()
        per_row = [np.asarray(argument) for argument in per_row]
        for argument in per_row:
            _require_rows(len(matrix), len(argument))
        if self.numbered:
            per_row.append(first_number + np.arange(len(matrix)))
        found = self.predictor.map(self.function, matrix, *per_row)
        if self.amounts:
            self.predictor.model.task.answer_notices(found).warn()
        return found

    def lazy(self, X: Any, per_row: Sequence[Any]) -> Any:
        """A Dask array with a chunk for each partition of ``X``.

        Nothing is computed, unless the rows must be counted to line ``per_row`` up with them.
        """
        import dask
        import dask.array as da

        parts, lengths = partitions(X), _lengths(X)
        if np.isnan(lengths).any() and not all(_paired(X, argument) for argument in per_row):
            lengths = _count(parts)
        arguments = [_cut(argument, lengths) for argument in per_row]
        example = self._example(X, per_row)
        # One node, so that the graph holds one copy of the model.
        one_thread = replace(self, predictor=replace(self.predictor, threads=1))
        shared = dask.delayed(one_thread, traverse=False, pure=False)
        chunks = []
        for k, (rows, part, *values) in enumerate(zip(lengths, parts, *arguments, strict=True)):
            task = dask.delayed(RowMap.now, pure=False)(shared, part, values, k << 40)
            chunks.append(da.from_delayed(task, (rows, *example.shape[1:]), meta=example))
        return da.concatenate(chunks)

    def _example(self, X: Any, per_row: Sequence[Any]) -> Array:
        """The result for no rows, which also checks the columns."""
        empty = np.empty((0, *X.shape[1:]), X.dtype) if hasattr(X, "chunks") else X._meta
        return self.now(empty, [np.empty((0, *argument.shape[1:])) for argument in per_row])


def _require_rows(rows: int, asked: int) -> None:
    if rows != asked:
        raise InputError(f"X has {rows:,} rows, but {asked:,} were asked about")


def _lengths(collection: Any) -> tuple[Any, ...]:
    """The rows of each partition, NaN where Dask does not know."""
    if hasattr(collection, "chunks"):
        return tuple(collection.chunks[0])
    return (np.nan,) * int(collection.npartitions)


def _count(parts: Sequence[Any]) -> tuple[int, ...]:
    import dask

    return tuple(dask.compute(*map(dask.delayed(len), parts)))


def _paired(X: Any, argument: Any) -> bool:
    """Whether the partitions may be matched one to one. Each task checks that it got a match."""
    if not is_collection(argument):
        return False
    lengths = _lengths(argument)
    return len(lengths) == len(_lengths(X)) and bool(np.isnan(lengths).any())


def _cut(argument: Any, lengths: tuple[Any, ...]) -> list[Any]:
    """The argument's rows, in partitions of these lengths."""
    import dask
    import dask.array as da

    if np.isnan(lengths).any():
        return partitions(argument)
    if is_collection(argument) and np.isnan(_lengths(argument)).any():
        parts, meta = partitions(argument), np.asarray(argument._meta)
        argument = da.concatenate(
            [
                da.from_delayed(
                    dask.delayed(np.asarray)(part), (rows, *argument.shape[1:]), meta=meta
                )
                for part, rows in zip(parts, _count(parts), strict=True)
            ]
        )
    _require_rows(sum(lengths), len(argument))
    ends = np.cumsum(lengths)
    runs = [argument[end - rows : end] for end, rows in zip(ends, lengths, strict=True)]
    return [partitions(run.rechunk(-1))[0] if is_collection(run) else run for run in runs]
