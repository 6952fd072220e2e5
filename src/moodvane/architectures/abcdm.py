"""ABCDM: Basiri, Nemati, Abdar, Cambria & Acharya 2021, Future Generation Computer Systems 115."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Cell, Rate, Size, Widths


@architecture("abcdm", paper="Basiri et al. 2021", space={"dropout": DROPOUT_RANGE})
def build_abcdm(
    text: nn.Text,
    *,
    units: Size = 128,
    filters: Size = 32,
    widths: Widths = (4, 6),
    dropout: Rate = 0.5,
    keep_time: bool = False,
) -> nn.Tensor:
    """A parallel BiGRU and BiLSTM, each with attention followed by convolutions.

    The convolutions run over the features of the attended vector, or over the tokens if `keep_time` is set.
    """

    def build_branch(cell: Cell, trainable: bool) -> nn.Tensor:
        embeddings = text.embed(trainable).through(nn.layers.SpatialDropout1D(dropout))
        states = nn.recur_both_ways(embeddings, cell, units).through(nn.layers.Dropout(0.2))
        attended = (
            nn.reweigh(states) if keep_time else nn.create_unmasked_steps(nn.attend(states)[:, :, None])
        )
        feature_maps = nn.convolve(attended, filters, *widths, activation="linear")
        return nn.join([nn.mean_over_time(feature_maps), nn.max_over_time(feature_maps)])

    return nn.normalised_head(
        nn.join([build_branch("gru", trainable=True), build_branch("lstm", trainable=False)]), 64
    )
