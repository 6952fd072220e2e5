"""Clause and sentence segmentation, with part-of-speech tags and an optional supplied parse.

Boundaries are detected on lexemes, so they are preserved when a recipe drops punctuation.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise

from moodvane.settings.choices import Language
from moodvane.settings.text import RecipeName
from moodvane.text.tokenization.bracketed_parses import read_parse
from moodvane.text.tokenization.lexer import split_lexemes, strip_markup
from moodvane.text.tokenization.pos_tagging import TAGS, convert_treebank_tag, tag_lexeme
from moodvane.text.tokenization.recipes import LEXEME_REWRITERS, ChunkCache, get_tokenizer

CLAUSE, SENTENCE = 1, 2
_BOUNDARIES = dict.fromkeys(",;:", CLAUSE) | dict.fromkeys(".!?…\n", SENTENCE)

_AnalyzedLexeme = tuple[tuple[str, ...], int, int]
"""A lexeme's tokens, its tag, and its boundary level (0 if it is not a boundary)."""


@dataclass
class SegmentedText:
    """The tokens of a post, with their tags and boundaries."""

    tokens: list[str] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    starts: list[tuple[int, int]] = field(default_factory=list)
    """The start index and boundary level (CLAUSE or SENTENCE) of each clause after the first."""
    parse: list[str | int] | None = None
    """The brackets of a supplied parse, with each leaf replaced by its token count."""
    _pending_boundary: int = 0

    def get_spans(self, boundary: int, length: int) -> list[range]:
        """Return the non-empty clause or sentence spans of the first `length` tokens."""
        inner_starts = [start for start, level in self.starts if level >= boundary and start < length]
        return [range(*bounds) for bounds in pairwise([0, *inner_starts, length])] if length else []

    def add_lexeme(self, tokens: tuple[str, ...], tag: int, boundary: int) -> None:
        """Append the tokens of a lexeme, starting a new clause if a boundary precedes them."""
        if boundary:  # Terminal punctuation belongs to the preceding clause.
            self._pending_boundary = max(self._pending_boundary, boundary)
        elif tokens and self._pending_boundary:
            if self.tokens:
                self.starts.append((len(self.tokens), self._pending_boundary))
            self._pending_boundary = 0
        self.tokens += tokens
        self.tags += [tag] * len(tokens)


@cache
def get_segmenter(recipe: RecipeName, language: Language) -> Callable[[str], SegmentedText]:
    """Return a function that segments a raw post. Its tokens equal those of `get_tokenizer`."""
    if recipe == "characters":
        return partial(_segment_characters, get_tokenizer(recipe, language))
    return partial(_segment_words, ChunkCache(partial(_analyze_chunk, recipe, language)).__getitem__)


def _analyze_chunk(recipe: RecipeName, language: Language, chunk: str) -> list[_AnalyzedLexeme]:
    return [
        (
            tuple(LEXEME_REWRITERS[recipe](kind, text, language)),
            tag_lexeme(kind, text, language),
            _BOUNDARIES.get(text[0], 0) if kind == "punctuation" else 0,
        )
        for kind, text in split_lexemes(chunk)
    ]


def _segment_words(analyze_chunk: Callable[[str], list[_AnalyzedLexeme]], text: str) -> SegmentedText:
    segmented = SegmentedText()
    parse = read_parse(text)
    if parse is None:
        for line in strip_markup(text).splitlines():
            for chunk in line.split():
                for lexeme in analyze_chunk(chunk):
                    segmented.add_lexeme(*lexeme)
            segmented.add_lexeme((), 0, SENTENCE)
        return segmented
    segmented.parse = []
    for item in parse:
        if isinstance(item, str):
            segmented.parse.append(item)
            continue
        word, label = item
        start_index = len(segmented.tokens)
        for chunk in strip_markup(word).split():
            for tokens, predicted_tag, boundary in analyze_chunk(chunk):
                segmented.add_lexeme(tokens, convert_treebank_tag(label) or predicted_tag, boundary)
        segmented.parse.append(len(segmented.tokens) - start_index)
    return segmented


def _segment_characters(tokenize_text: Callable[[str], list[str]], text: str) -> SegmentedText:
    segmented = SegmentedText()
    for character in tokenize_text(text):
        segmented.add_lexeme((character,), TAGS.index("other"), _BOUNDARIES.get(character, 0))
    return segmented
