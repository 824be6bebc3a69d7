"""From the SQL text of a filter to a condition. sqlglot parses it, and nothing runs it."""

from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError

from itl_dist._util.errors import InputError
from itl_dist.data.sources.filters.condition import Condition, Junction, Test, Value, number

MAX_CHARACTERS = 100_000

Node = Any
"""A node of sqlglot's tree, whose base class has changed its name between releases."""

_ORDERS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_QUOTING = "text and dates go in 'single quotes', and a name with spaces in \"double quotes\""


def parse_filter(text: str) -> Condition:
    """The condition of a WHERE clause that compares columns with values."""
    if not text.strip():
        raise InputError("the filter is empty")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the filter is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        # parse_one would drop a second statement in silence.
        node, *others = Dialect().parse_into(exp.Condition, text)
        if node is None or others:
            raise InputError("the filter is not valid SQL: give one condition, with no semicolon")
        return _condition(node, negated=False)
    except SqlglotError as error:
        cause = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = f" near {cause['highlight']!r}" if cause.get("highlight") else ""
        raise InputError(f"the filter is not valid SQL{place}: {_QUOTING}") from None
    except RecursionError:
        raise InputError("the filter is nested too deeply") from None


def _condition(node: Node, negated: bool) -> Condition:
    negated ^= bool(node.args.get("negate"))
    match node:
        case exp.Paren():
            return _condition(node.this, negated)
        case exp.Not():
            return _condition(node.this, not negated)
        case exp.And() | exp.Or():
            parts = tuple(_condition(part, negated) for part in node.flatten())
            return Junction("all" if isinstance(node, exp.And) != negated else "any", parts)
        case exp.Between() if not node.args.get("symmetric"):
            low = _ordered(node.this, ">=", node.args["low"], negated)
            high = _ordered(node.this, "<=", node.args["high"], negated)
            return Junction("any" if negated else "all", (low, high))
        case exp.In() if node.expressions:
            return Test(_column(node.this), "in", tuple(map(_value, node.expressions)), negated)
        case exp.Is() if isinstance(node.expression, exp.Null):
            return Test(_column(node.this), "null", (), negated)
        case exp.Like():
            return Test(_column(node.this), "like", (str(_value(node.expression)),), negated)
        case exp.Column():
            return Test(_column(node), "in", (True,), negated)
        case exp.EQ() | exp.NEQ():
            column, value = (
                (node.right, node.left) if _is_mirrored(node) else (node.left, node.right)
            )
            return Test(
                _column(column), "in", (_value(value),), negated != isinstance(node, exp.NEQ)
            )
        case exp.Binary() if relation := _ORDERS.get(type(node)):
            if _is_mirrored(node):
                return _ordered(node.right, _MIRRORED[relation], node.left, negated)
            return _ordered(node.left, relation, node.right, negated)
    raise InputError(
        f"the filter cannot use {_shown(node)}: it takes comparisons, IN, BETWEEN, LIKE and "
        "IS NULL, joined by AND, OR and NOT"
    )


def _is_mirrored(node: exp.Binary) -> bool:
    return isinstance(node.right, exp.Column) and not isinstance(node.left, exp.Column)


def _ordered(column: Node, relation: str, value: Node, negated: bool) -> Test:
    return Test(_column(column), _OPPOSITE[relation] if negated else relation, (_value(value),))


def _column(node: Node) -> str:
    if not isinstance(node, exp.Column):
        raise InputError(f"the filter needs a column's name in place of {_shown(node)}: {_QUOTING}")
    return ".".join(part.name for part in node.parts)


def _value(node: Node) -> Value:
    match node:
        case exp.Boolean():
            return bool(node.this)
        case exp.Literal() if node.is_string:
            return str(node.this)
        case exp.Literal() | exp.Neg() if node.is_number:
            try:
                return number(node.sql())
            except ValueError:
                pass
        case exp.Cast() if node.this.is_string and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
            return str(node.this.this)
        case exp.Null():
            raise InputError("the filter compares with NULL: write IS NULL or IS NOT NULL")
    raise InputError(f"the filter needs a value in place of {_shown(node)}: {_QUOTING}")


def _shown(node: Node) -> str:
    text = node.sql()
    return text if len(text) <= 60 else f"{text[:57]}..."
