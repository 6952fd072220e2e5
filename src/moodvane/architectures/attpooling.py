"""ATTPooling: Usama, Ahmad, Song, Hossain, Alrashoud & Muhammad 2020, Future Gener. Comput. Syst. 113."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size, Widths


@architecture("attpooling", paper="Usama et al. 2020", reconstruction=True, space={"dropout": DROPOUT_RANGE})
def build_attpooling(
    text: nn.Text, *, filters: Size = 200, widths: Widths = (4, 5), units: Size = 100, dropout: Rate = 0.5
) -> nn.Tensor:
    """Pooled convolutions, attention scored from the pooled features, and an LSTM."""
    pooled = nn.pool(nn.convolve(text.embed().through(nn.layers.Dropout(dropout)), filters, *widths))
    return nn.dropout(nn.dense(nn.final_state(nn.reweigh(pooled), "lstm", units), 400), 0.1)
