"""ACL: Kamyab, Liu & Adjeisah 2021, Applied Sciences 11(23), 11255."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Rate, Size


@architecture(
    "acl",
    paper="Kamyab, Liu & Adjeisah 2021",
    inputs=("ids", "weights"),
    embed={"dimensions": 200},
    space={"dropout": DROPOUT_RANGE},
)
def build_acl(
    text: nn.Text,
    *,
    filters: Size = 64,
    width: Size = 4,
    units: Size = 32,
    noise: Rate = 0.3,
    dropout: Rate = 0.3,
) -> nn.Tensor:
    """TF-IDF-weighted noisy word vectors, a pooled convolution, attention and a BiLSTM."""
    embeddings = text.embed(weighted=True).through(text.noise(noise), nn.layers.GaussianDropout(dropout))
    attended = nn.reweigh(nn.pool(nn.convolve(embeddings, filters, width)))
    return nn.dense(nn.dropout(nn.final_state(attended, "lstm", units, both_ways=True), 0.2), 64)
