"""The student network of knowledge distillation."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Rate, Size


@architecture(
    "distilled",
    kind="distilled",
    summary="A small, fast network distilled from the best contender.",
    overrides_train_section=True,
    paper="Hinton, Vinyals & Dean 2015",
    recipe="default",
    train={
        "max_epochs": 5,
        "patience": 5,
        "monitor": "loss",
        "batch_size": 128,
        "optimizer": "adam",
        "learning_rate": 4e-3,
        "schedule": "cosine",
        "balance": 0,
        "averaging": False,
        "word_dropout": 0.05,
        "projection": None,
    },
)
def build_student(
    text: nn.Text,
    *,
    filters: Size = 128,
    units: Size = 64,
    dropout: Rate = 0.1,
) -> nn.Tensor:
    """Apply a convolution, a bidirectional LSTM and max pooling."""
    embeddings = text.embed().through(nn.layers.Dropout(dropout))
    states = nn.recur_both_ways(nn.convolve(embeddings, filters, 3), "lstm", units)
    return nn.dropout(nn.max_over_time(states), dropout)
