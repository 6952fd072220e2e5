"""Weak labellers: VADER, emoticon-based distant supervision, and a trained model."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from moodvane.errors import SettingsError
from moodvane.posts.readers.label_mapping import resolve_label_values
from moodvane.settings.base import LABELS
from moodvane.settings.data import AnnotateSettings

if TYPE_CHECKING:
    from moodvane.inference.model import Model

logger = logging.getLogger(__name__)

EMOTICON_LABELLER = "emoticons"

_POSITIVE_EMOTICON = r"(?:^|\s)(?:[:;=]-?[)D]+|\(+-?:)(?:\s|$)|[:=]-?\)+|[😀😃😄😁😊🙂☺😍🥰👍❤]\x{FE0F}?"
_NEGATIVE_EMOTICON = r"[:=]'?-?\(+|[😞😔😟🙁☹😢😠😡👎💔]\x{FE0F}?"
_VADER_MAX_CHARACTERS = 3_000
"""VADER's running time is quadratic in the text length."""


@dataclass(frozen=True)
class Labeller:
    """A labelling function and the conditions under which it applies."""

    name: str
    language: str | None
    """The supported language, or None for any."""
    min_coverage: float
    """The minimum fraction of posts that it must cover."""
    predict_labels: Callable[..., pl.Series]
    """Returns the label of each text, or null to abstain. Its optional second argument is the targets."""
    is_covered: Callable[[pl.Series], pl.Series]
    """Returns whether each text contains a feature that the labeller uses."""
    labels: Sequence[str] = LABELS
    """The labels that `predict_labels` can return."""


def create_labeller(settings: AnnotateSettings, load_model: Callable[[str], Model]) -> Labeller:
    """Create the labeller that `settings.labeller` names. `load_model` opens `settings.model`."""
    if settings.labeller == "vader":
        return create_vader_labeller(settings.vader_threshold)
    if settings.labeller == EMOTICON_LABELLER:
        return create_emoticon_labeller()
    return create_model_labeller(load_model(str(settings.model)), settings.min_confidence)


def adapt_to_classes(labeller: Labeller, classes: Sequence[str], mapping: Mapping[str, str]) -> Labeller:
    """Map the labeller's labels to `classes`, as those of a file are. It abstains on the other labels."""
    class_names = classes or LABELS
    if not (foreign_labels := [label for label in labeller.labels if label not in class_names]):
        return labeller
    resolved_labels = resolve_label_values(foreign_labels, mapping, classes)
    replacements = {
        label: class_name
        for label in labeller.labels
        if (class_name := resolved_labels.get(label, label)) and class_name in class_names
    }
    if len(set(replacements.values())) < 2:
        raise SettingsError(
            f"The labeller {labeller.name} must predict two or more of the classes {', '.join(class_names)}, "
            f"but it predicts {', '.join(labeller.labels)}. Map its labels to classes with `scrape.labels`, "
            "change `scrape.classes`, or choose another `annotate.labeller`."
        )
    changes = (f"{label} to {replacements.get(label, 'no label')}" for label in foreign_labels)
    logger.warning(f"The labels of {labeller.name} are mapped: {', '.join(changes)}. See `scrape.labels`.")

    def predict_labels(texts: pl.Series, targets: pl.Series | None = None) -> pl.Series:
        return labeller.predict_labels(texts, targets).replace_strict(replacements, default=None)

    return replace(
        labeller, predict_labels=predict_labels, labels=tuple(dict.fromkeys(replacements.values()))
    )


def create_vader_labeller(threshold: float) -> Labeller:
    """Create a VADER labeller (Hutto and Gilbert). It covers texts with a word of its English lexicon."""
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    analyzer = SentimentIntensityAnalyzer()

    def predict_labels(texts: pl.Series, targets: pl.Series | None = None) -> pl.Series:
        truncated_texts = texts.str.head(_VADER_MAX_CHARACTERS)
        scores = (analyzer.polarity_scores(text)["compound"] for text in truncated_texts)
        return pl.Series(
            [
                "neutral" if abs(score) < threshold else "positive" if score > 0 else "negative"
                for score in scores
            ],
            dtype=pl.String,
        )

    def is_covered(texts: pl.Series) -> pl.Series:
        words = texts.str.to_lowercase().str.extract_all(r"[\w']+")
        return words.list.eval(pl.element().is_in(list(analyzer.lexicon))).list.any()

    return Labeller("vader", "en", 0.25, predict_labels, is_covered)


def create_emoticon_labeller() -> Labeller:
    """Create a labeller for texts whose emoticons all have one polarity (Go, Bhayani and Huang)."""

    def predict_labels(texts: pl.Series, targets: pl.Series | None = None) -> pl.Series:
        has_positive = texts.str.contains(_POSITIVE_EMOTICON)
        has_negative = texts.str.contains(_NEGATIVE_EMOTICON)
        return pl.select(
            pl.when(has_positive & ~has_negative)
            .then(pl.lit("positive"))
            .when(has_negative & ~has_positive)
            .then(pl.lit("negative"))
        ).to_series()

    return Labeller(
        EMOTICON_LABELLER,
        None,
        0.01,
        predict_labels,
        lambda texts: predict_labels(texts).is_not_null(),
        ("negative", "positive"),
    )


def create_model_labeller(model: Model, min_confidence: float) -> Labeller:
    """Create a pseudo-labeller from `model`. It covers texts whose words are mostly in its vocabulary."""

    def predict_labels(texts: pl.Series, targets: pl.Series | None = None) -> pl.Series:
        labels = [
            prediction.label if prediction.probabilities[prediction.label] >= min_confidence else None
            for prediction in model.predict(texts, targets)
        ]
        return pl.Series(labels, dtype=pl.String)

    def is_covered(texts: pl.Series) -> pl.Series:
        word_counts, unknown_counts = model.featurizer.count_words(texts.to_list())
        return pl.Series(unknown_counts < word_counts / 2)

    return Labeller(
        f"model {model.version}", model.manifest.language, 0.5, predict_labels, is_covered, model.labels
    )


def remove_emoticons(text: pl.Expr) -> pl.Expr:
    """Remove the emoticons that determine a label, which would otherwise leak it to the model."""
    pattern = rf"\s*(?:{_POSITIVE_EMOTICON}|{_NEGATIVE_EMOTICON})\s*"
    return text.str.replace_all(pattern, " ").str.strip_chars()
