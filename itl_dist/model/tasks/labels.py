"""The classes of a target column, and each row's number among them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import listing, numbers, texts
from itl_dist.data.spelling import match_values

Label = bool | int | float | str

MAX_CLASSES = 500
NEW_CLASS = -1


def has_label(target: pa.ChunkedArray) -> Array:
    """Which rows have a class."""
    return np.asarray(texts(target).is_valid().to_numpy())


def find_classes(target: pa.ChunkedArray, name: str) -> tuple[tuple[Label, ...], tuple[str, ...]]:
    """The sorted labels, and the text by which each is recognised whatever the column's type."""
    if pa.types.is_dictionary(target.type):
        target = target.cast(target.type.value_type)
    values = pa.chunked_array([pc.unique(target.filter(has_label(target)))]).sort()
    labels, spellings = values.to_pylist(), texts(values).to_pylist()
    shown = listing(spellings, 5)
    if len(labels) < 2:
        raise InputError(f"the target {name!r} has one class only ({shown}), and needs two")
    if len(labels) > 2 and any(isinstance(label, float) and label % 1 for label in labels):
        raise InputError(
            f"the target {name!r} has {len(labels):,} continuous values, not classes: {shown}"
        )
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"the target {name!r} has {len(labels):,} classes, and the limit is {MAX_CLASSES}: "
            f"{shown}"
        )
    if len(labels) > 2:
        _refuse_misspellings(spellings, name)
    plain = (
        it if isinstance(it, Label) else text for it, text in zip(labels, spellings, strict=True)
    )
    return tuple(plain), tuple(spellings)


def _refuse_misspellings(spellings: list[str], name: str) -> None:
    """Refuse labels that would silently split one class in two, or make a class of blanks.

    Case alone may tell single letters apart, but not words.
    """
    if blank := [text for text in spellings if not text.strip()]:
        raise InputError(
            f"the target {name!r} holds the blank {blank[0]!r}: make it null, or name it"
        )
    trimmed = [text.strip() for text in spellings]
    folded = [text.casefold() for text in trimmed]
    keys = folded if len(set(folded)) == 2 or min(map(len, folded)) > 1 else trimmed
    first: dict[str, str] = {}
    for key, text in zip(keys, spellings, strict=True):
        if first.setdefault(key, text) != text:
            raise InputError(
                f"the target {name!r} has both {first[key]!r} and {text!r}: spell it one way"
            )


def class_numbers(target: pa.ChunkedArray, name: str, spellings: Sequence[str]) -> Array:
    """Each row's position among the classes, as a float that is NaN where there is none.

    Another value is an error among two classes. Among more it is `NEW_CLASS`, since the rows of
    a rare class may all come after a fit.
    """
    text = texts(target)
    values = pc.unique(text.drop_null())
    classes = match_values(spellings, values.to_pylist())
    if None in classes and len(spellings) == 2:
        raise InputError(
            f"the target {name!r} holds {values[classes.index(None)].as_py()!r}, but the two "
            f"classes are {spellings[0]!r} and {spellings[1]!r}"
        )
    classes = [NEW_CLASS if number is None else number for number in classes]
    return numbers(pa.array(classes, pa.int16()).take(pc.index_in(text, values)), name)
