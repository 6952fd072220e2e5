"""Weight-only int8 storage of the matrices in an ONNX graph.

ONNX Runtime folds the dequantization into constants when it loads the graph. Inference therefore runs in
floating point, and a post's result does not depend on its batch.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_MIN_MATRIX_SIZE = 10_000
_VALUES_SUFFIX, _SCALES_SUFFIX = "_int8_values", "_int8_scales"


def store_weights_as_int8(serialized_model: bytes) -> bytes:
    """Replace each large matrix by int8 values and one symmetric scale per row."""
    model = onnx.load_from_string(serialized_model)
    graph = model.graph
    for initializer in list(graph.initializer):
        name, matrix = initializer.name, numpy_helper.to_array(initializer)
        if matrix.ndim != 2 or matrix.size < _MIN_MATRIX_SIZE:
            continue
        scales = np.abs(matrix, dtype=np.float32).max(axis=1, keepdims=True).clip(min=1e-12) / 127
        values = np.round(matrix / scales).astype(np.int8)
        graph.initializer.remove(initializer)
        graph.initializer.append(numpy_helper.from_array(values, name + _VALUES_SUFFIX))
        graph.initializer.append(numpy_helper.from_array(scales, name + _SCALES_SUFFIX))
        dequantization = [
            helper.make_node(
                "Cast", [name + _VALUES_SUFFIX], [f"{name}_unscaled"], to=onnx.TensorProto.FLOAT
            ),
            helper.make_node("Mul", [f"{name}_unscaled", name + _SCALES_SUFFIX], [f"{name}_scaled"]),
            helper.make_node("Cast", [f"{name}_scaled"], [name], to=initializer.data_type),
        ]
        for index, node in enumerate(dequantization):
            graph.node.insert(index, node)
    return model.SerializeToString()


def read_weights(graph: onnx.GraphProto) -> dict[str, NDArray[Any]]:
    """Return the initializers of `graph` by name, with int8 matrices dequantized."""
    weights = {initializer.name: numpy_helper.to_array(initializer) for initializer in graph.initializer}
    for name in [name.removesuffix(_VALUES_SUFFIX) for name in weights if name.endswith(_VALUES_SUFFIX)]:
        weights[name] = weights.pop(name + _VALUES_SUFFIX) * weights.pop(name + _SCALES_SUFFIX)
    return weights
