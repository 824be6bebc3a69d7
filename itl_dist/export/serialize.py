"""From `Tensor` expressions to the bytes of an ONNX file."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from itl_dist import __version__
from itl_dist._util.errors import InputError
from itl_dist.export.blocks import Body
from itl_dist.export.graph import Tensor

OPSETS = {"": 21, "ai.onnx.ml": 5}
"""The first that have `TreeEnsemble`, whose splits can test membership of a set."""
_IR_VERSION = 10
_ML_OPERATORS = {"TreeEnsemble", "LabelEncoder"}
_MAX_BYTES = 2**31 - 2**20
"""A Protocol Buffers message must be smaller than 2 GiB."""


def serialize(
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    shapes: Mapping[str, tuple[int, ...]],
    metadata: Mapping[str, str],
) -> bytes:
    """A file with inputs (n, 1), and outputs (n, *shape)."""
    prefix = "_"
    while any(name.startswith(prefix) for name in inputs):  # Columns may have any name.
        prefix += "_"
    names = (f"{prefix}{number:x}" for number in itertools.count())
    writer = _Writer(names, {tensor: name for name, tensor in inputs.items()})
    graph = writer.graph(
        [_described(name, tensor, ["rows", 1]) for name, tensor in inputs.items()],
        [(_described(name, it, ["rows", *shapes[name]]), it) for name, it in outputs.items()],
    )
    model = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="itl-dist",
        producer_version=__version__,
    )
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(content := model.SerializeToString())
    return bytes(content)


def _element_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _described(name: str, tensor: Tensor, shape: list[str | int | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(tensor.dtype), shape)


class _Writer:
    """The nodes and constants of one graph, each written once."""

    def __init__(self, fresh_names: Iterator[str], inputs: Mapping[Tensor, str]) -> None:
        self.fresh_names = fresh_names
        self.names = dict(inputs)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.written: dict[bytes, list[str]] = {}
        self.bodies: dict[Body, onnx.GraphProto] = {}
        self.size = 0

    def graph(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[tuple[onnx.ValueInfoProto, Tensor]]
    ) -> onnx.GraphProto:
        for described, tensor in outputs:
            self.nodes.append(helper.make_node("Identity", [self._name(tensor)], [described.name]))
        results = [described for described, _ in outputs]
        return helper.make_graph(self.nodes, "model", inputs, results, self.constants)

    def _name(self, wanted: Tensor) -> str:
        # Chains of nodes can be longer than Python's limit on recursion.
        pending = [wanted]
        while pending:
            tensor = pending.pop()
            if tensor in self.names:
                continue
            if needed := [it for it in tensor.inputs if it not in self.names]:
                pending += [tensor, *needed[::-1]]
            else:
                self.names[tensor] = self._write(tensor)[tensor.output]
        return self.names[wanted]

    def _write(self, tensor: Tensor) -> list[str]:
        node = helper.make_node(
            tensor.operator,
            [self.names[it] for it in tensor.inputs],
            [],
            domain="ai.onnx.ml" if tensor.operator in _ML_OPERATORS else None,
            **{name: self._attribute(value) for name, value in tensor.attributes.items()},
        )
        content = node.SerializeToString()
        if (key := hashlib.sha256(content).digest()) not in self.written:
            self.size += len(content)
            if self.size > _MAX_BYTES:
                raise InputError("the model cannot be exported: an ONNX file holds at most 2 GiB")
            self.written[key] = list(itertools.islice(self.fresh_names, tensor.output_count))
            if tensor.operator == "Constant":
                node.attribute[0].t.name = self.written[key][0]
                self.constants.append(node.attribute[0].t)
            else:
                node.output.extend(self.written[key])
                self.nodes.append(node)
        return self.written[key]

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return numpy_helper.from_array(value)
        if isinstance(value, np.dtype):
            return _element_type(value)
        if not isinstance(value, Body):
            return value
        if value not in self.bodies:
            block = _described(next(self.fresh_names), value.block, [None, None])
            outputs = [
                (_described(next(self.fresh_names), it, [None, None]), it) for it in value.outputs
            ]
            inner = _Writer(self.fresh_names, {value.block: block.name})
            self.bodies[value] = inner.graph([block], outputs)
        return self.bodies[value]
