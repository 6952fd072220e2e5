"""AGCNN: Liu, Ji, Huang, Ming, Gao & Zhang 2019, Intelligent Data Analysis; arXiv:1808.07325."""

from __future__ import annotations

from typing import Literal

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture("agcnn", paper="Liu et al. 2019", space={"dropout": DROPOUT_RANGE})
def build_agcnn(
    text: nn.Text,
    *,
    filters: Size = 100,
    widths: Widths = (1, 2, 3, 4, 5),
    gate_widths: Widths = (1, 1, 3, 3, 5, 5),
    activation: Literal["log-relu", "selu"] = "log-relu",
    dropout: Rate = 0.5,
) -> nn.Tensor:
    """Convolutions whose feature maps pass through attention gates before pooling."""
    activation_function = nn.log_relu if activation == "log-relu" else activation
    convolved = nn.convolve_per_width(text.embed(), filters, widths, activation_function)
    return nn.dropout(
        nn.join(
            nn.gated_maxima(feature_maps, gate_widths, activation_function) for feature_maps in convolved
        ),
        dropout,
    )
