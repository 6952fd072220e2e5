"""CAT-BiGRU: Kamal & Abulaish 2022, Cognitive Computation 14."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size


@architecture("cat-bigru", paper="Kamal & Abulaish 2022", fixed_length=True, space={"dropout": DROPOUT_RANGE})
def build_cat_bigru(
    text: nn.Text, *, filters: Size = 256, width: Size = 3, units: Size = 256, dropout: Rate = 0.4
) -> nn.Tensor:
    """A pooled convolution, then a forward and a backward GRU, each with its own attention."""
    pooled = nn.pool(nn.convolve(text.embed(text.thaw), filters, width))
    return nn.join(
        nn.attend(nn.recur(direction, "gru", units).through(nn.layers.Dropout(dropout)), "positional")
        for direction in (pooled, nn.reverse(pooled))
    )
