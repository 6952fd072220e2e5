"""Detection of texts that a model cannot read: another language, or nothing that it knows.

Each word adds an integer weight for or against the model's language, as in a sequential probability ratio
test. The test stops as soon as it accepts, so an ordinary post costs a few cache lookups.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property

from moodvane.text.function_words import FUNCTION_WORDS, HOMOGRAPHS
from moodvane.text.tokenization.bracketed_parses import get_plain_text
from moodvane.text.tokenization.lexer import split_lexemes, strip_markup
from moodvane.text.tokenization.normalization import split_hashtag, to_lowercase
from moodvane.text.tokenization.recipes import ChunkCache

_FUNCTION_WORD_WEIGHT = 3
_ACCEPT_WEIGHT, _REJECT_WEIGHT = 6, -4
_MAX_CHUNKS = 200
_TURKISH_LETTERS = frozenset("çğış")


class Coverage(IntEnum):
    """How well a featurizer represents a word. The value is its weight for the model's language."""

    UNKNOWN = -1
    PARTIAL = 0
    """Known through its prefix, character n-grams or subword tokens."""
    KNOWN = 1


class SupportChecker:
    """A thread-safe test of whether a model can read a text.

    Args:
        language: The model's language.
        get_coverage: Returns the model's coverage of one word, emoji or emoticon.
    """

    def __init__(self, language: str, get_coverage: Callable[[str], Coverage]) -> None:
        self._language = language
        self._get_coverage = get_coverage
        self._native_words = FUNCTION_WORDS.get(language, frozenset())
        self._other_languages_words = frozenset[str]().union(
            *(words for code, words in FUNCTION_WORDS.items() if code != language)
        )
        self._foreign_words = self._other_languages_words - self._native_words
        self._get_evidence = ChunkCache(self._compute_evidence).__getitem__

    def is_supported(self, text: str) -> bool:
        """Return whether `text` has a known word, emoji or emoticon, and is not in another language."""
        chunks = strip_markup(get_plain_text(text)).split(maxsplit=_MAX_CHUNKS)[:_MAX_CHUNKS]
        # Most posts are accepted by their function words alone, without lexing any chunk.
        if (
            text.isascii()
            and len(self._distinctive_words.intersection(chunks)) > 1
            and self._foreign_words.isdisjoint(chunks)
        ):
            return True
        total_weight, has_known_token, get_evidence = 0, False, self._get_evidence
        for chunk in chunks:
            weight, is_known = get_evidence(chunk)
            total_weight += weight
            has_known_token |= is_known
            if total_weight >= _ACCEPT_WEIGHT and has_known_token:
                return True
        return has_known_token and total_weight > _REJECT_WEIGHT

    @cached_property
    def _distinctive_words(self) -> frozenset[str]:
        """The function words that only the model's language has, and that the model knows."""
        words = self._native_words - self._other_languages_words
        return frozenset(word for word in words if self._get_coverage(word) > Coverage.UNKNOWN)

    def _compute_evidence(self, chunk: str) -> tuple[int, bool]:
        """Return the weight of a whitespace-delimited chunk, and whether the model knows any part of it."""
        weight, coverages = 0, [Coverage.UNKNOWN]
        for kind, text in split_lexemes(chunk):
            if kind == "word":
                coverages.append(self._get_coverage(text))
                weight += self._compute_word_weight(text, coverages[-1])
            elif kind == "hashtag":  # Hashtags are shared between languages, so they have no weight.
                coverages += map(self._get_coverage, filter(str.isalpha, split_hashtag(text)))
            elif kind in ("emoji", "emoticon"):
                coverages.append(self._get_coverage(text))
        return weight, max(coverages) > Coverage.UNKNOWN

    def _compute_word_weight(self, word: str, coverage: Coverage) -> int:
        if not self._native_words:  # Without a word list, only the model's vocabulary is evidence.
            return coverage.value
        lowercase_word = to_lowercase(word, self._language)  # type: ignore[arg-type]
        if lowercase_word in self._native_words:
            return 1 if lowercase_word in self._other_languages_words else _FUNCTION_WORD_WEIGHT
        if lowercase_word in self._foreign_words:
            return -1 if lowercase_word in HOMOGRAPHS or word.isupper() else -_FUNCTION_WORD_WEIGHT
        if not word.isascii():
            # Counts letters, since some scripts have no spaces between words.
            if non_latin_count := sum(map(_is_non_latin, word)):
                return -non_latin_count
            if self._language == "en":
                return coverage - 1
            if self._language == "tr" and not _TURKISH_LETTERS.isdisjoint(lowercase_word):
                return 1
        # An unknown capitalized word is usually a name.
        return 0 if coverage is Coverage.UNKNOWN and word[0].isupper() else coverage.value


def _is_non_latin(letter: str) -> bool:
    return letter >= "\u0370" and not "\u1e00" <= letter <= "\u1eff"
