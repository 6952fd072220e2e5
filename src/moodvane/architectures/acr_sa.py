"""ACR-SA: Kamyab, Liu, Rasool & Adjeisah 2022, PeerJ Computer Science 8:e877."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Activation, Cell, Rate, Size, Widths


@architecture(
    "acr-sa",
    paper="Kamyab et al. 2022",
    embed={"dimensions": 200},
    space={"dropout": DROPOUT_RANGE, "noise": [0.1, 0.2, 0.3]},
)
def build_acr_sa(
    text: nn.Text,
    *,
    filters: Size = 64,
    widths: Widths = (2, 3),
    activation: Activation = "relu",
    units: Size = 128,
    noise: Rate = 0.3,
    dropout: Rate = 0.4,
    hidden: Size = 128,
) -> nn.Tensor:
    """Two noisy channels of pooled convolutions, into a BiLSTM and a BiGRU with attention."""

    def build_channel(cell: Cell, trainable: bool) -> nn.Tensor:
        embeddings = text.embed(trainable).through(text.noise(noise), nn.layers.SpatialDropout1D(dropout))
        pooled = nn.join_steps(map(nn.pool, nn.convolve_per_width(embeddings, filters, widths, activation)))
        return nn.attend(nn.recur_both_ways(pooled, cell, units).through(nn.layers.Dropout(0.2)))

    return nn.normalised_head(
        nn.join([build_channel("lstm", trainable=True), build_channel("gru", trainable=False)]), hidden
    )
