"""A bounded sample of each batch, and the figures by which batches are compared."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import rankdata

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, numbers
from itl_dist.data.keys import MISSING, value_bits
from itl_dist.data.rows import Roles, Rows
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.model.fitted import Fitted
from itl_dist.storage.registry.layout import Figures
from itl_dist.training.job import Job
from itl_dist.workflows.retrain.data_checks.batches import Batches, Locate
from itl_dist.workflows.retrain.row_masks import MaskedSource

_REPEATED, _POSITION = "__repeated_row__", "__batch__"
_BATCH_ROWS, _TABLE_ROWS, _CELLS = 2000, 20_000, 10_000_000
_FEWEST_RANKED = 10


def draw(
    job: Job, batches: Batches, columns: list[str], positions: Iterable[float]
) -> tuple[dict[float, pa.Table], pa.Table]:
    """A sample of each of these batches, and one of the whole source."""
    sizes = pd.Series({position: batches.rows[position] for position in positions}, dtype=float)
    most = np.clip(_CELLS / (len(columns) * max(len(sizes), 1)), 50, _BATCH_ROWS)
    overall = min(_TABLE_ROWS, _CELLS / len(columns)) / job.source.rows
    source = MaskedSource(job.source, {_REPEATED: batches.repeated}, job.source.fingerprint)
    draw_block = functools.partial(_draw, batches.locate, most / sizes, overall)
    blocks = job.executor.scan(source, [*columns, _REPEATED], draw_block)
    drawn, whole = (pa.concat_tables(parts) for parts in zip(*blocks, strict=True))
    drawn = drawn.sort_by(_POSITION)
    found = np.unique(drawn[_POSITION].to_numpy(), return_index=True, return_counts=True)
    return {float(at): drawn.slice(*span) for at, *span in zip(*found, strict=True)}, whole


def measure(sample: pa.Table, rows: int, columns: list[str], target: str | None) -> Figures:
    """The figures of a batch of ``rows`` rows."""
    missing, commonest = {}, {}
    for name in columns:
        bits = value_bits(sample[name], name)
        present = bits[bits != MISSING]
        missing[name] = 1 - len(present) / len(bits)
        if len(present):
            commonest[name] = np.unique(present, return_counts=True)[1].max() / len(present)
    sizes: dict[str, Any] = {}
    if target in commonest and kind_of(target, sample[target].type) == "number":
        y = numbers(sample[target], f"the target {target!r}")
        signed = int(np.count_nonzero(np.abs(y) > 0))
        sizes = {"level": np.nanmean(np.abs(y)), "negative": (y < 0).sum() / max(signed, 1)}
    repeated = sample[_REPEATED].to_numpy().mean()
    return Figures(
        rows=rows,
        sampled=len(sample),
        repeated=repeated,
        missing=missing,
        commonest=commonest,
        **sizes,
    )


def agreement(model: Fitted, roles: Roles, sample: pa.Table) -> tuple[float, int] | None:
    """The rank correlation of a model's middle answers with the targets, and the rows behind it."""
    try:
        middle, y = _middles_and_targets(model, roles, sample)
    except InputError:  # The other checks, or else the fit, say what is wrong with the values.
        return None
    if len(y) < _FEWEST_RANKED or np.ptp(middle) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(rankdata(middle), rankdata(y))[0, 1]), len(y)


def _middles_and_targets(model: Fitted, roles: Roles, sample: pa.Table) -> tuple[Array, Array]:
    """A forecaster cannot answer for past periods, so its series' recent means are used."""
    if not isinstance(model, Forecaster):
        rows = Rows.of(sample, roles, model.inputs, model.task)
        return model.model.curves(rows.X).at(np.zeros(1))[:, 0], rows.y
    periods = np.full(len(sample), model.history.origin + 1)
    lagged, _ = model.lagged(*model.columns.keys(sample), periods)
    middle, y = lagged.past.mean(model.lags.recent), roles.targets(sample, model.task)
    known = ~np.isnan(middle + y)
    return middle[known], y[known]


def _draw(
    locate: Locate, shares: pd.Series, overall: float, table: pa.Table, start: int
) -> tuple[pa.Table, pa.Table]:
    positions, chance = locate(table, start), uniform(start + np.arange(len(table)), 0)
    drawn = chance < shares.reindex(positions, fill_value=0.0).to_numpy()
    located = table.append_column(_POSITION, pa.array(positions))
    return located.filter(drawn), table.filter(chance < overall)
