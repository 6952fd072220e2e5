"""Token-to-id lookup. Bundles store their vocabulary, so these rules must never change."""

from collections.abc import Sequence

PADDING, UNKNOWN = 0, 1
RESERVED = ("<pad>", "<unk>")
"""The first two entries of every vocabulary. No recipe produces these tokens."""

PREFIX_LENGTH, PREFIX_MARKER = 5, "…"
"""A prefix entry such as `yetis…` represents all rare words with that prefix, as in Turkish inflections."""


class TokenIndex(dict[str, int]):
    """Maps a token to its id, falling back to the id of its prefix entry and then to `UNKNOWN`."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__((token, index) for index, token in enumerate(vocabulary))

    def __missing__(self, token: str) -> int:
        return self.get(token[:PREFIX_LENGTH] + PREFIX_MARKER, UNKNOWN)
