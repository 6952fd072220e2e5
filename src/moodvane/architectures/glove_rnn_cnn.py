"""GloVe-RNN-CNN: Abid, Alam, Yasir & Li 2019, Future Generation Computer Systems 95."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Cell, Rate, Size


@architecture(
    "glove-rnn-cnn",
    paper="Abid et al. 2019",
    embed={"method": "glove", "dimensions": 200},
    space={"dropout": DROPOUT_RANGE},
)
def build_glove_rnn_cnn(
    text: nn.Text,
    *,
    cell: Cell = "gru",
    units: Size = 32,
    filters: Size = 64,
    width: Size = 4,
    dropout: Rate = 0.5,
) -> nn.Tensor:
    """A BiGRU, a convolution over its states, and the mean over time."""
    embeddings = text.embed().through(nn.layers.SpatialDropout1D(dropout))
    states = nn.recur_both_ways(embeddings, cell, units).through(nn.layers.Dropout(0.2))
    return nn.dense(nn.mean_over_time(nn.convolve(states, filters, width)), 64)
