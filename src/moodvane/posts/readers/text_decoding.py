"""Decoding of texts that an exporter wrote as Python literals or with escape sequences."""

import ast
import codecs
import re

import polars as pl

from moodvane.posts.readers.table import normalize_strings

_BYTES_LITERAL_PATTERN = r"""^b(?:'(?:[ -~&&[^'\\]]|\\[ -~])*'|"(?:[ -~&&[^"\\]]|\\[ -~])*")$"""
_STRING_LITERAL_PATTERN = r"""(?:'(?:[^'\\\n\r]|\\[nt'\\])*'|"(?:[^"\\\n\r]|\\[nt"\\])*")"""
_LIST_LITERAL_PATTERN = rf"^\[{_STRING_LITERAL_PATTERN}(?:, ?{_STRING_LITERAL_PATTERN})*\]$"
_BYTE_ESCAPE_PATTERN = re.compile(r"""\\(?:x[0-9a-fA-F]{2}|[nrt'"\\])""")
_R_ESCAPE_PATTERN = r"<U\+((?:000[0-9A-F]|0010)?[0-9A-F]{4})>"
# Backslashes that are text: in a path that starts with a drive, a host, a dot or a variable, and in code.
_VERBATIM_PATTERN = r"""(?:\b[A-Za-z]:|%\w+%|(?:^|\s)(?:\.\.?|~|\\))\\\w\S*|`[^`]*`|['"]\\n['"]|\s\\n\s"""
_LONG_ESCAPE_PATTERN = r"\\U(?:000[0-9a-fA-F]|0010)[0-9a-fA-F]{4}"
_UTF_8_ESCAPE_PATTERN = r"\\x[c-f][0-9a-f](?:\\x[89ab][0-9a-f])+"
_ESCAPE_PATTERN = re.compile(
    rf"(?P<verbatim>{_VERBATIM_PATTERN})|(?P<line_break>(?:\\r)?\\n)|(?P<utf_8>{_UTF_8_ESCAPE_PATTERN})"
    rf"|\\u[0-9a-fA-F]{{4}}|{_LONG_ESCAPE_PATTERN}|\\x[a-f][0-9a-f]"
)
# Unlike these, `\n` before a lowercase vowel may be a backslash before a word, as in `yes\no`.
_UNAMBIGUOUS_ESCAPE_PATTERN = (
    r"\\n[^aeiouy\s]|(?:[.!?,]|\\r)\\n|\S\\u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}\S"
    f"|{_LONG_ESCAPE_PATTERN}|{_UTF_8_ESCAPE_PATTERN}"
)
_MIN_LOSSLESS_ESCAPED_TEXTS = 5


class TextDecoder:
    """Decodes the text column of one file in batches.

    Backslash escapes are decoded once a batch has an unambiguous one and no actual line break. If the format
    `is_lossless`, several texts must have one, as in a conversion from an escaped CSV file.
    """

    def __init__(self, is_lossless: bool = False) -> None:
        self._is_lossless = is_lossless
        self._has_escapes: bool | None = None

    def decode_texts(self, texts: pl.Series, is_twarc_csv: bool = False) -> pl.Series:
        """Return `texts` with literals and escapes decoded. twarc-csv always escapes line breaks."""
        is_literal = texts.str.contains(f"{_BYTES_LITERAL_PATTERN}|{_LIST_LITERAL_PATTERN}").fill_null(False)
        if self._has_escapes is None:
            self._has_escapes = self._detect_escapes(texts.filter(~is_literal), is_twarc_csv)
        is_escaped = texts.str.contains(_R_ESCAPE_PATTERN + (r"|\\[nuUx]" if self._has_escapes else ""))
        indices = (is_literal | is_escaped).arg_true()
        if indices.is_empty():
            return texts
        decoded = [
            _decode_literal(text) if literal else self._decode_escapes(text)
            for text, literal in zip(texts[indices], is_literal[indices], strict=True)
        ]
        normalized = pl.select(normalize_strings(pl.lit(pl.Series(decoded, dtype=pl.String)))).to_series()
        return texts.clone().scatter(indices, normalized)

    def _decode_escapes(self, text: str) -> str:
        text = re.sub(_R_ESCAPE_PATTERN, lambda match: chr(int(match[1], 16)), text)
        if self._has_escapes:
            text = _ESCAPE_PATTERN.sub(_decode_escape, text)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _detect_escapes(self, texts: pl.Series, is_twarc_csv: bool) -> bool | None:
        """Return whether the exporter escaped `texts`, or None if they hold no evidence."""
        if texts.str.contains("\n", literal=True).any():
            return False
        candidates = texts.filter(texts.str.contains("\\", literal=True)).str.replace_all(
            _VERBATIM_PATTERN, " "
        )
        escaped_count = candidates.str.contains(_UNAMBIGUOUS_ESCAPE_PATTERN).sum()
        if self._is_lossless:
            return escaped_count >= _MIN_LOSSLESS_ESCAPED_TEXTS or None
        return is_twarc_csv or escaped_count > 0 or None


def _decode_escape(escape: re.Match[str]) -> str:
    if escape["utf_8"]:
        return _decode_byte_escapes(escape[0])
    return escape["verbatim"] or (
        "\n" if escape["line_break"] else codecs.decode(escape[0], "unicode_escape")
    )


def _decode_literal(literal: str) -> str:
    """Decode a bytes literal, or join a list of tokens or sentences."""
    if literal.startswith("b"):
        return _decode_byte_escapes(literal[2:-1])
    return " ".join(ast.literal_eval(literal))


def _decode_byte_escapes(text: str) -> str:
    latin_1_text = _BYTE_ESCAPE_PATTERN.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), text)
    return latin_1_text.encode("latin-1").decode(errors="replace")
