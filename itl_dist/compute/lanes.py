"""Eight or sixteen floats as one value, so that inner loops are vectorised by construction.

LLVM lowers the type to whatever the processor has. Positions count elements from the start
of a C-contiguous array, whatever its shape, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from itl_dist.compute.jit import intrinsic

WIDTH, WIDE = 8, 16


def padded(size: int) -> int:
    """The next multiple of the lane width."""
    return -(-size // WIDTH) * WIDTH


class Lanes(types.Type):
    """Numba's type for ``count`` floats."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, position: Any) -> Any:
        """The elements that start at ``position``."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            pointer = _element(context, builder, signature, arguments)
            return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)

        return Lanes(array.dtype, count)(array, types.intp), emit

    return load


def _splatter(count: int) -> Any:
    @intrinsic
    def splat(_: Any, array: Any, position: Any) -> Any:
        """The element at ``position``, in every lane."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            blank = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
            value = builder.load(_element(context, builder, signature, arguments))
            first = builder.insert_element(blank, value, ir.IntType(32)(0))
            zeros = ir.Constant(ir.VectorType(ir.IntType(32), count), None)
            return builder.shuffle_vector(first, blank, zeros)

        return Lanes(array.dtype, count)(array, types.intp), emit

    return splat


load, load_wide = _loader(WIDTH), _loader(WIDE)
splat, splat_wide = _splatter(WIDTH), _splatter(WIDE)


@intrinsic
def zeros_wide(_: Any, array: Any) -> Any:
    """Zeros of the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(array.dtype, WIDE)(array), emit


@intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    """Overwrite the elements that start at ``position``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _element(context, builder, signature, arguments)
        vector = arguments[2]
        builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    return types.void(array, types.intp, Lanes(array.dtype, value.count)), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring ``position`` into the second-level cache. It may lie past the array's end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        pointer = builder.bitcast(_element(context, builder, signature, arguments), byte)
        builder.call(hint, [pointer, flag(0), flag(2), flag(1)])

    return types.void(array, types.intp), emit


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """``left + right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return left(left, left), emit


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    """``left - right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fsub(*arguments)

    return left(left, left), emit


@intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """``left * right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return left(left, left), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """``left * right + total``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return left(left, left, left), emit
