"""Reading a BERT or RoBERTa checkpoint in the Hugging Face format."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from moodvane.embeddings.model_download import find_model_file
from moodvane.errors import DataFormatError

_BERT_NAMES = {  # Patterns that map each model family's weight names to BERT's.
    r"^(bert|roberta|distilbert)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^transformer\.": "encoder.",
    r"\.q_lin": ".self.query",
    r"\.k_lin": ".self.key",
    r"\.v_lin": ".self.value",
    r"\.out_lin": ".output.dense",
    r"\.sa_layer_norm": ".attention.output.LayerNorm",
    r"\.ffn\.lin1": ".intermediate.dense",
    r"\.ffn\.lin2": ".output.dense",
    r"\.output_layer_norm": ".output.LayerNorm",
}


class Config(BaseModel):
    """The fields of `config.json` that the encoder uses."""

    model_type: Literal["bert", "distilbert", "roberta", "xlm-roberta"]
    layer_count: int = Field(validation_alias=AliasChoices("num_hidden_layers", "n_layers"))
    head_count: int = Field(validation_alias=AliasChoices("num_attention_heads", "n_heads"))
    activation: Literal["gelu"] = Field("gelu", validation_alias=AliasChoices("hidden_act", "activation"))
    position_embedding_type: Literal["absolute"] = "absolute"
    layer_norm_eps: float = 1e-12


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files are downloaded and read on first access."""

    model: str
    """A local directory or a Hugging Face model id."""

    @cached_property
    def config(self) -> Config:
        """The validated `config.json`."""
        try:
            return Config.model_validate(self._read_json("config.json"))
        except ValidationError as error:
            first_error = error.errors()[0]
            raise DataFormatError(
                f"{self.model} is not a BERT or RoBERTa encoder. "
                f"Invalid config.json, at key {first_error['loc'][0]!r}: {first_error['msg']}."
            ) from error

    @cached_property
    def tokenizer(self) -> str:
        """The content of `tokenizer.json`, built from `vocab.txt` for an older BERT that lacks it."""
        if path := find_model_file(self.model, "tokenizer.json"):
            return path.read_text(encoding="utf-8")
        tokens = self._require_file("vocab.txt", "tokenizer.json").read_bytes().decode().rstrip("\r\n")
        tokenizer_config = (
            self._read_json("tokenizer_config.json")
            if find_model_file(self.model, "tokenizer_config.json")
            else {}
        )
        return build_wordpiece_tokenizer(
            re.split(r"\r?\n", tokens),
            tokenizer_config.get("do_lower_case", True),
            tokenizer_config.get("strip_accents"),
        )

    @cached_property
    def positions(self) -> NDArray[np.float32]:
        """The position embeddings plus the first token type's. RoBERTa's positions start at index 2."""
        offset = 2 if "roberta" in self.config.model_type else 0
        embeddings = self["embeddings.position_embeddings.weight"][offset:]
        if self.config.model_type == "distilbert":
            return embeddings
        return embeddings + self["embeddings.token_type_embeddings.weight"][0]

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        """Return the weights whose name in BERT is `name`."""
        file, names = self._weights
        if name not in names:
            raise DataFormatError(f"{self.model} lacks the weights {name}.")
        return file.get_tensor(names[name]).astype(np.float32, copy=False)

    @cached_property
    def _weights(self) -> tuple[Any, dict[str, str]]:
        from safetensors import SafetensorError, safe_open

        path = self._require_file("model.safetensors", "model.safetensors (a pickle is never loaded)")
        try:
            file = safe_open(path, "numpy")
        except SafetensorError as error:
            raise DataFormatError(f"{path} is truncated or corrupt. Download it again.") from error
        return file, {_normalize_weight_name(name): name for name in file.keys()}  # noqa: SIM118

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return orjson.loads(self._require_file(name).read_bytes())
        except orjson.JSONDecodeError as error:
            raise DataFormatError(
                f"{self._require_file(name)} is truncated or corrupt. Download it again."
            ) from error

    def _require_file(self, name: str, description: str | None = None) -> Path:
        if path := find_model_file(self.model, name):
            return path
        raise DataFormatError(f"{self.model} has no {description or name}.")


def build_wordpiece_tokenizer(tokens: list[str], lowercase: bool, strip_accents: bool | None = None) -> str:
    """Return the `tokenizer.json` content of a BERT WordPiece tokenizer over `tokens`."""
    ids = {token: index for index, token in enumerate(tokens)}
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": strip_accents}
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    special_tokens = {"cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "lowercase": lowercase, **normalizer},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **special_tokens},
        "model": {"type": "WordPiece", "vocab": ids, **model},
    }
    return orjson.dumps(tokenizer).decode()


def _normalize_weight_name(name: str) -> str:
    for pattern, replacement in _BERT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
