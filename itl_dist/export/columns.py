"""The features of `itl_dist.model.bases.columns`, in a graph."""

import functools

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.graph import Tensor, filled, full, op, take
from itl_dist.model.bases.columns import NUMBER, ColumnBasis


def column_product(basis: ColumnBasis, X: Tensor, coefficients: Array) -> Tensor:
    """Φ(x) W (n, r). Features whose coefficients are all 0 are left out."""
    used, is_number = coefficients.any(axis=1), basis.codes == NUMBER
    terms = []
    if (numbers := used & is_number).any():
        centered = filled(X.columns(basis.fields[numbers]) - basis.means[numbers], 0)
        terms.append(centered @ coefficients[numbers])
    for field in np.unique(basis.fields[used & ~is_number]):
        chosen = used & ~is_number & (basis.fields == field)
        indicators = basis.codes[chosen], basis.means[chosen], coefficients[chosen]
        terms.append(_indicator_product(X.columns([field]), *indicators))
    return functools.reduce(Tensor.__add__, terms) if terms else full(X, 0, coefficients.shape[1])


def _indicator_product(x: Tensor, codes: Array, means: Array, coefficients: Array) -> Tensor:
    """Σ_j ([⌊x⌋ = code_j] - mean_j) W_j (n, r) for one field (n, 1), or 0 where it is missing."""
    # The table's rows are for any other value, each of the codes, and a missing value.
    table = np.pad(np.pad(coefficients, [(1, 0), (0, 0)]) - means @ coefficients, [(0, 1), (0, 0)])
    rows = op(
        "LabelEncoder",
        filled(op("Floor", x.clip(-1, codes.max() + 1)), -2).astype(np.int64),
        keys_int64s=[*codes.tolist(), -2],
        values_int64s=list(range(1, len(table))),
        default_int64=0,
    )
    return take(table, rows.reshape(-1))
