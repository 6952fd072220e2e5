"""Parsing of posts in bracketed treebank format, such as `(S (NP (PRP I)) (VP (VBP agree)))`."""

import re

OPEN, CLOSE = "(", ")"
_LABEL = r"[^\sa-z()][^\s()]*+"
# `re.ASCII`, because treebanks join the parts of one leaf with a no-break space.
_ITEM = re.compile(rf"\(({_LABEL})\s++([^\s()]++)\s*+\)|(\()(?:{_LABEL})?|(\))|\S", re.ASCII)
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}

Leaf = tuple[str, str]
"""A word and its preterminal label."""


def read_parse(text: str) -> list[str | Leaf] | None:
    """Return the brackets and leaves of a parse in order, or None if `text` is not a valid parse.

    Phrase labels are omitted, because in a sentiment treebank they are the targets.
    """
    if not text.lstrip().startswith(OPEN):
        return None
    items: list[str | Leaf] = []
    depth = 0
    for match in _ITEM.finditer(text):
        label, word, open_bracket, close_bracket = match.groups()
        if open_bracket and (depth or not items):
            depth += 1
            items.append(OPEN)
        elif close_bracket and depth and items[-1] != OPEN:
            depth -= 1
            items.append(CLOSE)
        elif word and depth:
            items.append((_ESCAPES.get(word, word.replace("\\/", "/").replace("\\*", "*")), label))
        else:
            return None
    return None if depth else items


def get_plain_text(text: str) -> str:
    """Return the space-separated leaves of a parse, or `text` unchanged if it is not a parse."""
    parse = read_parse(text)
    return text if parse is None else " ".join(item[0] for item in parse if isinstance(item, tuple))


def find_leaf_spans(text: str) -> list[tuple[int, int]]:
    """Return the character span of each leaf word, or an empty list if `text` is not a parse."""
    return [match.span(2) for match in _ITEM.finditer(text) if match[2]] if read_parse(text) else []


def remove_leaves(parse: str, start: int, end: int) -> str:
    """Replace the leaf words that start in `[start, end)` with a no-break space, keeping the parse valid."""
    return _ITEM.sub(lambda match: f"({match[1]} \xa0)" if start <= match.start(2) < end else match[0], parse)
