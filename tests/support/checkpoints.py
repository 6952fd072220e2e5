"""Tiny random encoders in the Hugging Face format, and a NumPy reference implementation of BERT."""

import json
from string import ascii_lowercase, digits, punctuation

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from tests.support.bundles import generate_posts

WIDTH, HEADS, DEPTH, MAX_POSITIONS = 16, 2, 2, 40
_CHARACTERS = ascii_lowercase + digits + punctuation + "çğıöşüж"
_DENSE = {
    **dict.fromkeys((f"attention.self.{part}" for part in ("query", "key", "value")), (WIDTH, WIDTH)),
    "attention.output.dense": (WIDTH, WIDTH),
    "intermediate.dense": (2 * WIDTH, WIDTH),
    "output.dense": (WIDTH, 2 * WIDTH),
}


def create_tiny_checkpoint(directory, family="bert", **config):
    """Write a checkpoint: `bert` has legacy names and `vocab.txt`, `roberta` a BPE `tokenizer.json`."""
    directory.mkdir(parents=True, exist_ok=True)
    size = _write_vocabulary(directory) if family == "bert" else _write_byte_pairs(directory)
    weights = create_random_weights(size)
    if family == "bert":
        weights = {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
            for name, values in weights.items()
        }
    save_file(
        {f"{family}.{name}": values for name, values in weights.items()}, directory / "model.safetensors"
    )
    base_config = {"model_type": family, "num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
    (directory / "config.json").write_text(json.dumps(base_config | {"hidden_act": "gelu"} | config))
    return directory


def create_random_weights(size):
    shapes = {
        "embeddings.word_embeddings.weight": (size, WIDTH),
        "embeddings.position_embeddings.weight": (MAX_POSITIONS, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{index}" for index in range(DEPTH)):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        for name, shape in _DENSE.items():
            shapes |= {f"{layer}.{name}.weight": shape, f"{layer}.{name}.bias": shape[:1]}
    shapes |= {f"{name}.{part}": (WIDTH,) for name in norms for part in ("weight", "bias")}
    rng = np.random.default_rng(0)
    return {
        name: rng.normal(name.endswith("Norm.weight"), 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def compute_reference_states(weights, ids, first_position):
    """Compute the final hidden states of one unpadded post, by the formulas of Devlin et al."""

    def apply_dense(name, values):
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(name, values):
        normalized = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
        return normalized * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    rows = {"word": ids, "position": first_position + np.arange(len(ids)), "token_type": 0}
    embedded = sum(weights[f"embeddings.{kind}_embeddings.weight"][row] for kind, row in rows.items())
    states = apply_layer_norm("embeddings.LayerNorm", embedded)
    for layer in (f"encoder.layer.{index}" for index in range(DEPTH)):
        parts = (apply_dense(f"{layer}.attention.self.{part}", states) for part in ("query", "key", "value"))
        heads = zip(*(np.split(part, HEADS, axis=1) for part in parts), strict=True)
        context = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads])
        attended = states + apply_dense(f"{layer}.attention.output.dense", context)
        states = apply_layer_norm(f"{layer}.attention.output.LayerNorm", attended)
        intermediate = apply_dense(f"{layer}.intermediate.dense", states)
        output = apply_dense(f"{layer}.output.dense", intermediate * (1 + erf(intermediate / np.sqrt(2))) / 2)
        states = apply_layer_norm(f"{layer}.output.LayerNorm", states + output)
    return states


def _write_vocabulary(directory):
    words = {word for text in generate_posts(200)["text"] for word in text.split() if word.isalpha()}
    continuations = [f"##{character}" for character in _CHARACTERS]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *_CHARACTERS, *continuations, *sorted(words)]
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    return len(tokens)


def _write_byte_pairs(directory):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *map(chr, [*range(33, 127), *range(161, 324)]), "Ġi", "Ġis"]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "post_processor": byte_level | {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["Ġ i", "Ġi s"]},
    }
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return len(tokens)
