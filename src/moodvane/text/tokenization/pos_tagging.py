"""A coarse rule-based part-of-speech tagger that uses word lists, then suffixes."""

from functools import cache

from moodvane.settings.choices import Language
from moodvane.text.tokenization.normalization import normalize_word
from moodvane.text.tokenization.stop_words import CLOSED_CLASSES

TAGS = (
    *("padding", "noun", "verb", "adjective", "adverb", "name", "determiner", "pronoun", "adposition"),
    *("conjunction", "auxiliary", "negation", "number", "punctuation", "emotion", "other"),
)
TAG_COUNT = len(TAGS)

_TAG_BY_LEXEME_KIND = {
    **dict.fromkeys(("handle", "cashtag"), "name"),
    **dict.fromkeys(("emoji", "emoticon"), "emotion"),
    **dict.fromkeys(("number", "sign"), "number"),
    "punctuation": "punctuation",
}
_COMMON_WORDS: dict[Language, dict[str, str]] = {
    "en": {
        "negation": "never none nothing neither without n't",
        "adjective": "good bad great best worst better worse new old big small high low nice happy sad",
        "verb": "go get got make made see saw say said buy sell sold love hate want need think know feel",
    },
    "tr": {
        "negation": "değil değilim değildi yok hayır asla",
        "adjective": "iyi kötü güzel büyük küçük yeni eski yüksek düşük harika berbat",
    },
}
# Suffixes have no accents. The first matching tag is used.
_SUFFIXES: dict[Language, dict[str, str]] = {
    "en": {
        "adverb": "ly",
        "adjective": "able ible ful less ous ive ish ical ic est",
        "verb": "ing ed ize ise ify",
    },
    "tr": {
        "verb": "yor yorum yoruz yorsun yorlar acak ecek acagim ecegim mak mek mis mus maz mez mali meli "
        "di du ti tu dim dum tim tum dik duk",
        "adverb": "arak erek ken ince inca",
        "adjective": "li lu siz suz sal sel",
    },
}
# Maps prefixes of Penn Treebank tags to `TAGS`.
_TREEBANK_TAGS = {
    **{"NNP": "name", "NN": "noun", "VB": "verb", "JJ": "adjective", "RB": "adverb", "DT": "determiner"},
    **{"PRP": "pronoun", "WP": "pronoun", "IN": "adposition", "CC": "conjunction", "MD": "auxiliary"},
}


def tag_lexeme(kind: str, text: str, language: Language) -> int:
    """Return the index in `TAGS` of a lexeme's surface form, before stemming."""
    if kind != "word":
        return TAGS.index(_TAG_BY_LEXEME_KIND.get(kind, "other"))
    word = normalize_word(text)
    if word_tag := _get_word_tags(language).get(word):
        return TAGS.index(word_tag)
    for tag, suffixes in _SUFFIXES[language].items():
        if len(word) > 4 and word.endswith(tuple(suffixes.split())):
            return TAGS.index(tag)
    return TAGS.index("noun")


def convert_treebank_tag(label: str) -> int | None:
    """Return the index in `TAGS` of a Penn Treebank `label`, or None if it has no equivalent."""
    return next((TAGS.index(tag) for prefix, tag in _TREEBANK_TAGS.items() if label.startswith(prefix)), None)


@cache
def _get_word_tags(language: Language) -> dict[str, str]:
    classes = [*CLOSED_CLASSES[language].items(), *_COMMON_WORDS[language].items()]
    return {normalize_word(word): tag for tag, words in classes for word in words.split()}
