"""The transfer set of knowledge distillation: real and augmented texts, with the teacher's soft targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import softmax

from moodvane.evaluation.bootstrap import is_unseen
from moodvane.inference.model import Model
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.preprocessed_dataset import PreprocessedDataset, mark_targets
from moodvane.posts.splits import EXAMPLE_KEY
from moodvane.posts.targets import MarkedText
from moodvane.text.tokenization.bracketed_parses import get_plain_text
from moodvane.text.tokenization.lexer import strip_markup
from moodvane.training.learners.base import Examples
from moodvane.utils.logging import log_progress

_DISTILLATION_TEMPERATURE = 1.5
_HARD_LABEL_WEIGHT = 0.3
_DELETION_RATE = 0.15
_REPLACEMENT_RATE = 0.15
_MIN_WORD_COUNT = 3
_BATCH_SIZE = 4000


@dataclass(frozen=True)
class DistillationExamples:
    """Texts, with a row of class probabilities for each."""

    texts: list[str]
    soft_targets: NDArray[np.float64]

    @property
    def duplicate_keys(self) -> NDArray[np.uint64]:
        """The duplicate key of each text."""
        return compute_duplicate_keys(pl.Series(self.texts)).to_numpy()


def build_distillation_examples(
    dataset: PreprocessedDataset, teacher: Model, augmentation_count: int, max_words: int, seed: int
) -> DistillationExamples:
    """Score the training posts, the unlabelled posts and `augmentation_count` augmentations of each.

    `teacher` scores them in that order, up to `max_words`. Training posts beyond that limit keep their hard
    labels, and other texts beyond it are dropped.
    """
    rng = np.random.default_rng(seed)
    train = Examples.from_posts(dataset.train.sample(fraction=1, shuffle=True, seed=seed), dataset.labels)
    unlabelled = dataset.unlabelled.filter(EXAMPLE_KEY.is_first_distinct())
    real_texts = train.texts + mark_targets(unlabelled.sample(fraction=1, shuffle=True, seed=seed))
    augmented_texts = _generate_augmentations(real_texts, augmentation_count, rng)
    budgeted_texts = _limit_word_count(chain(real_texts, augmented_texts), max_words)
    # An augmented text can duplicate a validation post by chance.
    extra_posts = pl.DataFrame({"text": budgeted_texts[len(train.texts) :]}, {"text": pl.String})
    extra_posts = extra_posts.with_columns(copy_key=compute_duplicate_keys(extra_posts["text"]))
    extra_posts = extra_posts.filter(is_unseen(extra_posts, dataset.validation["copy_key"].to_numpy()))
    extra_texts = extra_posts["text"].unique(maintain_order=True).to_list()

    train_targets = np.eye(len(dataset.labels))[train.targets]
    soft_targets = _predict_soft_targets(teacher, budgeted_texts[: len(train_targets)] + extra_texts)
    scored_count = min(len(budgeted_texts), len(train_targets))
    train_targets[:scored_count] *= _HARD_LABEL_WEIGHT
    train_targets[:scored_count] += (1 - _HARD_LABEL_WEIGHT) * soft_targets[:scored_count]
    targets = np.vstack([train_targets, soft_targets[scored_count:]])
    return DistillationExamples(train.texts + extra_texts, targets)


def _limit_word_count(texts: Iterator[str], max_words: int) -> list[str]:
    selected_texts, word_count = [], 0
    for text in texts:
        if word_count >= max_words:
            break
        selected_texts.append(text)
        word_count += len(text.split())
    return selected_texts


def _predict_soft_targets(teacher: Model, texts: Sequence[str]) -> NDArray[np.float64]:
    logits = []
    for start in range(0, len(texts), _BATCH_SIZE):
        log_progress(f"{teacher.manifest.name}: scoring distillation examples, {start / len(texts):.0%}")
        logits.append(teacher.calibrated_logits(map(MarkedText, texts[start : start + _BATCH_SIZE])))
    return softmax(np.vstack(logits) / _DISTILLATION_TEMPERATURE, axis=1)


def _generate_augmentations(
    texts: Sequence[str], round_count: int, rng: np.random.Generator
) -> Iterator[str]:
    """Augment each text once per round: by splicing, by cropping, or by word deletion and replacement."""
    tokenized_texts = [words for text in texts if (words := strip_markup(get_plain_text(text)).split())]
    corpus_words = list(chain.from_iterable(tokenized_texts))
    for round_index in range(round_count):
        for text_index, words in enumerate(tokenized_texts):
            match (round_index + text_index) % 3:
                case 0:
                    other_words = tokenized_texts[rng.integers(len(tokenized_texts))]
                    prefix = words[: 1 + rng.integers(len(words))]
                    augmented = prefix + other_words[rng.integers(len(other_words)) :]
                case 1:
                    length = max(_MIN_WORD_COUNT, round(len(words) * rng.uniform(0.2, 0.7)))
                    start = rng.integers(max(1, len(words) - length + 1))
                    augmented = words[start : start + length]
                case _:
                    augmented = [
                        corpus_words[rng.integers(len(corpus_words))]
                        if sample > 1 - _REPLACEMENT_RATE
                        else word
                        for word, sample in zip(words, rng.random(len(words)), strict=True)
                        if sample > _DELETION_RATE
                    ]
            if len(augmented) >= _MIN_WORD_COUNT:
                yield " ".join(augmented)
