"""Behavioral tests in the style of CheckList (Ribeiro et al. 2020): directional and invariance tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from moodvane.evaluation.metrics import FloatArray
from moodvane.inference.model import Model

SCORE_MARGIN = 0.05
"""The minimum score difference that counts as a change."""

_MAX_POST_COUNT = 300
_SUBJECTS = {
    "en": ("this", "the service", "the result", "today's news"),
    "tr": ("bu", "hizmet", "sonuç", "bugünkü haber"),
}
_POSITIVE_WORDS = {"en": ("good", "great", "strong", "nice"), "tr": ("iyi", "güzel", "başarılı", "harika")}
_NEGATIVE_WORDS = {"en": ("bad", "terrible"), "tr": ("kötü", "berbat")}
_AFFIRMATIVE_TEMPLATES = {"en": "{} is {}", "tr": "{} {}"}
_NEGATED_TEMPLATES = {"en": "{} is not {}", "tr": "{} {} değil"}
_EMOJI_PAIRS = (("😍", "😡"), ("😊", "😢"), ("👍", "👎"), ("🚀", "📉"), (":)", ":("))
_SUBSTITUTIONS = {
    "ticker": (regex.compile(r"(?<!\w)\$[A-Za-z]{1,6}\b(?!://)"), ("$AAPL", "$MSFT", "$ETH", "$KO")),
    "handle": (regex.compile(r"(?<!\w)@\w+"), ("@user", "@maria_k", "@trader42", "@ali")),
}

TextPairs = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class BehavioralTestResult:
    """The pass count and the most severe failure of one behavioral test."""

    name: str
    expectation: str
    pass_count: int
    case_count: int
    worst_failure: tuple[tuple[str, float], tuple[str, float]] | None
    """The two texts of the most severe failure, each with its score."""


def run_behavioral_tests(model: Model, posts: Sequence[str]) -> list[BehavioralTestResult]:
    """Run every test on template sentences, and the invariance tests also on `posts` that have an entity.

    The directional tests apply only to a model with a score.
    """
    language = model.manifest.language
    subjects, affirmative, negated = (
        _SUBJECTS[language],
        _AFFIRMATIVE_TEMPLATES[language],
        _NEGATED_TEMPLATES[language],
    )
    positive_cases = [(subject, word) for subject in subjects for word in _POSITIVE_WORDS[language]]
    negative_cases = [(subject, word) for subject in subjects for word in _NEGATIVE_WORDS[language]]
    negation_pairs = [(affirmative.format(*words), negated.format(*words)) for words in positive_cases]
    negation_pairs += [(negated.format(*words), affirmative.format(*words)) for words in negative_cases]
    emoji_pairs = [
        (f"{subject} {positive}", f"{subject} {negative}")
        for subject in subjects
        for positive, negative in _EMOJI_PAIRS
    ]
    template_texts = [affirmative.format(*words) for words in positive_cases + negative_cases]
    directional_tests = (
        ("Negation", "Negation reverses the effect of a sentiment word", negation_pairs),
        ("Emoji", "A negative emoji scores lower than a positive one", emoji_pairs),
    )
    return [
        *(_run_directional_test(model, *test) for test in directional_tests if model.has_score),
        *(
            _run_invariance_test(
                model, entity_type, _build_substitution_pairs(entity_type, posts, template_texts)
            )
            for entity_type in _SUBSTITUTIONS
        ),
    ]


def _build_substitution_pairs(
    entity_type: str, posts: Sequence[str], template_texts: Sequence[str]
) -> TextPairs:
    pattern, (prefix, *replacements) = _SUBSTITUTIONS[entity_type]
    texts = [post for post in dict.fromkeys(posts) if pattern.search(post)][:_MAX_POST_COUNT]
    texts += [f"{prefix} {text}" for text in template_texts]
    pairs = [
        (text, pattern.sub(replacements[index % len(replacements)], text)) for index, text in enumerate(texts)
    ]
    return [(before, after) for before, after in pairs if before != after]


def _run_directional_test(
    model: Model, name: str, expectation: str, pairs: TextPairs
) -> BehavioralTestResult:
    first_scores, second_scores = (
        model.probabilities(texts) @ model.polarity for texts in zip(*pairs, strict=True)
    )
    failed = first_scores - second_scores < SCORE_MARGIN
    return _summarize_test(
        name,
        expectation,
        pairs,
        first_scores,
        second_scores,
        np.where(failed, second_scores - first_scores, -np.inf),
    )


def _run_invariance_test(model: Model, entity_type: str, pairs: TextPairs) -> BehavioralTestResult:
    before, after = (model.probabilities(pair[position] for pair in pairs) for position in (0, 1))
    # Without a score, the probability of the original text's label is compared.
    weights = model.polarity if model.has_score else np.eye(len(model.labels))[before.argmax(axis=1)]
    first_scores, second_scores = (before * weights).sum(axis=1), (after * weights).sum(axis=1)
    shifts = np.abs(first_scores - second_scores)
    severities = np.where(
        (before.argmax(axis=1) != after.argmax(axis=1)) | (shifts >= SCORE_MARGIN), shifts, -np.inf
    )
    return _summarize_test(
        f"Swapped {entity_type}",
        f"Another {entity_type} changes neither label nor {'score' if model.has_score else 'probability'}",
        pairs,
        first_scores,
        second_scores,
        severities,
    )


def _summarize_test(
    name: str,
    expectation: str,
    pairs: TextPairs,
    first_scores: FloatArray,
    second_scores: FloatArray,
    severities: FloatArray,
) -> BehavioralTestResult:
    """Aggregate `severities`, which has one value per pair and is -inf for a pair that passes."""
    pass_count, worst_failure = int(np.isneginf(severities).sum()), None
    if pass_count < len(pairs):
        index = int(severities.argmax())
        worst_failure = (pairs[index][0], first_scores[index]), (pairs[index][1], second_scores[index])
    return BehavioralTestResult(name, expectation, pass_count, len(pairs), worst_failure)
