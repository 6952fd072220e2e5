"""The CNN baseline of the CGWELSTM paper, which names it but specifies no layers."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture(
    "cnn", paper="Habek, Toçoğlu & Onan 2022", reconstruction=True, space={"dropout": DROPOUT_RANGE}
)
def build_cnn(
    text: nn.Text, *, filters: Size = 100, widths: Widths = (3, 4, 5), dropout: Rate = 0.3
) -> nn.Tensor:
    """Parallel convolutions and the maximum over time, after Kim (2014)."""
    return nn.dropout(nn.max_over_time(nn.convolve(text.embed(), filters, *widths)), dropout)
