"""From the text of a filter to a syntax tree that holds only what is safe to run."""

import re
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError

from itl_dist._util.errors import InputError

MAX_CHARACTERS = 100_000
QUOTING = "text and dates go in 'single quotes', and a name with spaces in \"double quotes\""

Node = Any
"""A node of sqlglot's tree, whose base class has changed its name between releases."""

# Whatever is listed here depends on one row alone. Subqueries, aggregates, random numbers, the
# clock, settings and files are refused by being absent.
_SYNTAX = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren),
    *(exp.And, exp.Or, exp.Not, exp.Case, exp.If, exp.Coalesce, exp.Nullif),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.In, exp.Between, exp.Is, exp.Like, exp.ILike, exp.Escape),
    *(exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod),
    *(exp.Abs, exp.Round, exp.Floor, exp.Ceil),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Length, exp.Substring, exp.DPipe),
    *(exp.Year, exp.Month, exp.Day, exp.Extract, exp.Interval, exp.Var),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam),
)
_MIRRORED: dict[type, type] = {
    exp.EQ: exp.EQ,
    exp.NEQ: exp.NEQ,
    exp.LT: exp.GT,
    exp.LTE: exp.GTE,
    exp.GT: exp.LT,
    exp.GTE: exp.LTE,
}
COMPARISONS: tuple[Any, ...] = (*_MIRRORED, exp.In, exp.Between)


def parse(text: str) -> Node:
    """The tree of one SQL condition, in which a column that is compared comes first."""
    if not text.strip():
        raise InputError("the filter is empty")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the filter is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        # parse_one would drop a second statement in silence.
        condition, *others = Dialect().parse_into(exp.Condition, text)
        if condition is None or others:
            raise InputError("the filter is not valid SQL: give one condition, with no semicolon")
        tree = exp.Paren(this=condition.eq(True) if type(condition) is exp.Column else condition)
        for node in list(tree.walk()):
            _check(node)
        for node in list(tree.walk())[::-1]:
            _normalize(node)
    except SqlglotError as error:
        cause = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = f" near {cause['highlight']!r}" if cause.get("highlight") else ""
        raise InputError(f"the filter is not valid SQL{place}: {QUOTING}") from None
    except RecursionError:
        raise InputError("the filter is nested too deeply") from None
    if not tree.find(exp.Column):
        raise InputError(f"the filter names no column: {QUOTING}")
    return tree


def is_value(node: Node) -> bool:
    """Whether this is a number, a text or a truth value, perhaps with a cast."""
    plain = node.this if isinstance(node, exp.Cast) else node
    return bool(plain.is_string or plain.is_number or isinstance(plain, exp.Boolean))


def _check(node: Node) -> None:
    # A unit, or the name of an unknown type, would be written back with no quotes.
    bare = isinstance(node, exp.Var) and not re.fullmatch(r"\w+", node.name)
    unknown = isinstance(node, exp.DataType) and node.this == exp.DataType.Type.USERDEFINED
    if type(node) not in _SYNTAX or bare or unknown:
        raise InputError(
            f"the filter cannot use {node.sql()[:60]}: it takes comparisons, arithmetic and a few "
            "functions of one row's values"
        )
    if isinstance(node, exp.Null) and isinstance(node.parent, COMPARISONS):
        raise InputError("the filter compares with NULL: write IS NULL or IS NOT NULL")
    if isinstance(node, exp.Sub) and node.left.is_int and node.right.is_int:
        raise InputError(f"the filter subtracts in {node.sql()}, which may be a date: {QUOTING}")


def _normalize(node: Node) -> None:
    """Put a column before its value, let a backslash escape in LIKE, and spell out ``= TRUE``."""
    if type(node) in _MIRRORED and type(node.right) is exp.Column and is_value(node.left):
        node.replace(_MIRRORED[type(node)](this=node.right, expression=node.left))
    elif isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        node.replace(exp.Escape(this=node.copy(), expression=exp.Literal.string("\\")))
    elif isinstance(node, exp.Column) and isinstance(node.parent, exp.Connector | exp.Not):
        node.replace(node.eq(True))
