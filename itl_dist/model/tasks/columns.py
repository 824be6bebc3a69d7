"""The settings that name inputs, ``monotonic_cst`` and ``exposure_column``, and their checks."""

from collections.abc import Sequence
from typing import Literal

from itl_dist._util.errors import InputError
from itl_dist.data.columns import match_columns
from itl_dist.data.encoder import Encoder
from itl_dist.data.rows import Rows
from itl_dist.model.steps.exposure import check_exposures

Sign = Literal[-1, 0, 1]
Signs = dict[str | int, Sign] | list[Sign]


def signs_by_name(signs: Signs | None, inputs: Sequence[str]) -> dict[str, int]:
    """+1 or -1 for each of the ``inputs`` that is constrained, in their order."""
    if signs is None:
        return {}
    if isinstance(signs, list):
        if len(signs) != len(inputs):
            raise InputError(
                f"monotonic_cst has {len(signs)} entries for {len(inputs)} input columns: give "
                "one for each, or a mapping from names to 1 or -1"
            )
        signs = dict(zip(inputs, signs, strict=True))
    try:
        names = match_columns(inputs, [str(name) for name in signs])
    except InputError as error:
        raise InputError(f"monotonic_cst: {error}") from None
    given = dict(zip(names, signs.values(), strict=True))
    if len(given) < len(signs):
        raise InputError(f"monotonic_cst names the column {max(names, key=names.count)!r} twice")
    return {name: given[name] for name in inputs if given.get(name)}


def signs_by_field(signs: Signs | None, encoder: Encoder) -> dict[int, int]:
    """+1 or -1 for each constrained field of the encoded rows, if all hold numbers."""
    named, owners = signs_by_name(signs, encoder.names), [field.column for field in encoder.fields]
    for column in encoder.columns:
        if column.name in named and column.kind != "number" and not column.boolean:
            raise InputError(
                f"monotonic_cst: column {column.name!r} is a {column.kind}, and only numbers "
                "can be constrained"
            )
    return {owners.index(name): sign for name, sign in named.items()}


def exposure_name(column: str | int, inputs: Sequence[str]) -> str:
    """The input that ``exposure_column`` names."""
    try:
        return match_columns(inputs, [str(column)])[0]
    except InputError as error:
        raise InputError(f"exposure_column must name one of the inputs: {error}") from None


def exposure_field(column: str | int | None, encoder: Encoder, rows: Rows) -> int | None:
    """The encoded field of ``exposure_column``, if the rows can be fitted with it."""
    if column is None:
        return None
    name = exposure_name(column, encoder.names)
    if (kind := encoder.columns[encoder.names.index(name)].kind) != "number":
        raise InputError(f"exposure_column: column {name!r} is a {kind}, not a number")
    field = [field.column for field in encoder.fields].index(name)
    check_exposures(rows.X[:, field], name)
    if rows.y.min() < 0 or not rows.y.any():
        fault = f"holds {rows.y.min():g}" if rows.y.any() else "is 0 in every row"
        raise InputError(
            f"exposure_column needs amounts or counts of claims, but the target {fault}"
        )
    return field


def check_named_columns(
    signs: Signs | None, exposure: str | int | None, inputs: Sequence[str]
) -> None:
    """Refuse names that are no input's, and a constraint that an exposure contradicts."""
    named = signs_by_name(signs, inputs)
    if exposure is not None and named.get(name := exposure_name(exposure, inputs)) == -1:
        raise InputError(
            f"monotonic_cst: column {name!r} is the exposure, with which answers always rise, so "
            "they cannot fall with it"
        )
