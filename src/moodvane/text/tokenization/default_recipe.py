"""The default recipe, which keeps sentiment-bearing tokens and normalizes their variants."""

import re
from collections.abc import Sequence

from moodvane.settings.choices import Language
from moodvane.text.tokenization.normalization import (
    collapse_repeats,
    normalize_word,
    split_clitics,
    split_hashtag,
)

# Names must not affect a score, or an asset's index would inherit the model's bias about its name.
PLACEHOLDERS = {"handle": "@user", "cashtag": "$ticker", "link": "http"}
_REPEAT = re.compile(r"(.)\1+")
_DIGITS = re.compile(r"\d")


def rewrite_lexeme(kind: str, text: str, language: Language) -> Sequence[str]:
    """Return the tokens of one lexeme."""
    match kind:
        case "word" | "suffix":
            return split_clitics(collapse_repeats(normalize_word(text)).replace(".", ""))
        case "handle" | "cashtag" | "link":
            return (PLACEHOLDERS[kind],)
        case "hashtag":
            words = split_hashtag(text)
            return [
                "#",
                *(token for word in words for token in rewrite_lexeme(_classify_word(word), word, language)),
            ]
        case "number":
            # Ratings and small counts carry sentiment. Longer numbers keep only their magnitude.
            return (text if len(text) <= 2 else _DIGITS.sub("0", text),)
        case "emoticon":
            return (_REPEAT.sub(r"\1", text.lower().replace(":-", ":").replace(";-", ";")),)
        case "connector":
            return ()
        case "punctuation" if text[0] in "-–—":
            return ("–",)  # Reserves `-` for the minus sign.
        case "punctuation" if text.startswith(".."):
            return ("…",)
        case _:
            return (text,)


def _classify_word(word: str) -> str:
    return "number" if word.isdecimal() else "word"
