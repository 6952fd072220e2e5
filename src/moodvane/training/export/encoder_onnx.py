"""Export of a fine-tuned encoder, as an ONNX graph that mirrors `nn.transformer`.

The graph is written by hand because tf2onnx is slow on a transformer and decomposes LayerNormalization and
GELU into primitives, which ONNX Runtime does not fuse again. It also emits Erfc for Keras' GELU, which ONNX
lacks. `export_network` verifies every exported graph against the Keras layers.
"""

import numpy as np
from onnx import numpy_helper, parser

from moodvane.architectures.nn.transformer import Transformer
from moodvane.training.neural.network import Network

_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
encoder (int32[posts, steps] ids) => (float[posts, classes] logits)
<int64[1] axis_0 = {{0}}, int64[1] axis_1 = {{1}}, int64[2] axes_1_2 = {{1, 2}},
 int64[4] head_shape = {{0, 0, {heads}, -1}}, int64[3] merged_shape = {{0, 0, -1}}, int32 padding_id = {{0}},
 float mask_value = {{-10000}}, float zero = {{0}}, float one = {{1}}, float half = {{0.5}},
 float root_two = {{1.4142135}}, float scale = {{{scale}}}>
{{
    is_token = Greater(ids, padding_id)
    mask_bias = Where(is_token, zero, mask_value)
    padding = Unsqueeze(mask_bias, axes_1_2)
    half_embeddings = Gather(table_0_rows, ids)
    embeddings = Cast<to = 1>(half_embeddings)
    length = Shape<start = 1>(ids)
    position_rows = Slice(positions, axis_0, length)
    positioned = Add(embeddings, position_rows)
    states0 = LayerNormalization<epsilon = {epsilon:e}>(positioned, norm_scale, norm_shift)
    {blocks}
    pooling_weights = Softmax(mask_bias)
    row = Unsqueeze(pooling_weights, axis_1)
    mean = MatMul(row, states{depth})
    features = Squeeze(mean, axis_1)
    logits = Gemm(features, logits_kernel, logits_bias)
}}
"""
_BLOCK = """
    {query} {key} {value}
    q4# = Reshape(query#, head_shape)    q# = Transpose<perm = [0, 2, 1, 3]>(q4#)
    k4# = Reshape(key#, head_shape)      k# = Transpose<perm = [0, 2, 3, 1]>(k4#)
    v4# = Reshape(value#, head_shape)    v# = Transpose<perm = [0, 2, 1, 3]>(v4#)
    products# = MatMul(q#, k#)
    scores# = Mul(products#, scale)
    masked# = Add(scores#, padding)
    weights# = Softmax(masked#)
    heads# = MatMul(weights#, v#)
    steps# = Transpose<perm = [0, 2, 1, 3]>(heads#)
    context# = Reshape(steps#, merged_shape)
    {attention_output}
    sum# = Add(attention_output#, states#)
    attended# = LayerNormalization<epsilon = {epsilon:e}>(sum#, attention_norm#_scale, attention_norm#_shift)
    {intermediate}
    scaled# = Div(intermediate#, root_two)
    erf# = Erf(scaled#)
    gate# = Add(erf#, one)
    gated# = Mul(intermediate#, gate#)
    gelu# = Mul(gated#, half)
    {feed_forward_output}
    total# = Add(feed_forward_output#, attended#)
    states{next} = LayerNormalization<epsilon = {epsilon:e}>(total#, norm#_scale, norm#_shift)
"""
"""`#` is replaced by the block index."""
_DENSE = "{name}#_product = MatMul({source}#, {name}#_kernel) {name}# = Add({name}#_product, {name}#_bias)"
_SOURCES = dict.fromkeys(("query", "key", "value"), "states") | {
    "attention_output": "context",
    "intermediate": "attended",
    "feed_forward_output": "gelu",
}


def build_encoder_graph(network: Network) -> bytes:
    """Serialize the encoder `network`, with the embedding matrix (most of a small one) in float16."""
    (transformer,) = (layer for layer in network.body.layers if isinstance(layer, Transformer))
    (lookup,) = network.lookups.values()
    heads, epsilon = transformer.blocks[0].heads, transformer.norm.epsilon
    dense, norms = {"logits": network.body.get_layer("logits")}, {"norm": transformer.norm}
    lines = {name: _DENSE.format(name=name, source=source) for name, source in _SOURCES.items()}
    blocks = ""
    for index, block in enumerate(transformer.blocks):
        blocks += _BLOCK.format(**lines, epsilon=epsilon, next=index + 1).replace("#", str(index))
        dense |= {f"{name}{index}": getattr(block, name) for name in _SOURCES}
        norms |= {f"{name}{index}": getattr(block, name) for name in ("attention_norm", "norm")}
    weights = {"table_0_rows": lookup.vectors.astype(np.float16), "positions": transformer.positions.numpy()}
    for layers, suffixes in ((dense, ("kernel", "bias")), (norms, ("scale", "shift"))):
        for name, layer in layers.items():
            weights.update(zip((f"{name}_{suffix}" for suffix in suffixes), layer.get_weights(), strict=True))
    scale = (lookup.vectors.shape[1] // heads) ** -0.5
    model = parser.parse_model(
        _GRAPH.format(heads=heads, scale=scale, epsilon=epsilon, blocks=blocks, depth=len(transformer.blocks))
    )
    model.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in weights.items())
    return model.SerializeToString()
