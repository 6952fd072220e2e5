"""Word-level sentiment scores in [−1, 1], from lexicons or from the training labels."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat, TypeAdapter
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from moodvane.embeddings.trigrams import extract_trigrams
from moodvane.errors import DataFormatError
from moodvane.text.featurizers.base import Encoded
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.tokenization.recipes import get_tokenizer

_PSEUDOCOUNT = 10
"""The additive smoothing of a word's class counts, so that a rare word cannot leak its post's label."""
_SCORE = TypeAdapter(FiniteFloat)


def compute_default_scores(
    featurizer: SequenceFeaturizer, posts: Encoded, targets: NDArray[np.integer], class_count: int
) -> NDArray[np.floating]:
    """Score each vocabulary token by its smoothed log-odds for each class and, in English, by VADER."""
    trigrams, trigram_targets = extract_trigrams(posts, targets)
    counts = np.zeros((len(featurizer.vocabulary), class_count))
    np.add.at(counts, (trigrams[:, 1], trigram_targets), 1)
    prior = (counts.sum(axis=0) + 1) / (counts.sum() + class_count)
    posterior = (counts + _PSEUDOCOUNT * prior) / (counts.sum(axis=1, keepdims=True) + _PSEUDOCOUNT)
    columns = [np.tanh(np.log(posterior / (1 - posterior)) - np.log(prior / (1 - prior)))]
    if featurizer.language == "en":
        columns.append(_score_vocabulary(featurizer, SentimentIntensityAnalyzer().lexicon))
    return np.column_stack(columns)


def load_lexicon_scores(featurizer: SequenceFeaturizer, path: Path) -> NDArray[np.floating]:
    """Score each vocabulary token by the lexicon file at `path`, or 0 if the lexicon lacks it."""
    scores = _score_vocabulary(featurizer, _read_lexicon(path))
    if not scores.any():
        raise DataFormatError(f"{path} contains no score for any token of the training split.")
    return scores


def _score_vocabulary(featurizer: SequenceFeaturizer, lexicon: dict[str, float]) -> NDArray[np.floating]:
    """Give each token the mean score of the words that the recipe normalizes to it, scaled to [−1, 1]."""
    tokenize = get_tokenizer(featurizer.recipe, featurizer.language)
    scores = defaultdict(list)
    for word, score in lexicon.items():
        if len(tokens := tokenize(word)) == 1:
            scores[tokens[0]].append(score)
    scale = max(map(abs, lexicon.values()), default=0) or 1
    return np.array([fmean(scores.get(token, [0])) / scale for token in featurizer.vocabulary])


def _read_lexicon(path: Path) -> dict[str, float]:
    """Parse lines of a word, a tab and a score, as in VADER and AFINN. Further columns are ignored."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise DataFormatError(f"{path} must be saved as UTF-8.") from error
    lexicon = {}
    for line_number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                word, score, *_ = line.split("\t")
                lexicon[word.strip()] = _SCORE.validate_python(score)
            except ValueError as error:
                raise DataFormatError(
                    f"{path}:{line_number} must be a word, a tab and a number such as -1.5, "
                    f"received {line[:60]!r}."
                ) from error
    return lexicon
