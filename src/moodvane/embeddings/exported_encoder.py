"""Reading the encoder in a bundle as a checkpoint, so that fine-tuning can continue from it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, override

import numpy as np
from numpy.typing import NDArray

from moodvane.builtin import resolve_model_path
from moodvane.embeddings.transformer_checkpoint import Checkpoint, Config
from moodvane.errors import SettingsError

if TYPE_CHECKING:
    import onnx

_GRAPH_NAMES = {  # Patterns that map BERT's weight names to those of `training.export.encoder_onnx`.
    r"embeddings\.word_embeddings\.weight": "table_0_rows",
    r"embeddings\.LayerNorm": "norm",
    r"encoder\.layer\.(\d+)\.attention\.self\.(\w+)": r"\2\1",
    r"encoder\.layer\.(\d+)\.attention\.output\.dense": r"attention_output\1",
    r"encoder\.layer\.(\d+)\.attention\.output\.LayerNorm": r"attention_norm\1",
    r"encoder\.layer\.(\d+)\.intermediate\.dense": r"intermediate\1",
    r"encoder\.layer\.(\d+)\.output\.dense": r"feed_forward_output\1",
    r"encoder\.layer\.(\d+)\.output\.LayerNorm": r"norm\1",
    r"(norm\d*)\.weight": r"\1_scale",
    r"(norm\d*)\.bias": r"\1_shift",
    r"\.weight": "_kernel",
    r"\.bias": "_bias",
}


def open_checkpoint(model: str) -> Checkpoint:
    """Open `builtin:market`, a bundle directory, a checkpoint directory or a Hugging Face model id."""
    return (
        ExportedEncoder(model) if (resolve_model_path(model) / "bundle.json").is_file() else Checkpoint(model)
    )


@dataclass(frozen=True)
class ExportedEncoder(Checkpoint):
    """A bundle's encoder. Its embeddings are indexed by the ids of the bundle's featurizer."""

    @property
    def directory(self) -> Path:
        """The bundle directory."""
        return resolve_model_path(self.model)

    @cached_property
    @override
    def config(self) -> Config:
        head_count = int(self._arrays["head_shape"][2])
        layer_norm = next(node for node in self._graph.node if node.op_type == "LayerNormalization")
        return Config.model_validate(
            {
                "model_type": "bert",
                "num_hidden_layers": sum(
                    bool(re.fullmatch(r"query\d+_kernel", name)) for name in self._arrays
                ),
                "num_attention_heads": head_count,
                "layer_norm_eps": layer_norm.attribute[0].f,
            }
        )

    @cached_property
    @override
    def positions(self) -> NDArray[np.float32]:
        return self["positions"]

    @override
    def __getitem__(self, name: str) -> NDArray[np.float32]:
        for pattern, replacement in _GRAPH_NAMES.items():
            name = re.sub(pattern, replacement, name)
        weights = self._arrays[name].astype(np.float32)
        return weights.T if name.endswith("_kernel") else weights

    @cached_property
    def _graph(self) -> onnx.GraphProto:
        import onnx

        return onnx.load(self.directory / "model.onnx").graph

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        from moodvane.embeddings.int8_weights import read_weights

        weights = read_weights(self._graph)
        if "head_shape" not in weights:
            raise SettingsError(
                "options.model must name a checkpoint, or a bundle of the `encoder` architecture in format 2 "
                f"or later. Received options.model={self.model!r}."
            )
        return weights
