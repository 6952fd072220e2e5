"""ARC: the recurrent convolutional network with attention of Wen & Li 2018."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture("arc", paper="Wen & Li 2018", space={"dropout": DROPOUT_RANGE})
def build_arc(
    text: nn.Text, *, units: Size = 64, filters: Size = 100, widths: Widths = (3, 5, 7), dropout: Rate = 0.5
) -> nn.Tensor:
    """A BiGRU, attention that keeps the time axis, and stacked convolutions."""
    embeddings = text.embed(text.thaw).through(nn.layers.SpatialDropout1D(dropout))
    steps = nn.reweigh(nn.recur_both_ways(embeddings, "gru", units))
    for width in widths:
        steps = nn.convolve(steps, filters, width)
    return nn.dense(nn.max_over_time(steps), 64)
