"""The only use of KServe's private API. `pyproject.toml` bounds its version, and a contract test pins it."""

from typing import Any

from kserve import InferInput
from kserve.protocol.infer_type import deserialize_bytes_tensor


def get_tensor_items(tensor: InferInput) -> Any:
    """Return the elements of a BYTES tensor, whether they arrived as binary data or inline.

    The public `as_numpy` is unsuitable: it reshapes to the client's unvalidated `shape`, and `data` is
    empty for binary input.

    Raises:
        struct.error: If the binary data is truncated.
    """
    return deserialize_bytes_tensor(tensor._raw_data) if tensor._raw_data else tensor.data
