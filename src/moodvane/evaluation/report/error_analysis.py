"""Error analysis: discriminative words, attention examples and confident misclassifications."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from moodvane.evaluation.bootstrap import BootstrapSample, get_duplicate_groups
from moodvane.evaluation.metrics import MAX_MATRIX_CLASSES, FloatArray
from moodvane.inference.explain import explain_prediction
from moodvane.inference.model import Model
from moodvane.posts.targets import TARGET_MARKER
from moodvane.text.tokenization.default_recipe import PLACEHOLDERS
from moodvane.text.tokenization.recipes import get_tokenizer

_MAX_CLOUD_WORDS = 40
_MAX_ERROR_EXAMPLES = 12
_ATTENTION_EXAMPLES_PER_CLASS = 2
_MAX_EXAMPLE_CHARACTERS = 600

WeightedSpans = list[tuple[str, float]]
"""Text spans, each with a weight in [-1, 1]."""


@dataclass(frozen=True)
class Example:
    """A test post with its weighted spans, label and prediction."""

    spans: WeightedSpans
    label: str
    predicted: str
    confidence: float
    target: str | None


def compute_word_clouds(
    posts: pl.DataFrame, labels: Sequence[str], tokenize: Callable[[str], list[str]]
) -> dict[str, WeightedSpans]:
    """Find the most discriminative words of each class by the z-score of their log-odds ratio."""
    tokens = pl.Series([tokenize(text) for text in posts["text"]], dtype=pl.List(pl.String))
    words = posts.select("label", word=tokens.list.unique()).explode("word").drop_nulls()
    word = pl.col("word")
    words = words.filter(word.str.contains(r"^[\p{L}\p{So}]"), ~word.is_in(list(PLACEHOLDERS.values())))
    words = words.with_columns(word.replace(_find_surface_forms(posts["text"], tokenize)))
    clouds = {}
    for label in labels:
        is_in_class = pl.col("label") == label
        counts = words.group_by("word").agg(inside=is_in_class.sum() + 1, outside=(~is_in_class).sum() + 1)
        inside, outside = pl.col("inside"), pl.col("outside")
        z_score = ((inside / inside.sum()).log() - (outside / outside.sum()).log()) / (
            1 / inside + 1 / outside
        ).sqrt()
        ranked = counts.with_columns(z=z_score).filter(pl.col("z") > 0, inside > 2)
        top_words = ranked.sort(-pl.col("z"), "word").head(_MAX_CLOUD_WORDS)
        clouds[label] = top_words.select("word", pl.col("z") / pl.col("z").max()).sort("word").rows()
    return clouds


def _find_surface_forms(texts: pl.Series, tokenize: Callable[[str], list[str]]) -> dict[str, str]:
    """Map each token to its most frequent lowercase surface form, e.g. `guzel` to `güzel`."""
    word_counts = texts.str.extract_all(r"\b\p{Ll}+\b").explode().drop_nulls().alias("word").value_counts()
    rarest_first = ((tokenize(word), word) for word in word_counts.sort("count", "word")["word"])
    return {tokens[0]: word for tokens, word in rarest_first if len(tokens) == 1}


def find_confident_errors(model: Model, test: BootstrapSample, probabilities: FloatArray) -> list[Example]:
    """Find the most confident misclassifications, one per duplicate group, with word attributions."""
    error_rows = np.flatnonzero(probabilities.argmax(axis=1) != test.targets)
    sorted_rows = error_rows[np.argsort(-probabilities[error_rows].max(axis=1), kind="stable")]
    rows = sorted_rows[get_duplicate_groups(test.posts).gather(sorted_rows).is_first_distinct().to_numpy()][
        :_MAX_ERROR_EXAMPLES
    ]
    return [
        _build_example(
            _compute_attribution_spans(model, test.texts[row], test.target_names[row]),
            test,
            probabilities,
            row,
        )
        for row in rows
    ]


def find_attention_examples(model: Model, test: BootstrapSample, probabilities: FloatArray) -> list[Example]:
    """Compute attention weights for the first posts of each class that have 4 to 200 tokens."""
    tokenize = get_tokenizer(model.featurizer.recipe, model.featurizer.language)
    texts, examples = model.apply_targets(test.texts, test.target_names), []
    for class_index in range(min(len(test.labels), MAX_MATRIX_CLASSES)):
        tokenized = (
            (row, tokenize(texts[row])) for row in np.flatnonzero(test.targets == class_index).tolist()
        )
        readable = ((row, tokens) for row, tokens in tokenized if 4 <= len(tokens) <= 200)
        for row, tokens in islice(readable, _ATTENTION_EXAMPLES_PER_CLASS):
            weights = model.attention(texts[row])
            if weights is not None and len(weights) == len(tokens):
                words = [token.replace(TARGET_MARKER, test.target_names[row] or "") for token in tokens]
                examples.append(
                    _build_example(_normalize_weights(words, weights.tolist()), test, probabilities, row)
                )
    return examples


def _compute_attribution_spans(model: Model, text: str, target: str | None) -> WeightedSpans:
    spans: list[str] = []
    weights: list[float] = []
    end = 0
    for attribution in explain_prediction(model, text, target):
        if attribution.start > _MAX_EXAMPLE_CHARACTERS:
            return _normalize_weights([*spans, " …"], [*weights, 0.0])
        spans += [text[end : attribution.start], attribution.word]
        weights += [0.0, attribution.weight]
        end = attribution.end
    return _normalize_weights(spans, weights)


def _normalize_weights(spans: Sequence[str], weights: Sequence[float]) -> WeightedSpans:
    max_weight = max(map(abs, weights), default=0) or 1
    return [(span, round(weight / max_weight, 2)) for span, weight in zip(spans, weights, strict=True)]


def _build_example(
    spans: WeightedSpans, test: BootstrapSample, probabilities: FloatArray, row: int
) -> Example:
    row_probabilities = probabilities[row]
    return Example(
        spans,
        test.labels[test.targets[row]],
        test.labels[row_probabilities.argmax()],
        row_probabilities.max(),
        test.target_names[row],
    )
