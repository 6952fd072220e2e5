"""The two COVIDSenti baselines: Naseem, Razzak, Khushi, Eklund & Kim 2021. All layers are reconstructed."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size

_METADATA = {
    "paper": "Naseem et al. 2021",
    "reconstruction": True,
    "embed": {"method": "random", "dimensions": 64},
    "space": {"dropout": DROPOUT_RANGE},
}


@architecture("covidsenti-cnn", **_METADATA)
def build_covidsenti_cnn(
    text: nn.Text, *, filters: Size = 128, width: Size = 3, dropout: Rate = 0.5
) -> nn.Tensor:
    """Three stacked convolutions with pooling between them."""
    steps = nn.convolve(text.embed(), filters, width)
    for _ in range(2):
        steps = nn.convolve(nn.pool(steps), filters, width)
    return nn.dropout(nn.dense(nn.max_over_time(steps), 128), dropout)


@architecture("covidsenti-lstm", **_METADATA)
def build_covidsenti_lstm(
    text: nn.Text, *, units: Size = 128, both_ways: bool = False, dropout: Rate = 0.5
) -> nn.Tensor:
    """One LSTM on randomly initialized embeddings."""
    return nn.dropout(nn.final_state(text.embed(), "lstm", units, both_ways), dropout)
