"""Request parsing and response encoding for KServe's V1 and V2 protocols."""

import codecs
import math
import struct
import uuid
from collections.abc import Sequence
from typing import Annotated, Any

from kserve import InferInput, InferOutput, InferRequest, InferResponse
from kserve.protocol.infer_type import RequestedOutput
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from moodvane.inference.model import Model, Prediction
from moodvane.serving.errors import RequestError
from moodvane.serving.kserve_adapter import get_tensor_items

_OUTPUT_DATATYPES = {
    "label": "BYTES",
    "score": "FP64",
    "probabilities": "FP64",
    "truncated": "BOOL",
    "supported": "BOOL",
}

_MAX_TARGET_LENGTH = 200

type Post = tuple[str, str | None]
"""A text and its target."""
type _ShortList[T] = Annotated[list[T], Field(max_length=8, fail_fast=True)]
_Parameters = Annotated[dict[str, bool | int | float | str], Field(max_length=64, fail_fast=True)]


class _Input(BaseModel):
    name: str
    shape: _ShortList[int]
    datatype: str
    data: list[Any] = []
    parameters: _Parameters | None = None


class _Output(BaseModel):
    name: str
    parameters: _Parameters | None = None


class _V2Request(BaseModel):
    """The JSON part of a V2 request. KServe's schema rejects the binary requests of its own client."""

    inputs: Annotated[list[_Input], Field(min_length=1, max_length=2)]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: _ShortList[_Output] | None = None


def _parse_json(body: bytearray) -> Any:
    """Parse UTF-8 JSON with a maximum nesting depth of 200."""
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise RequestError(f"The request is not valid JSON in UTF-8: {error}.") from None


def parse_v1_request(body: bytearray) -> dict[str, list[Post]]:
    """Parse a V1 request, keeping only its posts: parsed JSON can use 25 times its size while queued."""
    payload = _parse_json(body)
    if not isinstance(payload, dict) or not isinstance(instances := payload.get("instances"), list):
        raise RequestError('The request must have a list of "instances", such as {"instances": ["a post"]}.')
    texts = _decode_texts([item.get("text") if isinstance(item, dict) else item for item in instances])
    default_target = payload.get("target")
    targets = [
        item.get("target", default_target) if isinstance(item, dict) else default_target for item in instances
    ]
    return {"instances": list(zip(texts, _decode_targets(targets), strict=True))}


def parse_v2_request(name: str, body: bytearray, json_length: int) -> InferRequest:
    """Parse a V2 HTTP request: `json_length` bytes of JSON, followed by optional binary data."""
    try:
        request = _V2Request.model_validate(_parse_json(body[:json_length]))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "The request"
        raise RequestError(f"{location}: {first_error['msg']}.") from None
    return InferRequest(
        name,
        [InferInput(tensor.name, tensor.shape, tensor.datatype, tensor.data) for tensor in request.inputs],
        request.id,
        raw_inputs=_split_binary_data(request.inputs, bytes(body[json_length:])),
        parameters=request.parameters,
        request_outputs=[RequestedOutput(tensor.name, tensor.parameters) for tensor in request.outputs or []],
    )


def get_output_datatypes(model: Model) -> dict[str, str]:
    """Return the datatype of each V2 output by name. A tensor has no null, so `score` may be absent."""
    return {
        name: datatype for name, datatype in _OUTPUT_DATATYPES.items() if name != "score" or model.has_score
    }


def extract_v2_posts(request: InferRequest, model: Model) -> list[Post]:
    """Validate a V2 request and return its posts. The input `target` has one item, or one per text."""
    tensors = sorted(request.inputs, key=lambda tensor: tensor.name == "target")
    has_targets = [tensor.name == "target" for tensor in tensors] == [False, True]
    if len(tensors) != 1 + has_targets or any(tensor.datatype != "BYTES" for tensor in tensors):
        raise RequestError(
            "The request must have one input of texts and optionally one named `target`, of datatype BYTES."
        )
    output_names = get_output_datatypes(model)
    if any(output.name not in output_names for output in request.request_outputs or []):
        raise RequestError(f"The request names an unknown output. Valid outputs: {', '.join(output_names)}.")
    texts = _decode_texts(_read_tensor(tensors[0]))
    targets = _decode_targets(_read_tensor(tensors[1])) if has_targets else [None]
    if len(targets) not in (1, len(texts)):
        raise RequestError(f"The input `target` must have 1 or {len(texts)} items, but has {len(targets)}.")
    return list(zip(texts, targets * len(texts) if len(targets) == 1 else targets, strict=True))


def build_v2_response(
    request: InferRequest, predictions: Sequence[Prediction], model: Model
) -> InferResponse:
    """Encode `predictions` as the output tensors of a V2 response."""
    row_count = len(predictions)
    outputs = [
        InferOutput(name, [row_count], datatype, [getattr(prediction, name) for prediction in predictions])
        if name != "probabilities"
        else InferOutput(
            name,
            [row_count, len(model.labels)],
            datatype,
            [probability for prediction in predictions for probability in prediction.probabilities.values()],
            {"labels": ",".join(model.labels)},
        )
        for name, datatype in get_output_datatypes(model).items()
    ]
    return InferResponse(
        request.id or uuid.uuid4().hex,
        request.model_name,
        outputs,
        model.version,
        use_binary_outputs=request.use_binary_outputs,
        requested_outputs=request.request_outputs,
    )


def _split_binary_data(inputs: Sequence[_Input], binary_data: bytes) -> list[bytes] | None:
    """Return the binary data of each input. `binary_data_size` delimits that of the first of two."""
    if not binary_data:
        return None
    if len(inputs) == 1:
        return [binary_data]
    size = (inputs[0].parameters or {}).get("binary_data_size", 0)
    if not isinstance(size, int) or not 0 <= size <= len(binary_data):
        raise RequestError(f"`binary_data_size` must be from 0 to {len(binary_data)}, but is {size!r}.")
    return [binary_data[:size], binary_data[size:]]


def _read_tensor(tensor: InferInput) -> list[Any]:
    try:
        items = get_tensor_items(tensor)
    except struct.error:
        raise RequestError("The binary data is truncated. Each text must follow its 4-byte length.") from None
    if math.prod(tensor.shape[:8]) != len(items):
        raise RequestError(f"The input has shape {tensor.shape[:8]}, but contains {len(items)} texts.")
    return [item[0] if isinstance(item, list) and len(item) == 1 else item for item in items]


def _decode_targets(items: list[Any]) -> list[str | None]:
    targets = _decode_texts(["" if item is None else item for item in items], "Target")
    for index, target in enumerate(targets):
        if len(target) > _MAX_TARGET_LENGTH:
            raise RequestError(
                f"Target {index} has {len(target)} characters, but the maximum is {_MAX_TARGET_LENGTH}."
            )
    return [target or None for target in targets]


def _decode_texts(items: list[Any], item_name: str = "Post") -> list[str]:
    for index, item in enumerate(items):
        if isinstance(item, bytes):
            try:
                items[index] = item.decode()
            except UnicodeDecodeError:
                raise RequestError(f"{item_name} {index} is not valid UTF-8.") from None
        elif not isinstance(item, str):
            raise RequestError(f"{item_name} {index} must be a string, but has type {type(item).__name__}.")
    return items
