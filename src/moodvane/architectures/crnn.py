"""The regional CNN-LSTM: Wang, Yu, Lai & Zhang 2016, ACL."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size


@architecture("crnn", paper="Wang, Yu, Lai & Zhang 2016", inputs=("ids", "regions"), fixed_length=True)
def build_crnn(
    text: nn.Text, *, filters: Size = 120, width: Size = 3, units: Size = 256, both_ways: bool = False
) -> nn.Tensor:
    """One CNN encodes every sentence, and an LSTM runs over the sentence vectors."""

    def encode_sentence(embeddings: nn.Steps) -> nn.Tensor:
        return nn.layers.Flatten()(nn.pool(nn.convolve(embeddings, filters, width)).zeroed())

    return nn.final_state(text.within_regions(encode_sentence, text.thaw), "lstm", units, both_ways)
