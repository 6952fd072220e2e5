"""Full fine-tuning of a pretrained transformer encoder."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import BALANCE_RANGE, Rate, Size
from moodvane.embeddings.exported_encoder import open_checkpoint


@architecture(
    "encoder",
    kind="encoder",
    summary="A fine-tuned BERT or RoBERTa encoder with mean pooling.",
    overrides_train_section=True,
    paper="Devlin, Chang, Lee & Toutanova 2019",
    recipe="default",
    train={
        "max_epochs": 3,
        "patience": 3,
        "min_steps": 20,
        "batch_size": 32,
        "optimizer": "adam",
        "learning_rate": 1e-4,
        "schedule": "cosine",
        "averaging": False,
        "word_dropout": 0,
        "projection": None,
    },
    space={"balance": BALANCE_RANGE, "learning_rate": {"low": 4e-5, "high": 2e-4, "log": True}},
)
def build_encoder(
    text: nn.Text,
    *,
    model: str | None = None,
    layers: Size | None = None,
    dropout: Rate = 0.1,
) -> nn.Tensor:
    """Mean-pool the hidden states of the checkpoint `model`, which `EncoderLearner` chooses if unset."""
    checkpoint = open_checkpoint(str(model))
    states = nn.apply_transformer(text.embed(), checkpoint, layers or checkpoint.config.layer_count, dropout)
    return nn.dropout(nn.mean_over_time(states), dropout)
