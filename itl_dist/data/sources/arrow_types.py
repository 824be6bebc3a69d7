"""One type for a column that different writers stored in different types."""

import uuid

import pyarrow as pa

_MAX_DIGITS = 38
_INTEGER_DIGITS = 20


def readable(dtype: pa.DataType) -> pa.DataType:
    """The type in which a stored one is read. Arrow computes on neither views nor extensions."""
    if isinstance(dtype, pa.BaseExtensionType):
        return pa.string() if dtype == pa.uuid() else readable(dtype.storage_type)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        dtype, dtype
    )


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, if there is one."""
    is_ = pa.types
    pair = [dtype.value_type if is_.is_dictionary(dtype) else dtype for dtype in (first, second)]
    if pair[0] == pair[1]:
        return pair[0]
    if all(is_.is_timestamp(dtype) or is_.is_date(dtype) for dtype in pair):
        zones = {getattr(dtype, "tz", None) for dtype in pair}
        if len(zones) > 1 and None in zones:
            return None
        # Nanoseconds would end in the year 2262.
        return pa.timestamp("us", zones.pop() if len(zones) == 1 else "UTC")
    if all(is_.is_integer(dtype) or is_.is_decimal(dtype) for dtype in pair):
        signs = pa.uint64() in pair and any(map(is_.is_signed_integer, pair))
        if signs or any(map(is_.is_decimal, pair)):
            scale = max(getattr(dtype, "scale", 0) for dtype in pair)
            digits = scale + max(
                dtype.precision - dtype.scale if is_.is_decimal(dtype) else _INTEGER_DIGITS
                for dtype in pair
            )
            return pa.decimal128(digits, scale) if digits <= _MAX_DIGITS else pa.float64()
    if any(map(is_.is_decimal, pair)) and any(map(is_.is_floating, pair)):
        return pa.float64()
    try:
        schemas = [pa.schema({"column": dtype}) for dtype in pair]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def converted(values: pa.Array | pa.ChunkedArray, dtype: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """The values in a `readable` or common type. Large integers and nanoseconds may round."""
    if values.null_count == len(values):
        return pa.nulls(len(values), dtype)
    if pa.types.is_string(dtype) and values.type in (pa.uuid(), pa.binary(16)):
        stored = values.cast(pa.binary(16)).to_pylist()
        return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in stored], dtype)
    if pa.types.is_decimal(values.type) and pa.types.is_floating(dtype):
        values = values.cast(pa.string())  # Only by way of text is it rounded as other readers do.
    rounds = pa.types.is_floating(dtype) or getattr(values.type, "unit", None) == "ns"
    return values.cast(dtype, safe=not rounds)
