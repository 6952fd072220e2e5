"""Canonicalization of ONNX graphs, so that equal weights give an identical bundle and hash.

The converter names and orders nodes differently on every run. Here each value is named by a hash of its
computation, and nodes are sorted by depth and name.
"""

import hashlib
from collections.abc import Mapping

import onnx
from onnx import numpy_helper

_COMMUTATIVE = {"Add", "Mul"}

_Values = Mapping[str, tuple[str, int]]
"""Maps a value's original name to its canonical name and depth."""


def canonicalize_graph(model: onnx.ModelProto) -> None:
    """Rename and sort the nodes of `model` in place, keeping the names of its inputs and outputs."""
    _rewrite_graph(model.graph, {"": ("", 0)}, 0)
    model.opset_import.sort(key=lambda opset: opset.domain)


def _rewrite_graph(graph: onnx.GraphProto, outer: _Values, level: int) -> int:
    """Canonicalize `graph` and return its maximum depth. A loop body, at `level` + 1, also reads `outer`."""
    ports: dict[str, str] = {}
    for index, port in enumerate([*graph.input, *graph.output]):
        port.name = ports.setdefault(port.name, f"port_{level}_{index}" if level else port.name)
        for dimension in port.type.tensor_type.shape.dim:
            dimension.ClearField("dim_param")
    values = {**outer, **{old: (new, 0) for old, new in ports.items()}}

    constants = {}
    for constant in graph.initializer:
        tensor = numpy_helper.from_array(numpy_helper.to_array(constant))
        tensor.name = ports.get(constant.name) or _compute_hash_name(tensor, level)
        values[constant.name], constants[tensor.name] = (tensor.name, 0), tensor

    nodes = {}
    for node in graph.node:
        depths = [
            _rewrite_graph(attribute.g, values, level + 1)
            for attribute in node.attribute
            if attribute.HasField("g")
        ]
        depth = 1 + max([0, *depths, *(values[name][1] for name in node.input)])
        inputs, outputs = [values[name][0] for name in node.input], list(node.output)
        node.input[:] = sorted(inputs) if node.op_type in _COMMUTATIVE else inputs
        node.output[:] = [ports.get(name, "") for name in outputs]
        node.attribute.sort(key=lambda attribute: attribute.name)
        node.name = ""
        node.name = _compute_hash_name(node, level)
        for index, name in enumerate(outputs):
            if name:
                node.output[index] = node.output[index] or f"{node.name}_{index}"
                values[name] = node.output[index], depth
        nodes[depth, node.name] = node

    for field in ("initializer", "node", "value_info", "doc_string"):
        graph.ClearField(field)
    graph.name = f"level_{level}"
    graph.initializer.extend(constants[name] for name in sorted(constants))
    graph.node.extend(nodes[key] for key in sorted(nodes))
    return max((depth for depth, _ in nodes), default=0)


def _compute_hash_name(message: onnx.NodeProto | onnx.TensorProto, level: int) -> str:
    return f"v{level}_{hashlib.sha256(message.SerializeToString()).hexdigest()[:16]}"
