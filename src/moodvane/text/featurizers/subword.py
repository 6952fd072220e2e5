"""The subword featurizer, for a pretrained encoder and its distilled student."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, groupby, repeat, starmap
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from moodvane.posts.targets import TARGET_MARKER
from moodvane.settings.choices import Language
from moodvane.text.featurizers.base import Featurizer
from moodvane.text.featurizers.ragged import Ragged
from moodvane.text.featurizers.sequence import EncodedSequences
from moodvane.text.featurizers.vocabulary import RESERVED, UNKNOWN
from moodvane.text.support import Coverage
from moodvane.text.tokenization.bracketed_parses import get_plain_text
from moodvane.text.tokenization.default_recipe import PLACEHOLDERS
from moodvane.text.tokenization.lexer import split_lexemes, strip_markup
from moodvane.text.tokenization.normalization import (
    collapse_repeats,
    normalize_word,
    split_hashtag,
    to_lowercase,
)
from moodvane.text.tokenization.recipes import ChunkCache

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_EMOJI_RANGES = (range(0x2190, 0x2C00), range(0x1F300, 0x1FB00))
_NAME_STOP_WORDS = {"face", "with", "and", "sign", "symbol", "black", "white", "heavy"}
_PLACEHOLDER_DESCRIPTIONS = {"@user": "user", "$ticker": "stock", "http": "link", TARGET_MARKER: "company"}


class SubwordFeaturizer(Featurizer):
    """Tokenizes with a pretrained encoder's tokenizer.

    Ids enumerate padding, the unknown token, `symbols`, then `subword_ids`.
    """

    kind: Literal["pieces"] = "pieces"
    tokenizer: str
    """The content of the encoder's `tokenizer.json`."""
    symbols: list[str]
    """Emoji and placeholders. Each gets one id; the tokenizer would split it or map it to unknown."""
    subword_ids: list[int] = Field(alias="pieces")
    """The tokenizer's ids, excluding subwords with non-ASCII letters that are absent from training."""
    canonical_forms: dict[str, str] = Field(alias="spellings")
    """Maps a normalized Turkish word to its most frequent form: `DEĞİL` and `degil` become `değil`."""
    seen_ids: list[int] = Field(alias="met")
    """The ids seen in training."""
    max_length: int
    fixed_length: ClassVar[bool] = False

    @classmethod
    def fit(cls, tokenizer: str, texts: Sequence[str], language: Language, max_length: int) -> Self:
        """Prune the vocabulary of `tokenizer` to the alphabet of `texts`, and record the ids they contain."""
        chunks = set(chain.from_iterable(map(_split_chunks, texts)))
        alphabet, compiled = set("".join(chunks).casefold()), _compile_tokenizer(tokenizer)
        subword_ids = [
            subword_id
            for subword_id in range(compiled.get_vocab_size())
            if all(
                character.isascii() or character in alphabet or not character.isalpha()
                for character in compiled.decode([subword_id]).casefold()
            )
        ]
        emoji = [
            character
            for character in map(chr, chain(*_EMOJI_RANGES))
            if unicodedata.category(character) == "So"
        ]
        featurizer = cls(
            recipe="default",
            language=language,
            tokenizer=tokenizer,
            symbols=[*PLACEHOLDERS.values(), *emoji, *(chunks & {TARGET_MARKER})],
            subword_ids=subword_ids,
            canonical_forms=_find_canonical_forms(texts) if language == "tr" else {},
            seen_ids=[],
            max_length=max_length,
        )
        seen_ids = set(chain.from_iterable(map(featurizer._get_chunk_ids, chunks))) - {UNKNOWN}
        return cls(
            **{name: getattr(featurizer, name) for name in cls.model_fields} | {"seen_ids": sorted(seen_ids)}
        )

    def build_embedding_matrix(self, pretrained: NDArray[np.float32]) -> NDArray[np.float32]:
        """Build the embedding matrix from the encoder's `pretrained` matrix.

        A symbol is initialized with the mean embedding of its description.
        """
        subword_vectors = pretrained[self.subword_ids]
        symbol_vectors = np.array(
            [
                pretrained[self._tokenize_subwords(_describe_symbol(symbol))].mean(axis=0)
                for symbol in self.symbols
            ]
        )
        mean_norm = np.linalg.norm(subword_vectors, axis=1).mean()
        symbol_vectors *= mean_norm / np.linalg.norm(symbol_vectors, axis=1, keepdims=True)
        return np.vstack(
            [np.zeros_like(subword_vectors[0]), subword_vectors.mean(axis=0), symbol_vectors, subword_vectors]
        )

    def encode(self, texts: Sequence[str]) -> EncodedSequences:
        """Tokenize `texts`, truncate them, and add the start and end tokens."""
        (start_id, end_id), capacity = self._boundary_ids, self.max_length - 2
        posts = self._tokenize_texts(texts)
        ids = Ragged.from_rows([[start_id, *post[:capacity], end_id] for post in posts])
        truncated = np.fromiter(map(len, posts), np.intp, len(posts)) > capacity
        return EncodedSequences(ids, truncated, {"ids": ids}, None, None, None, None)

    def count_words(self, texts: Sequence[str]) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Count the subword tokens of each text, and those among them that were not seen in training."""
        posts, is_seen = self._tokenize_texts(texts), self._seen_id_set.__contains__
        lengths = np.fromiter(map(len, posts), np.intp, len(posts))
        return lengths, lengths - np.fromiter((sum(map(is_seen, post)) for post in posts), np.intp)

    def get_coverage(self, word: str) -> Coverage:
        """Return the coverage of `word` by the pretrained vocabulary, whether or not it was seen in training.

        Any string can be split into short subword tokens, so a split word needs long or seen ones.
        """
        ids = self._get_chunk_ids(word)
        if not ids or UNKNOWN in ids:
            return Coverage.UNKNOWN
        if len(ids) == 1:
            return Coverage.KNOWN
        is_seen = self._seen_id_set.issuperset(ids)
        if is_seen and not word[0].isalpha():  # An emoticon.
            return Coverage.PARTIAL
        mean_length = len(word) / len(ids)
        return Coverage.PARTIAL if mean_length >= 2.5 or (is_seen and mean_length > 2) else Coverage.UNKNOWN

    def _tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        get_chunk_ids = self._get_chunk_ids
        return [list(chain.from_iterable(map(get_chunk_ids, _split_chunks(text)))) for text in texts]

    def _encode_chunk(self, chunk: str) -> tuple[int, ...]:
        """Return the ids of one whitespace-delimited chunk."""
        key_to_id, keys = self._key_to_id, list[str | int]()
        for is_symbol, group in groupby(
            starmap(self._rewrite_lexeme, split_lexemes(chunk)), key_to_id.__contains__
        ):
            texts = list(group)
            keys += texts if is_symbol else self._tokenize_subwords("".join(texts))
        return tuple(map(key_to_id.get, keys, repeat(UNKNOWN)))

    def _rewrite_lexeme(self, kind: str, text: str) -> str:
        if kind == "hashtag":
            return "".join(f" {self._rewrite_lexeme('word', word)}" for word in split_hashtag(text))
        if kind not in ("word", "suffix"):
            return PLACEHOLDERS.get(kind, text)
        word = collapse_repeats(text)
        return (
            self.canonical_forms.get(normalize_word(word)) or to_lowercase(word, "tr")
            if self.language == "tr"
            else word
        )

    def _tokenize_subwords(self, text: str) -> list[int]:
        """Run the tokenizer on `text`, treating special tokens such as `[SEP]` as plain text.

        The leading space marks a word start for RoBERTa.
        """
        return self._compiled.encode(
            f" {text.lstrip()}", add_special_tokens=False, encode_special_tokens=True
        ).ids

    @cached_property
    def _compiled(self) -> CompiledTokenizer:
        return _compile_tokenizer(self.tokenizer)

    @cached_property
    def _key_to_id(self) -> dict[str | int, int]:
        keys: list[str | int] = [*self.symbols, *self.subword_ids]
        return {key: index for index, key in enumerate(keys, start=len(RESERVED))}

    @cached_property
    def _boundary_ids(self) -> list[int]:
        return [self._key_to_id[subword_id] for subword_id in self._compiled.encode("").ids]

    @cached_property
    def _seen_id_set(self) -> frozenset[int]:
        return frozenset(self.seen_ids)

    @cached_property
    def _get_chunk_ids(self) -> Callable[[str], tuple[int, ...]]:
        return ChunkCache(self._encode_chunk).__getitem__


def _compile_tokenizer(tokenizer: str) -> CompiledTokenizer:
    from tokenizers import Tokenizer  # Imported lazily, so that other featurizers start faster.

    parsed = Tokenizer.from_str(tokenizer)
    parsed.padding = parsed.truncation = None
    return parsed.compile()


def _split_chunks(text: str) -> list[str]:
    return strip_markup(get_plain_text(text)).split()


def _describe_symbol(symbol: str) -> str:
    if symbol in _PLACEHOLDER_DESCRIPTIONS:
        return _PLACEHOLDER_DESCRIPTIONS[symbol]
    words = unicodedata.name(symbol).lower().split()
    return " ".join([word for word in words if word not in _NAME_STOP_WORDS] or words)


def _find_canonical_forms(texts: Sequence[str]) -> dict[str, str]:
    word_counts: Counter[str] = Counter()
    for chunk, count in Counter(chain.from_iterable(map(_split_chunks, texts))).items():
        for kind, text in split_lexemes(chunk):
            if kind in ("word", "suffix"):
                word_counts[to_lowercase(collapse_repeats(text), "tr")] += count
    return {normalize_word(word): word for word, _ in reversed(word_counts.most_common())}
