"""Tree LSTMs: Zhu, Sobhani & Guo 2015, ICML; and bidirectional, Teng & Zhang 2017, TACL."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size

_METADATA = {"inputs": ("ids", "tree"), "space": {"dropout": DROPOUT_RANGE}}


@architecture("tree-lstm", paper="Zhu, Sobhani & Guo 2015", **_METADATA)
def build_tree_lstm(text: nn.Text, *, units: Size = 150, dropout: Rate = 0.5) -> nn.Tensor:
    """An LSTM from the leaves of a binary tree to its root."""
    return nn.dropout(nn.TreeLSTM(units)(text.embed().values, text.tree())["root_up"], dropout)


@architecture("tree-bilstm", paper="Teng & Zhang 2017", reconstruction=True, **_METADATA)
def build_tree_bilstm(text: nn.Text, *, units: Size = 150, dropout: Rate = 0.5) -> nn.Tensor:
    """A tree LSTM with head words, with a bottom-up and a top-down pass."""
    embeddings = text.embed().through(nn.layers.Dropout(dropout))
    states = nn.TreeLSTM(units, bidirectional=True)(embeddings.values, text.tree())
    leaves = nn.mean_over_time(embeddings.with_values(states["leaves_down"]))
    return nn.dense(nn.join([states["root_up"], states["root_down"], leaves]), 128)
