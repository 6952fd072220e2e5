"""Normalization of Unicode, case, accents, repeated letters, hashtags and clitics."""

import re
import unicodedata
from collections.abc import Iterator

from moodvane.settings.choices import Language

_HOMOGLYPHS = str.maketrans("‘’ʼ`´“”„−", "'''''\"\"\"-")
_TURKISH_TO_ASCII = str.maketrans("çğıöşü", "cgiosu", "\N{COMBINING DOT ABOVE}")
_INVISIBLE_CATEGORIES = {"Mn", "Me", "Cf", "Cc", "Cs"}
_SKIN_TONES = "🏻🏼🏽🏾🏿"
# Normalization sorts a run of combining marks in quadratic time, so it is applied to slices.
_SLICE_LENGTH = 256
_MAX_EXPANSION = 18  # The length of U+FDFA after NFKC.

_REPEATED_CHARACTER = re.compile(r"(\D)\1{2,}")
_LOWERCASE, _UPPERCASE = "[a-zçğıöşü]", "[A-ZÇĞİÖŞÜ]"
_HASHTAG_BOUNDARY = re.compile(
    rf"(?<={_LOWERCASE})(?={_UPPERCASE})|(?<={_UPPERCASE})(?={_UPPERCASE}{_LOWERCASE}{{2}})|_|(\d+)"
)
_AUXILIARIES = "do does did is are was were has have had could would should must need"
_NEGATED = {verb + "n": verb for verb in _AUXILIARIES.split()} | {"can": "can", "won": "will", "ain": "is"}
_CONTRACTIONS = {
    **{stem + suffix: (verb, "not") for stem, verb in _NEGATED.items() for suffix in ("'t", "t")},
    "cannot": ("can", "not"),
    "n't": ("not",),
}


def normalize_unicode(chunk: str) -> str:
    """Apply NFKC, unify homoglyphs, and remove combining marks, control characters and skin tones."""
    if chunk.isascii() and chunk.isprintable():
        return chunk.replace("`", "'")
    chunk = chunk.translate(_HOMOGLYPHS).replace("™", "")
    if chunk.isalpha() and unicodedata.is_normalized("NFKC", chunk):
        return chunk
    return "".join(
        character
        for normalized_slice in _normalize_slices(chunk)
        for character in normalized_slice
        if unicodedata.category(character) not in _INVISIBLE_CATEGORIES and character not in _SKIN_TONES
    )


def compute_normalized_length(text: str) -> int:
    """Return the greater of the lengths of `text` before and after NFKC, which expands up to 18-fold."""
    if text.isascii():
        return len(text)
    return max(len(text), sum(map(len, _normalize_slices(text))))


def truncate_normalized(text: str, max_length: int) -> str:
    """Return a prefix of `text` that has at most `max_length` characters, both before and after NFKC."""
    text, normalized_length = text[:max_length], 0
    if len(text) * _MAX_EXPANSION > max_length and not text.isascii():
        for index, normalized_slice in enumerate(_normalize_slices(text)):
            normalized_length += len(normalized_slice)
            if normalized_length > max_length:
                return text[: index * _SLICE_LENGTH]
    return text


def _normalize_slices(text: str) -> Iterator[str]:
    for start in range(0, len(text), _SLICE_LENGTH):
        yield unicodedata.normalize("NFKC", text[start : start + _SLICE_LENGTH])


def to_lowercase(text: str, language: Language) -> str:
    """Convert to lowercase. `str.lower` maps `İ` to two characters, and Turkish `I` to `i` instead of `ı`."""
    text = text.replace("İ", "i")
    return (text.replace("I", "ı") if language == "tr" else text).lower()


def normalize_word(word: str) -> str:
    """Lowercase and strip accents, so that `DEĞİL`, `değil` and `degil` are equal in any language."""
    if word.isascii():
        return word.lower()
    word = word.lower().translate(_TURKISH_TO_ASCII)
    if word.isascii():
        return word
    decomposed = unicodedata.normalize("NFD", word)
    return unicodedata.normalize(
        "NFC", "".join(character for character in decomposed if not unicodedata.combining(character))
    )


def collapse_repeats(word: str) -> str:
    """Shorten each run of a non-digit character to two: `goooood` becomes `good`."""
    return _REPEATED_CHARACTER.sub(lambda run: run[1] * 2, word)


def split_hashtag(hashtag: str) -> list[str]:
    """Split at camel case, digits and underscores: `#ToTheMoon` becomes `To`, `The`, `Moon`."""
    return [word for word in _HASHTAG_BOUNDARY.split(hashtag[1:]) if word]


def split_clitics(word: str) -> tuple[str, ...]:
    """Split a lowercase word's clitics: `don't` and `dont` become `do`, `not`.

    Other suffixes keep their apostrophe: `bitcoin'in` becomes `bitcoin`, `'in`.
    """
    if word in _CONTRACTIONS:
        return _CONTRACTIONS[word]
    stem, apostrophe, suffix = word.rpartition("'")
    return (*split_clitics(stem), apostrophe + suffix) if stem and suffix else (word,)
