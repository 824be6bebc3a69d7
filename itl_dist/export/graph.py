"""Expressions of ONNX operators, written as in NumPy. `serialize` turns them into a file.

Unless a function says otherwise, a tensor is a matrix with one row for each input row.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from itl_dist._util.records import Array

_PRODUCT_WIDTH = 128


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """An output of the ``operator``. Equal expressions are written and computed only once.

    ``derived`` keeps expressions of this tensor that are slow to build, for a second use.
    """

    operator: str
    dtype: np.dtype[Any]
    inputs: tuple["Tensor", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    output: int = 0
    output_count: int = 1
    derived: dict[Hashable, "Tensor"] = field(default_factory=dict)

    __array_ufunc__ = None  # NumPy then leaves `array + tensor` to this class.

    def __add__(self, other: "Operand") -> "Tensor":
        return elementwise("Add", self, other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return elementwise("Sub", self, other)

    def __rsub__(self, other: "Operand") -> "Tensor":
        return elementwise("Sub", other, self)

    def __mul__(self, other: "Operand") -> "Tensor":
        return elementwise("Mul", self, other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return elementwise("Div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Tensor":
        return elementwise("Div", other, self)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return elementwise("MatMul", self, other)

    def __neg__(self) -> "Tensor":
        return op("Neg", self)

    def __lt__(self, other: Any) -> "Tensor":
        return elementwise("Less", self, other, dtype=bool)

    def __le__(self, other: Any) -> "Tensor":
        return elementwise("LessOrEqual", self, other, dtype=bool)

    def __gt__(self, other: Any) -> "Tensor":
        return elementwise("Greater", self, other, dtype=bool)

    def __ge__(self, other: Any) -> "Tensor":
        return elementwise("GreaterOrEqual", self, other, dtype=bool)

    def __and__(self, other: "Operand") -> "Tensor":
        return elementwise("And", self, other)

    def __or__(self, other: "Operand") -> "Tensor":
        return elementwise("Or", self, other)

    def __invert__(self) -> "Tensor":
        return op("Not", self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the file is run: use `where`")

    __radd__ = __add__
    __rmul__ = __mul__

    def equals(self, other: "Operand") -> "Tensor":
        """Elementwise ``==``."""
        return elementwise("Equal", self, other, dtype=bool)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """The values in another type. Floats that become integers must be finite."""
        if self.dtype == dtype:
            return self
        return op("Cast", self, dtype=dtype, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """A size of 0 keeps that axis as it is, and one of -1 takes what is left."""
        return op("Reshape", self, integers(shape))

    def columns(self, positions: ArrayLike) -> "Tensor":
        """``self[:, positions]`` for positions (k,)."""
        wanted = np.asarray(positions, np.int64)
        if len(wanted) and (np.diff(wanted) == 1).all():
            return op("Slice", self, integers(wanted[:1]), integers(wanted[-1:] + 1), integers([1]))
        return op("Gather", self, integers(wanted), axis=1)

    def clip(self, low: float, high: float) -> "Tensor":
        """The values, kept between two numbers."""
        return op("Clip", self, constant(low, self.dtype), constant(high, self.dtype))

    def sum(self) -> "Tensor":
        """The sum over the second axis, which keeps a size of 1."""
        return op("ReduceSum", self, integers([1]))

    def min(self) -> "Tensor":
        """The least value of each row (n, 1)."""
        return op("ReduceMin", self, integers([1]))

    def max(self) -> "Tensor":
        """The largest value of each row (n, 1)."""
        return op("ReduceMax", self, integers([1]))

    def any(self) -> "Tensor":
        """Whether each row (n, 1) has a true value."""
        return self.astype(np.float32).sum() > 0


Operand = Tensor | Array | float


def op(operator: str, *inputs: Tensor, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
    """A node whose output has the type of its first input, unless ``dtype`` says otherwise."""
    return Tensor(
        operator, inputs[0].dtype if dtype is None else np.dtype(dtype), inputs, attributes
    )


def placeholder(name: str, dtype: DTypeLike) -> Tensor:
    """An input of a graph. Text has the type ``object``."""
    return Tensor("Input", np.dtype(dtype), attributes={"name": name})


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """Values that are stored in the file."""
    array = np.array(values, dtype, order="C")
    array = array.astype(object) if array.dtype.kind == "U" else array
    return Tensor("Constant", array.dtype, attributes={"value": array})


def packed(values: Array) -> Tensor:
    """A `constant` that is stored as positions among its distinct values, if that is smaller.

    Runtimes compute what depends on constants alone when they load the file.
    """
    distinct, positions = np.unique(values, return_inverse=True)
    positions = positions.reshape(values.shape).astype(np.min_scalar_type(len(distinct)))
    if distinct.nbytes + positions.nbytes >= values.nbytes:
        return constant(values)
    return take(distinct, constant(positions).astype(np.int32))


def integers(values: ArrayLike) -> Tensor:
    """A constant for positions, sizes or axes."""
    return constant(values, np.int64)


def _alike(operands: Sequence[Operand]) -> list[Tensor]:
    """Tensors, in which numbers and arrays have the type of the first tensor."""
    dtype = next((it.dtype for it in operands if isinstance(it, Tensor)), np.dtype(np.float64))

    def stored(values: Array | float) -> Tensor:
        # onnxruntime combines a column (n, 1) with a number 40 times as fast if that is (1, 1).
        single = dtype.kind == "f" and np.size(values) == 1
        return constant(np.reshape(values, (1, 1)) if single else values, dtype)

    return [it if isinstance(it, Tensor) else stored(it) for it in operands]


def elementwise(operator: str, *operands: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """`op` for operands of one type, of which some may be numbers or arrays."""
    return op(operator, *_alike(operands), dtype=dtype)


def where(condition: Tensor, chosen: Operand, other: Operand) -> Tensor:
    """As `numpy.where`."""
    values = _alike([chosen, other])
    return op("Where", condition, *values, dtype=values[0].dtype)


def maximum(a: Operand, b: Operand) -> Tensor:
    """As `numpy.maximum`, for values that are not NaN."""
    return elementwise("Max", a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    """As `numpy.minimum`, for values that are not NaN."""
    return elementwise("Min", a, b)


def isnan(x: Tensor) -> Tensor:
    """Which values are missing."""
    return op("IsNaN", x, dtype=bool)


def filled(x: Tensor, values: Operand) -> Tensor:
    """``x``, with ``values`` where it is missing."""
    return where(isnan(x), values, x)


def full(like: Tensor, value: float, width: int = 1) -> Tensor:
    """A matrix of one value, with the type and the number of rows of another."""
    shape = op("Concat", op("Shape", like, dtype=np.int64, end=1), integers([width]), axis=0)
    return op("Expand", constant(value, like.dtype), shape)


def hstack(parts: Sequence[Tensor]) -> Tensor:
    """Matrices side by side."""
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)


def take(table: Tensor | Array, positions: Tensor) -> Tensor:
    """``table[positions]``, for integer positions of any shape."""
    return op("Gather", table if isinstance(table, Tensor) else constant(table), positions)


def finite_columns(values: Tensor, width: int, positions: Array) -> Tensor:
    """`Tensor.columns` of finite values (n, width). A small product is faster than a look-up."""
    if width > _PRODUCT_WIDTH or (np.diff(positions) == 1).all():
        return values.columns(positions)
    return values @ integers(np.arange(width)[:, None]).equals(positions).astype(values.dtype)


def take_in_rows(values: Tensor, positions: Tensor) -> Tensor:
    """Each row's ``values`` (n, m) at its own positions (n, k)."""
    return op("GatherElements", values, positions, axis=1)


def affine(x: Tensor, matrix: Array, offsets: Array) -> Tensor:
    """``x @ matrix + offsets``."""
    return op("Gemm", *_alike([x, matrix, offsets]))


def sort_rows(values: Tensor, width: int) -> Tensor:
    """Each row of ``values`` (n, width) in increasing order."""
    inputs = values, integers([width])
    return Tensor("TopK", values.dtype, inputs, {"axis": 1, "largest": 0}, output_count=2)
