"""CGWELSTM, proposed for Turkish cryptocurrency tweets by Habek, Toçoğlu & Onan 2022, and its ablations."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Cell, Rate, Size, Widths

_METADATA = {"paper": "Habek, Toçoğlu & Onan 2022", "space": {"dropout": DROPOUT_RANGE}}


@architecture("cgwelstm", **_METADATA)
@architecture(
    "cgwelstm-v1", summary="CGWELSTM without group-wise enhancement.", preset={"enhance": False}, **_METADATA
)
@architecture("cgwelstm-v2", summary="CGWELSTM without attention.", preset={"attention": False}, **_METADATA)
@architecture(
    "cgwelstm-v3", summary="CGWELSTM with a BiGRU for its BiLSTM.", preset={"cell": "gru"}, **_METADATA
)
def build_cgwelstm(
    text: nn.Text,
    *,
    filters: Size = 100,
    widths: Widths = (4, 5),
    enhance: bool = True,
    groups: Size = 10,
    cell: Cell = "lstm",
    units: Size = 128,
    attention: bool = True,
    hidden: Widths = (128, 64),
    dropout: Rate = 0.3,
    l2: Rate = 1e-4,
) -> nn.Tensor:
    """Convolutions, group-wise enhancement, a BiLSTM and attention."""
    steps = nn.convolve(text.embed(), filters, *widths)
    if enhance:
        steps = nn.enhance(steps, groups)
    if attention:
        vector = nn.attend(nn.recur_both_ways(steps, cell, units))
    else:
        vector = nn.final_state(steps, cell, units, both_ways=True)
    for size in hidden:
        vector = nn.dropout(nn.dense(vector, size, l2=l2), dropout)
    return vector
