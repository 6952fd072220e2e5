"""CNN-GRU: Wang, Jiang & Luo 2016, COLING."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture("cnn-gru", paper="Wang, Jiang & Luo 2016", space={"dropout": DROPOUT_RANGE})
def build_cnn_gru(
    text: nn.Text, *, filters: Size = 200, widths: Widths = (4, 5), units: Size = 100, dropout: Rate = 0.5
) -> nn.Tensor:
    """Locally pooled convolutions, followed by one GRU."""
    pooled = nn.pool(nn.convolve(text.embed().through(nn.layers.Dropout(dropout)), filters, *widths))
    state = nn.final_state(pooled.through(nn.layers.Dropout(0.15)), "gru", units)
    return nn.dropout(nn.dense(state, 400, max_norm=3), 0.1)
