"""The word-embedding CNN: Alharbi & de Doncker 2019, without its features of user behaviour."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size


@architecture(
    "word-embedding-cnn",
    paper="Alharbi & de Doncker 2019",
    embed={"dimensions": 200},
    space={"width": [3, 4, 5]},
)
def build_word_embedding_cnn(text: nn.Text, *, filters: Size = 64, width: Size = 4) -> nn.Tensor:
    """One convolution and the maximum over time."""
    return nn.dense(nn.max_over_time(nn.convolve(text.embed(), filters, width)), 64)
