"""The preprocessing recipes of the papers. Each public function returns the tokens of one lexeme."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from moodvane.settings.choices import Language
from moodvane.text.tokenization.default_recipe import PLACEHOLDERS
from moodvane.text.tokenization.normalization import (
    collapse_repeats,
    normalize_word,
    split_clitics,
    split_hashtag,
    to_lowercase,
)
from moodvane.text.tokenization.stop_words import get_stop_words

_STOP_WORDS = {"en": get_stop_words("en"), "tr": get_stop_words("tr")}
_CLITICS = {"'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}


def rewrite_cgwelstm(kind: str, text: str, language: Language) -> Sequence[str]:
    """Stem words. Drop stop words, hashtags, handles, links, digits and symbols."""
    if kind != "word":
        return (text,) if kind == "target" else ()
    word = to_lowercase(text, language)
    if word.partition("'")[0] in _STOP_WORDS[language]:
        return ()
    return (_get_stemmer(language).stemWord(_keep_alphanumeric(word)) or _keep_alphanumeric(word),)


def rewrite_covid(kind: str, text: str, language: Language) -> Sequence[str]:
    """Keep unstemmed words, numbers, emoji and emoticons. Drop hashtags, stop words and single letters."""
    if kind in ("emoji", "emoticon", "target"):
        return (text,)
    if kind not in ("word", "number", "cashtag"):
        return ()
    word = _keep_alphanumeric(to_lowercase(text, language))
    return (word,) if len(word) > 1 and word not in _STOP_WORDS[language] else ()


def rewrite_acr_sa(kind: str, text: str, language: Language) -> Sequence[str]:
    """Correct, segment and lemmatize words. Replace links, handles and emoticons with placeholders."""
    if kind == "target":
        return (text,)
    if kind in ("handle", "link"):
        return (PLACEHOLDERS[kind],)
    if kind == "emoticon":
        return _classify_emoticon(text)
    if kind not in ("word", "hashtag", "cashtag") or text.lower() == "rt":
        return ()
    import simplemma

    parts = split_hashtag(text) if kind == "hashtag" else [text]
    words = [
        _keep_alphanumeric(_CLITICS.get(word, word))
        for part in parts
        for word in split_clitics(
            collapse_repeats(normalize_word(part) if language == "en" else to_lowercase(part, language))
        )
        if word in _CLITICS or word.lstrip("$")[:1].isalpha()
    ]
    if kind == "cashtag":  # Ticker symbols are exempt from spelling correction.
        return words
    if language == "en":  # The spelling dictionary is English.
        words = [corrected for word in words if word.isascii() for corrected in _correct_spelling(word)]
    return [to_lowercase(simplemma.lemmatize(word, lang=language), language) for word in words]


def _keep_alphanumeric(word: str) -> str:
    return "".join(filter(str.isalnum, word))


def _classify_emoticon(emoticon: str) -> Sequence[str]:
    # In a reversed emoticon, the mouth is the first character.
    if emoticon.startswith(("(", "<3", "^")) or emoticon[-1] in ")]DPp*":
        return ("emo_pos",)
    return () if emoticon[-1] in "oO" else ("emo_neg",)


def _correct_spelling(word: str) -> list[str]:
    """Replace an unknown word with the most frequent word at edit distance 1, or else segment it."""
    from symspellpy import Verbosity

    spell_checker = _get_spell_checker()
    if len(word) < 4 or word in spell_checker.words:
        return [word]
    if suggestions := spell_checker.lookup(word, Verbosity.TOP):
        return [suggestions[0].term]
    parts = spell_checker.word_segmentation(word, max_edit_distance=0).segmented_string.split()
    is_plausible = len(word) >= 3 * len(parts) and all(part in spell_checker.words for part in parts)
    return parts if is_plausible else [word]


@cache
def _get_spell_checker() -> Any:
    from symspellpy import SymSpell

    spell_checker = SymSpell(max_dictionary_edit_distance=1)
    dictionary = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    spell_checker.load_dictionary(str(dictionary), 0, 1, encoding="utf-8")
    return spell_checker


@cache
def _get_stemmer(language: Language) -> Any:
    import Stemmer

    return Stemmer.Stemmer({"en": "porter", "tr": "turkish"}[language])
