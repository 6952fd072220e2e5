"""Improved word vectors: Rezaeinia, Rahmani, Ghodsi & Veisi 2019, Expert Systems with Applications 117."""

from __future__ import annotations

import numpy as np
from pydantic import FilePath

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size, Widths
from moodvane.text.tokenization.pos_tagging import TAG_COUNT


@architecture("iwv", paper="Rezaeinia et al. 2019", reconstruction=True, inputs=("ids", "tags"))
def build_iwv(
    text: nn.Text,
    *,
    lexicons: tuple[FilePath, ...] = (),
    tag_width: Size = 50,
    position_width: Size = 20,
    filters: Size = 100,
    widths: Widths = (3, 5, 7),
) -> nn.Tensor:
    """Word, part-of-speech, lexicon and position vectors, under stacked convolutions."""
    # Imported here so that listing the architectures does not load VADER.
    from moodvane.embeddings.lexicon import compute_default_scores, load_lexicon_scores

    if lexicons:
        scores = np.column_stack([load_lexicon_scores(text.featurizer, path) for path in lexicons])
    else:
        scores = compute_default_scores(text.featurizer, text.posts, text.targets, text.classes)
    embeddings = text.embed()
    tag_matrix = np.random.default_rng(text.seed).normal(0, 0.1, (TAG_COUNT, tag_width))
    position_embedding = nn.layers.Embedding(text.featurizer.max_length + 1, position_width)
    steps = nn.join_steps(
        [
            embeddings,
            text.look_up(tag_matrix, trainable=False, source="tags"),
            text.look_up(scores, trainable=False),
            embeddings.with_values(position_embedding(text.positions())),
        ]
    )
    for width in widths:
        steps = nn.convolve(steps, filters, width)
    return nn.dense(nn.max_over_time(steps), 64)
