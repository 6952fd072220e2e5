"""The weighted CNN-LSTM: Onan 2021, Concurrency and Computation 33(23), e5909."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture("wcnnlstm", paper="Onan 2021", inputs=("ids", "weights"), space={"dropout": DROPOUT_RANGE})
def build_wcnnlstm(
    text: nn.Text,
    *,
    filters: Size = 100,
    widths: Widths = (1, 2, 3),
    units: Size = 100,
    dropout: Rate = 0.3,
) -> nn.Tensor:
    """TF-IDF-weighted word vectors, pooled convolutions and an LSTM."""
    embeddings = text.embed(weighted=True).through(nn.layers.Dropout(dropout))
    return nn.final_state(nn.pool(nn.convolve(embeddings, filters, *widths)), "lstm", units)
