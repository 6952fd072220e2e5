"""Model-agnostic explanations by occlusion: the text is scored again without each word."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from moodvane.inference.model import MAX_TEXT_LENGTH, Model
from moodvane.posts.targets import find_mentions
from moodvane.text.tokenization.bracketed_parses import find_leaf_spans, remove_leaves
from moodvane.text.tokenization.normalization import truncate_normalized

# Matches a URL, a word with its prefix and inner punctuation, an emoticon, punctuation or a grapheme.
_WORD = regex.compile(r"https?://\S+|[$#@]?\w+(?:['’.,-]\w+)*|[:;=]-?[DPp]\b|<3|[[:punct:]]+(?!\w)|(?!\s)\X")
_MAX_SPANS = 200
_MAX_DISPLAYED_WORDS = 6


@dataclass(frozen=True, slots=True)
class Influence:
    """The attribution of `text[start:end]`. Field names are keys in the output of `predict --jsonl`."""

    word: str
    start: int
    end: int
    weight: float
    """The decrease in the predicted label's log-odds when the word is removed. Negative values oppose it."""


def explain_prediction(model: Model, text: str, target: str | None = None) -> list[Influence]:
    """Compute the influence of each word in text order. The words of a long text are grouped into spans."""
    text = truncate_normalized(text, MAX_TEXT_LENGTH)
    leaf_spans = find_leaf_spans(text)
    word_spans = leaf_spans or [match.span() for match in _WORD.finditer(text)]
    if target and (mentions := find_mentions(text, target)):  # Removing them would change the question.
        is_mention = np.zeros(len(text), dtype=bool)
        for start, end in mentions:
            is_mention[start:end] = True
        word_spans = [(start, end) for start, end in word_spans if not is_mention[start:end].any()]
    group_size = max(1, math.ceil(len(word_spans) / _MAX_SPANS))
    spans = [
        (word_spans[index][0], word_spans[index : index + group_size][-1][1])
        for index in range(0, len(word_spans), group_size)
    ]
    occluded_texts = [
        (remove_leaves if leaf_spans else _remove_span)(text, start, end) for start, end in spans
    ]
    logits = model.calibrated_logits([text, *occluded_texts], target)
    label_index = logits[0].argmax()
    log_odds = logits[:, label_index] - np.logaddexp.reduce(np.delete(logits, label_index, axis=1), axis=1)
    return [
        Influence(text[start:end], start, end, round(float(log_odds[0] - occluded_log_odds), 4))
        for (start, end), occluded_log_odds in zip(spans, log_odds[1:], strict=True)
    ]


def _remove_span(text: str, start: int, end: int) -> str:
    return f"{text[:start].rstrip()} {text[end:].lstrip()}".strip()


def format_influences(influences: Sequence[Influence]) -> str:
    """Format the strongest influences for and against the predicted label as one line."""
    strongest = sorted(influences, key=lambda influence: -abs(influence.weight))[:_MAX_DISPLAYED_WORDS]
    words_by_direction = {
        direction: [
            f"“{' '.join(influence.word.split())}” {abs(influence.weight):.2f}"
            for influence in strongest
            if sign * influence.weight >= 0.005
        ]
        for direction, sign in (("for", 1), ("against", -1))
    }
    parts = [f"{direction}: {', '.join(words)}" for direction, words in words_by_direction.items() if words]
    return "; ".join(parts) or "no influential words"
