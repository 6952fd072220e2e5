"""The hierarchical attention network: Yang, Yang, Dyer, He, Smola & Hovy 2016, NAACL."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size


@architecture("han", paper="Yang et al. 2016", inputs=("ids", "regions"), space={"units": [25, 50, 100]})
def build_han(text: nn.Text, *, units: Size = 50) -> nn.Tensor:
    """A BiGRU with attention over the words of each sentence, and another over the sentences."""

    def encode_sequence(steps: nn.Steps) -> nn.Tensor:
        return nn.attend(nn.recur_both_ways(steps, "gru", units))

    return encode_sequence(text.within_regions(encode_sequence))
