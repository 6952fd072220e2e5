"""Conversion of a text and its target into the single text that a model scores.

Bundles are trained on the output of `mark_target`, so it must never change.
"""

import re
from functools import lru_cache

TARGET_MARKER = "\ufdd0"
"""A Unicode noncharacter that replaces a mention of the target. Every recipe keeps it as one token."""
_ESCAPED_MARKER = "\ufdd1"
# Chinese and Japanese have no spaces, so their characters do not continue a word.
_WORD_CHARACTER = r"[^\W\u2e80-\u9fff]"
_CONTRACTION_GUARD = r"(?!(?<=\w['’])(?i:s|t|m|d|ll|ve|re)\b)"
"""Rejects the suffix of a contraction, so that the ticker `T` does not match in `don't`."""
_FUNCTION_WORDS = "a all an any are as at be by can do for has he is it now on or out so to two up us we you"
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())
"""Frequent English words that are also ticker symbols or abbreviations."""

type Target = str | tuple[str, ...]
"""A name, or the exact spellings with which a text mentions one entity, such as `("$BTC", "Bitcoin")`."""


class MarkedText(str):
    """A text in which every `TARGET_MARKER` was inserted by `mark_target`, so it is not escaped again."""

    __slots__ = ()


def mark_target(text: str, target: Target | None) -> str:
    """Replace each mention of `target` with `TARGET_MARKER`, and escape the markers that `text` contains.

    If `target` is None or is not mentioned, the result has no marker, and stands for the whole text.
    """
    if TARGET_MARKER in text and not isinstance(text, MarkedText):
        text = text.replace(TARGET_MARKER, _ESCAPED_MARKER)
    if not target or not (mentions := find_mentions(text, target)):
        return text
    parts, previous_end = [], 0
    for start, end in mentions:
        parts += [text[previous_end:start].strip(" "), TARGET_MARKER]
        previous_end = end
    return MarkedText(" ".join(filter(None, [*parts, text[previous_end:].strip(" ")])))


def find_mentions(text: str, target: Target) -> list[tuple[int, int]]:
    """Return the span of each whole-word mention of `target`, in any case, with or without `$`, `#` or `@`.

    Links are skipped. A stop word must be upper case or have a prefix, so `$ON` does not match `on`.
    The spellings of a tuple match only with their own case and prefix.
    """
    if isinstance(target, tuple):
        matches = _compile_spelling_pattern(target).finditer(text)
        return [match.span() for match in matches if match["mention"]]
    if not (name := target.strip().lstrip("$#@")):
        return []
    return [
        match.span()
        for match in _compile_mention_pattern(name).finditer(text)
        if match["mention"] and (match[0].isupper() or match[0].lower() not in _STOP_WORDS)
    ]


@lru_cache(maxsize=4096)
def _compile_spelling_pattern(spellings: tuple[str, ...]) -> re.Pattern[str]:
    alternatives = "|".join(
        re.escape(spelling)
        if spelling[0] in "$#@"
        else rf"(?<![$#@])(?<!{_WORD_CHARACTER}){_CONTRACTION_GUARD}{re.escape(spelling)}"
        for spelling in sorted(filter(None, spellings), key=len, reverse=True)
    )
    return re.compile(rf"https?://\S+|(?P<mention>(?:{alternatives})(?!{_WORD_CHARACTER}))")


@lru_cache(maxsize=4096)
def _compile_mention_pattern(name: str) -> re.Pattern[str]:
    """Compile a pattern that also matches the HTML entity `&amp;` and StockTwits' suffix in `$BTC.X`."""
    words = r"\s+".join(re.escape(word).replace(r"\&", "&(?:amp;)?") for word in name.split())
    return re.compile(
        rf"https?://\S+|(?P<mention>(?:[$#@]|(?<!{_WORD_CHARACTER}){_CONTRACTION_GUARD})"
        rf"{words}(?:\.X)?(?!{_WORD_CHARACTER}))",
        re.IGNORECASE,
    )
