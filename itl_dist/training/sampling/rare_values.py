"""Categories that occur once are stored only where the targets show that they are worth it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.counts import Counts
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.privacy import is_identifier
from itl_dist.data.rows import Rows, observed
from itl_dist.training.sampling.residuals import Residuals

_MOST_ROWS = 200_000
_RARE_ROWS = 10
"""Values with up to this many rows show what a value with one row is worth."""
_ERRORS = 2.5
_LEAST_GAIN = 0.001
"""The share of the squared error on new rows that storing the values must save."""


def with_useful_rare_values(encoder: Encoder, rows: Rows, counts: Mapping[str, Counts]) -> Encoder:
    """The encoder with all the categories of each column whose rare ones predict the target."""
    candidates = [
        k
        for k, column in enumerate(encoder.columns)
        if column.rare_share and may_store_all(counts[column.name])
    ]
    if not candidates or np.ptp(observed(rows.y)) == 0:
        return encoder
    rows, columns = rows[:_MOST_ROWS], list(encoder.columns)
    residuals = Residuals.of(rows, encoder.fields)
    for k in candidates:
        name, field = columns[k].name, encoder.main_fields[k]
        codes = rows.X[:, field]
        named = codes < encoder.fields[field].categories - 1
        agreement = _agreement(codes[named].astype(np.intp), residuals.with_effect(field)[named])
        if are_worth_storing(counts[name], agreement):
            columns[k] = Column.of_categories(name, counts[name], counts[name].merged)
    return replace(encoder, columns=tuple(columns))


def may_store_all(counts: Counts) -> bool:
    """Whether the values that occur once have names, and are not an identifier's."""
    return not (counts.unnamed or is_identifier(counts.merged))


def are_worth_storing(counts: Counts, agreement: float) -> bool:
    """Whether the values that occur once pay, if two rows of one value correlate this much."""
    # Good and Turing's estimate of the share of new rows whose value has occurred just once.
    returning = 2 * counts.occurring(2) / counts.total
    return returning * agreement**2 > _LEAST_GAIN


def _agreement(codes: Array, residuals: Array) -> float:
    """The correlation between rows that share a rare code, or 0 if chance could explain it."""
    rare = np.bincount(codes)[codes] <= _RARE_ROWS
    order = np.argsort(codes[rare], kind="stable")
    codes, residuals = codes[rare][order], residuals[rare][order]
    paired = codes[1:] == codes[:-1]
    if not paired.any() or np.ptp(residuals) == 0:
        return 0.0
    z = (residuals - residuals.mean()) / residuals.std()
    correlation = float((z[1:] * z[:-1])[paired].mean())
    return correlation if correlation * paired.sum() ** 0.5 > _ERRORS else 0.0
