"""The RNN, LSTM and GRU baselines of the CGWELSTM paper, which names them but specifies no layers."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Cell, Rate, Size

_METADATA = {
    "paper": "Habek, Toçoğlu & Onan 2022",
    "reconstruction": True,
    "space": {"dropout": DROPOUT_RANGE},
}


@architecture("rnn", summary="One simple recurrent layer.", preset={"cell": "rnn"}, **_METADATA)
@architecture("lstm", summary="One LSTM.", preset={"cell": "lstm"}, **_METADATA)
@architecture("gru", summary="One GRU.", preset={"cell": "gru"}, **_METADATA)
def build_rnn(text: nn.Text, *, cell: Cell = "lstm", units: Size = 128, dropout: Rate = 0.3) -> nn.Tensor:
    """The final state of one unidirectional recurrent layer."""
    return nn.dropout(nn.final_state(text.embed(), cell, units), dropout)
