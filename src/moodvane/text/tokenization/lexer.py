"""The lexer, which splits text into links, handles, words, emoticons and other lexemes."""

import html
import re
import unicodedata

from moodvane.posts.targets import TARGET_MARKER
from moodvane.text.tokenization.normalization import normalize_unicode

Lexeme = tuple[str, str]
"""A `(kind, text)` pair. The kind is a group name of `_LEXEME`, `link`, `emoji` or `target`."""

MAX_WORD_LENGTH = 40

# No alternative may fail after an unbounded scan, or repeated characters would take quadratic time.
_LEXEME = re.compile(
    r"""
      (?P<handle>(?:(?<![\w.+-])[\w.+-]{1,64}(?=@[\w-]{1,64}\.\w))?@\w+(?:[.@-]\w+)*(?:'\w+)?)
    | (?P<cashtag>(?<!\w)\$(?:[^\W\d_]|\d{1,4}[A-Za-z]{3})[^\W_]{0,14}(?:[.-][A-Z]{1,4}\b)?)
    | (?P<hashtag>\#\d*+\w+)
    | (?P<emoticon>
          (?:[:;=]['-]?(?:\)+|\(+(?!\w)|(?:[\]\[*|]|D+|[Pp]+|[Oo]|[Ss]|/+|\\)(?![\w/]))
        | </?3+(?![\d%]|[.,]\d) | \^[_.-]{0,3}\^ | -_{1,9}- | >[._]<
        | (?<!\S)(?:[()]-?:|[xX]D+|T_T|[oO][._][oO]|D:)(?![\w()])))
    | (?P<sign>(?<![\w%+-])[+-](?=[$€£₺%]?\.?\d))
    | (?P<number>\d+(?:[.,:]\d+)*|(?<![\w.])\.\d+)
    | (?P<word>(?:[^\W\d_]\.){2,8}(?!\w)|[^\W\d_]+(?:['&*][^\W\d_]+)*)
    | (?P<suffix>(?<=\w)'[^\W\d_]+|^'(?:s|re|ve|ll|d|m)$)
    | (?P<connector>(?<=\w)[-.](?=\d|[a-zçğıöşü])|(?<=\w)-(?=\w)|_+)
    | (?P<punctuation>\.{2,}|-+|[\U0001F1E6-\U0001F1FF]{2}|\S)
    """,
    re.VERBOSE,
)
# No leading word boundary: exports often concatenate a link to the preceding word.
_LINK = re.compile(r"((?i:https?://|\bwww\.(?=\w)|pic\.twitter\.com/)[!-~\w]*)")
_LONG_RUN = re.compile(r"([^\w\s])\1{3,}")
_ENTITY = re.compile(r"&(?:amp;)?(#?\w{2,8};)")
_BREAK_TAG = re.compile(r"</?(?:br|p|div|li) ?/?>", re.IGNORECASE)
_STYLE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span)(?: [\w-]{1,20}=[^<>]{0,500})?>", re.IGNORECASE)
_RETWEET = re.compile(r"(?:RT (?:@[\w.@-]+:?|:)\s+)+")


def strip_markup(text: str) -> str:
    """Remove HTML tags and a leading `RT @handle:`, and unescape HTML entities."""
    if "<" in text:
        text = _STYLE_TAG.sub("", _BREAK_TAG.sub("\n", text))
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)
    if text.startswith("RT ") and (retweet := _RETWEET.match(text)):
        text = text[retweet.end() :]
    return text


def split_lexemes(chunk: str) -> list[Lexeme]:
    """Split a whitespace-delimited chunk into lexemes."""
    if chunk == TARGET_MARKER:
        return [("target", chunk)]
    chunk = normalize_unicode(chunk)
    if chunk.isalpha() and chunk[0] not in "xX":
        return [("word", chunk[:MAX_WORD_LENGTH])]
    lexemes = []
    for index, part in enumerate(_LINK.split(chunk)):
        if index % 2:
            lexemes.append(("link", part))
        elif part:
            for match in _LEXEME.finditer(_LONG_RUN.sub(_shorten_run, part)):
                kind, text = str(match.lastgroup), match[0][:MAX_WORD_LENGTH]
                lexemes.append(("emoji" if kind == "punctuation" and _is_emoji(text[0]) else kind, text))
    return lexemes


def _shorten_run(run: re.Match[str]) -> str:
    return run[1] * 3


def _is_emoji(character: str) -> bool:
    """Detect emoji by category and by code point range, to cover those newer than `unicodedata`."""
    return "\U0001f000" <= character <= "\U0001faff" or unicodedata.category(character) == "So"
