"""SS-BED: Chatterjee et al. 2019, Computers in Human Behavior 93."""

from __future__ import annotations

from pydantic import FilePath

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size


@architecture("ss-bed", paper="Chatterjee et al. 2019", space={"units": [32, 64, 128]})
def build_ss_bed(
    text: nn.Text, *, sentiment_vectors: FilePath | None = None, units: Size = 64, depth: Size = 3
) -> nn.Tensor:
    """Semantic and sentiment-specific embeddings, each with its own stack of LSTMs."""
    # Imported here so that listing the architectures does not load SciPy.
    from moodvane.embeddings.pretrained import load_pretrained_matrix
    from moodvane.embeddings.sswe import get_sswe
    from moodvane.text.tokenization.recipes import get_tokenizer

    def encode_sequence(steps: nn.Steps) -> nn.Tensor:
        for _ in range(depth):
            steps = nn.recur(steps, "lstm", units)
        return nn.last_step(steps)

    if sentiment_vectors:
        tokenize = get_tokenizer(text.featurizer.recipe, text.featurizer.language)
        sentiment_matrix = load_pretrained_matrix(sentiment_vectors, text.featurizer.vocabulary, tokenize)
    else:
        sentiment_matrix = get_sswe(text.posts, text.targets, len(text.vectors), text.classes, text.seed)
    sentiment = text.look_up(sentiment_matrix, trainable=False)
    return nn.dense(
        nn.join([encode_sequence(text.embed(text.thaw)), encode_sequence(sentiment)]), 256, "leaky_relu"
    )
