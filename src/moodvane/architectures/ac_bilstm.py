"""AC-BiLSTM: Liu & Guo 2019, Neurocomputing 337."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Rate, Size, Widths


@architecture("ac-bilstm", paper="Liu & Guo 2019", space={"dropout": {"low": 0.2, "high": 0.7}})
def build_ac_bilstm(
    text: nn.Text,
    *,
    filters: Size = 100,
    widths: Widths = (3, 4, 5),
    units: Size = 64,
    dropout: Rate = 0.7,
    attend_each_way: bool = False,
) -> nn.Tensor:
    """Convolutions without pooling, a BiLSTM and attention."""
    feature_maps = nn.convolve(text.embed(text.thaw), filters, *widths)
    if attend_each_way:
        state_sequences = [
            nn.recur(direction, "lstm", units) for direction in (feature_maps, nn.reverse(feature_maps))
        ]
    else:
        state_sequences = [nn.recur_both_ways(feature_maps, "lstm", units)]
    return nn.join(nn.attend(states.through(nn.layers.Dropout(dropout))) for states in state_sequences)
