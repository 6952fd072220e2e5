"""Export of a Keras network to one ONNX graph, from featurizer batches to `logits` and `attention`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from moodvane.architectures.nn.attention import Attention
from moodvane.architectures.nn.recurrence import (
    PLACEHOLDER_OP,
    RecurrentMode,
    list_recurrent_layers,
    override_recurrent_mode,
)
from moodvane.errors import MoodvaneError
from moodvane.training.export.canonicalization import canonicalize_graph
from moodvane.training.neural.network import Network

_OPSET = 17
_ONNX_CELLS = {  # The ONNX operator, and the Keras index of each of its gates.
    keras.layers.SimpleRNN: ("RNN", [0]),
    keras.layers.GRU: ("GRU", [0, 1, 2]),
    keras.layers.LSTM: ("LSTM", [0, 3, 1, 2]),
}
_Cell = tuple[str, dict[str, NDArray[np.float32]]]
"""An ONNX operator and its weights."""


def export_network(network: Network, convert: Callable[[Network], bytes] | None = None) -> bytes:
    """Export `network` with `convert` (default: tf2onnx), and verify that padding does not affect it.

    The ONNX graph scores one training post of each of the two shortest lengths without padding. The result
    must match that of Keras for the same posts, padded to the length of the longest.
    """
    _, row_per_length = np.unique(network.posts.lengths, return_index=True)
    shortest, longest = row_per_length[:2], row_per_length[-1]
    expected = network.compute_batch_logits(network.posts.get_batch(np.array([*shortest, longest])))
    graph = (convert or _convert_with_tf2onnx)(network)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    for row, logits in zip(shortest, expected, strict=False):
        batch = network.posts.get_batch(np.array([row]))
        (unpadded,) = session.run(
            ["logits"], {value.name: batch[value.name] for value in session.get_inputs()}
        )
        if not np.allclose(unpadded, logits, rtol=1e-3, atol=1e-3):
            raise MoodvaneError(
                "The exported network scores a post differently with and without padding: "
                f"logits {logits} and {unpadded[0]}. A layer may be reading the padding: "
                "use the blocks of `nn`, or set `fixed_length=True`."
            )
    return graph


def _convert_with_tf2onnx(network: Network) -> bytes:
    body = network.body
    attention_layers = [
        layer for layer in body.layers if isinstance(layer, Attention) and layer.tokens_per_step
    ]
    with_attention = keras.Model(body.input, [body.output, *(layer.output for layer in attention_layers)])

    def compute_outputs(*tensors: Any) -> dict[str, Any]:
        logits, *weights = tf.nest.flatten(with_attention(dict(zip(network.signature, tensors, strict=True))))
        token_weights = [
            _distribute_attention(layer_weights, layer.tokens_per_step or 1)
            for layer, layer_weights in zip(attention_layers, weights, strict=True)
        ]
        return {"logits": logits} | (
            {"attention": sum(token_weights) / len(token_weights)} if token_weights else {}
        )

    # tf2onnx converts a GRU into a slow loop, so each recurrent layer is traced as a placeholder,
    # which `_replace_placeholder` turns into ONNX's fused operator.
    cells = {layer.name: _convert_cell_weights(layer.rnn) for layer in list_recurrent_layers(body)}
    with override_recurrent_mode(body, RecurrentMode.EXPORT):
        model, _ = tf2onnx.convert.from_function(
            tf.function(compute_outputs, autograph=False),
            list(network.signature.values()),
            opset=_OPSET,
            custom_op_handlers={PLACEHOLDER_OP: (partial(_replace_placeholder, cells), [])},
        )
    canonicalize_graph(model)
    _add_embedding_lookups(model.graph, network)
    return model.SerializeToString()


def _distribute_attention(weights: Any, tokens_per_step: int) -> Any:
    """Distribute each step's attention weight evenly over the tokens that were pooled into it."""
    token_weights = weights * tf.fill([tokens_per_step], 1 / tokens_per_step)
    return tf.reshape(token_weights, (tf.shape(weights)[0], -1))


def _convert_cell_weights(layer: keras.layers.RNN) -> _Cell:
    operator, order = _ONNX_CELLS[type(layer)]
    kernel, recurrent_kernel, bias = (
        weights.reshape(-1, len(order), layer.units)[:, order].reshape(-1, len(order) * layer.units)
        for weights in layer.get_weights()
    )
    both_biases = np.pad(bias, ((0, 2 - len(bias)), (0, 0))).ravel()
    return operator, {"W": kernel.T, "R": recurrent_kernel.T, "B": both_biases}


def _replace_placeholder(cells: dict[str, _Cell], graph: Any, node: Any, *_: Any) -> Any:
    name = node.get_attr_value("token").decode()
    node.type, weights = cells[name]
    for suffix, values in weights.items():
        constant = graph.make_const(f"{name}_{suffix}", np.ascontiguousarray(values[None]))
        graph.replace_inputs(node, [*node.input, constant.output[0]])
    node.attr.clear()
    node.set_attr("hidden_size", weights["R"].shape[1])
    if node.type == "GRU":
        node.set_attr("linear_before_reset", 1)
    return node


def _add_embedding_lookups(graph: onnx.GraphProto, network: Network) -> None:
    """Replace each input of embedding rows with a Gather, so that the converter never copies a matrix."""
    inputs = {value.name: value for value in graph.input}
    for name, lookup in network.lookups.items():
        if name in inputs:
            graph.input.remove(inputs[name])
            graph.initializer.append(numpy_helper.from_array(lookup.vectors, f"{name}_rows"))
            graph.node.insert(0, helper.make_node("Gather", [f"{name}_rows", lookup.source], [name]))
            if lookup.source not in (value.name for value in graph.input):
                shape = network.signature[lookup.source].shape
                graph.input.append(
                    helper.make_tensor_value_info(lookup.source, onnx.TensorProto.INT32, shape)
                )
