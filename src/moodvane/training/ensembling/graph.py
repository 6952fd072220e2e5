"""Composition of the members' ONNX graphs into one that outputs the weighted sum of their logits."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import compose, helper, numpy_helper

from moodvane.errors import SettingsError
from moodvane.text.featurizers.ensemble import get_member_prefix

_MAX_GRAPH_BYTES = 2**31


def compose_graphs(
    member_graphs: list[bytes], weights: NDArray[np.floating], bias: NDArray[np.floating]
) -> bytes:
    """Return the serialized graph of an ensemble, with each member's names under that member's prefix."""
    if (total_bytes := sum(map(len, member_graphs))) >= _MAX_GRAPH_BYTES:
        raise SettingsError(
            f"An ONNX graph must be smaller than 2 GiB, but the {len(member_graphs)} ensemble members total "
            f"{total_bytes:,} bytes. Lower options.size."
        )
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["posts", len(bias)])
    model = helper.make_model(helper.make_graph([], "ensemble", [], [logits]), ir_version=8, opset_imports=[])
    graph, terms = model.graph, ["bias"]
    opsets: dict[str, onnx.OperatorSetIdProto] = {}
    graph.initializer.append(numpy_helper.from_array(bias.astype(np.float32), "bias"))
    for index, (member_graph, weight) in enumerate(zip(member_graphs, weights, strict=True)):
        prefix = get_member_prefix(index)
        member = compose.add_prefix(onnx.load_from_string(member_graph), prefix, inplace=True)
        opsets |= {opset.domain: opset for opset in member.opset_import}
        graph.input.extend(member.graph.input)
        graph.initializer.extend(member.graph.initializer)
        graph.initializer.append(numpy_helper.from_array(np.array(weight, np.float32), f"weight{index}"))
        graph.node.extend(member.graph.node)
        graph.node.append(helper.make_node("Mul", [f"{prefix}logits", f"weight{index}"], [f"term{index}"]))
        terms.append(f"term{index}")
    graph.node.append(helper.make_node("Sum", terms, ["logits"]))
    model.opset_import.extend(opsets.values())
    return model.SerializeToString()
