"""The encoded rows of a source as a Dask array, whose chunks become the executors' blocks."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.executors.blocks import boundaries

if TYPE_CHECKING:
    import dask.array as da

T = TypeVar("T")


def table_tasks(
    source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
) -> Iterator[Callable[[], T]]:
    """For each block, a picklable call of ``function(table, number of its first row)``."""
    for start, stop in boundaries(source.rows, len(columns)):
        yield functools.partial(_apply, function, source.reader(start, stop, columns), start)


def encoded_array(
    source: Source, columns: list[str], encode: Callable[[pa.Table, int], Array], width: int
) -> "da.Array":
    """A lazy (rows, width) array with one chunk for each block of the source."""
    import dask.array as da  # It is slow to import, and predicting does without it.

    name, spans = f"rows-{uuid4().hex}", boundaries(source.rows, len(columns))
    graph = {(name, k, 0): (task,) for k, task in enumerate(table_tasks(source, columns, encode))}
    chunks = tuple(stop - start for start, stop in spans), (width,)
    return da.Array(graph, name, chunks, np.float64)


def chunk_readers(rows: "da.Array") -> list[Callable[[], Array]]:
    """For each chunk of rows, a picklable function that computes it in the calling thread.

    Each holds only the tasks that its chunk needs, so a worker can rebuild a lost block alone.
    """
    from dask import get
    from dask.optimization import cull

    whole_rows = rows.rechunk({1: -1})
    graph = dict(whole_rows.dask)
    return [
        functools.partial(get, cull(graph, [key])[0], key) for (key,) in whole_rows.__dask_keys__()
    ]


def _apply(function: Callable[[pa.Table, int], T], read: Callable[[], pa.Table], start: int) -> T:
    return function(read(), start)
