"""Word-level sentiment that is estimated from the training labels: log-odds scores and SSWE."""

from unittest.mock import patch

import numpy as np
import pytest

from moodvane.embeddings import sswe
from moodvane.embeddings.lexicon import compute_default_scores
from moodvane.embeddings.trigrams import extract_trigrams
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.vocabulary import RESERVED

VOCABULARY = [*RESERVED, "awful", "dire", "great", "fine", "we", "go"]
TEXTS = [f"we {word} go" for word in VOCABULARY[2:6]] * 2000
TARGETS = np.tile([0, 0, 1, 1], 2000)


@pytest.fixture(scope="module")
def featurizer():
    return SequenceFeaturizer.fit(VOCABULARY, TEXTS[:4], "default", "tr")


def test_default_scores_are_smoothed_log_odds(featurizer):
    positive = compute_default_scores(featurizer, featurizer.encode(TEXTS), TARGETS, 2)[2:, 1]
    log_odds = np.log((2000 + 5) / 5)
    assert positive == pytest.approx(np.tanh([-log_odds, -log_odds, log_odds, log_odds, 0, 0]), abs=1e-6)


def test_sswe_moves_words_of_one_class_in_same_direction(featurizer):
    arguments = (*extract_trigrams(featurizer.encode(TEXTS), TARGETS), len(VOCABULARY), 2, 0)
    updates = (sswe.train_sswe(*arguments) - sswe.train_sswe(*arguments, epochs=0))[2:6]
    assert (np.sign(updates @ updates.T) == np.outer([-1, -1, 1, 1], [-1, -1, 1, 1])).all()


def test_sswe_is_retrained_only_when_posts_targets_or_seed_change(featurizer):
    texts, targets = TEXTS[:8], TARGETS[:8]

    def count_trainings(texts, targets, seed):
        with patch.object(sswe, "train_sswe", wraps=sswe.train_sswe) as train_sswe:
            sswe.get_sswe(featurizer.encode(texts), targets, len(VOCABULARY), 2, seed)
        return train_sswe.call_count

    assert count_trainings(texts, targets, 0) == 1
    assert count_trainings(texts, targets.copy(), 0) == 0
    assert count_trainings(texts, targets, 1) == 1
    assert count_trainings(texts, 1 - targets, 1) == 1
    assert count_trainings(texts[::-1], 1 - targets, 1) == 1
