"""word2vec (Mikolov et al. 2013) and fastText (Bojanowski et al. 2017), by gensim."""

import numpy as np

from moodvane.embeddings.corpus import Corpus
from moodvane.embeddings.matrix import Vectors
from moodvane.settings.text import EmbedSettings

# The epoch count is chosen so that training processes about this many tokens.
_TOKEN_BUDGET = 1_500_000
_MIN_EPOCHS, _MAX_EPOCHS = 2, 15


def train_word2vec(corpus: Corpus, settings: EmbedSettings, seed: int) -> Vectors:
    """Train word2vec or fastText on one worker thread, because several are not deterministic."""
    from gensim.models import FastText, Word2Vec

    is_skipgram = settings.algorithm == "skipgram"
    options = {
        "vector_size": settings.dimensions,
        "sg": int(is_skipgram),
        "alpha": 0.05 if is_skipgram else 0.1,
        "min_count": 1,
        "workers": 1,
        "seed": seed,
    }
    if settings.method == "fasttext":
        # The default of two million character n-gram buckets would take gigabytes.
        model = FastText(bucket=min(10 * len(corpus.words), 300_000), max_n=5, **options)
    else:
        model = Word2Vec(**options)
    model.build_vocab_from_freq(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
    token_count = len(corpus.posts.values)
    epochs = int(np.clip(_TOKEN_BUDGET // token_count, _MIN_EPOCHS, _MAX_EPOCHS))
    model.train(corpus, total_words=token_count, epochs=epochs)
    return model.wv[corpus.words]
