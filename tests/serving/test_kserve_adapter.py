"""Contract tests for the private KServe attribute `InferInput._raw_data`. Run them before an upgrade."""

import struct

import numpy as np
import pytest
from kserve import InferInput, InferRequest

from moodvane.serving.kserve_adapter import get_tensor_items

ITEMS = [b"good", b"", "yükseliş 🚀".encode()]
BINARY_DATA = b"".join(struct.pack("<I", len(item)) + item for item in ITEMS)


def build_binary_tensor(binary_data, shape):
    return InferRequest("sentiment", [InferInput("text", shape, "BYTES")], raw_inputs=[binary_data]).inputs[0]


@pytest.mark.parametrize("shape", [[3], [3, 1], [99]])
def test_binary_items_are_returned_flat_regardless_of_declared_shape(shape):
    assert list(get_tensor_items(build_binary_tensor(BINARY_DATA, shape))) == ITEMS


@pytest.mark.parametrize("binary", [False, True])
def test_items_survive_grpc_round_trip(binary):
    tensor = InferInput("text", [len(ITEMS)], "BYTES")
    tensor.set_data_from_numpy(np.array(ITEMS, dtype=object), binary_data=binary)
    request = InferRequest.from_grpc(InferRequest("sentiment", [tensor]).to_grpc())
    assert list(get_tensor_items(request.inputs[0])) == ITEMS


def test_inline_items_are_returned_unchanged():
    assert get_tensor_items(InferInput("text", [2], "BYTES", ["good", None])) == ["good", None]


def test_truncated_binary_data_raises_struct_error():
    with pytest.raises(struct.error):
        get_tensor_items(build_binary_tensor(BINARY_DATA[:-1], [3]))
