"""The token sequence featurizer, for the neural architectures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from moodvane.settings.choices import Language
from moodvane.settings.text import RecipeName
from moodvane.text.featurizers.base import Batch, Featurizer
from moodvane.text.featurizers.ragged import Ragged
from moodvane.text.featurizers.vocabulary import UNKNOWN, TokenIndex
from moodvane.text.support import Coverage
from moodvane.text.tokenization.parse_trees import build_tree
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.text.tokenization.segmentation import SENTENCE, SegmentedText, get_segmenter

Input = Literal["ids", "weights", "tags", "regions", "tree"]

# Bounds of the default `max_length`. A high bound is free unless every post is padded to it.
_FIXED_LENGTH_BOUNDS, _VARIABLE_LENGTH_BOUNDS = (16, 256), (64, 512)
_LONG_TEXT_THRESHOLD = 100
_LENGTH_SAMPLE_SIZE = 50_000


@dataclass(frozen=True)
class EncodedSequences:
    """Token sequences and their optional structural inputs, stored unpadded."""

    ids: Ragged
    truncated: NDArray[np.bool_]
    per_token: dict[str, Ragged]
    """The inputs with one value per token, by input name."""
    regions: tuple[Ragged, Ragged] | None
    """The start offset and the length of each region."""
    tree: tuple[Ragged, Ragged, Ragged] | None
    """The left child, right child and height of each inner node, numbered as in `parse_trees.Node`."""
    fixed_length: int | None
    fixed_region_length: int | None

    @property
    def lengths(self) -> NDArray[np.intp]:
        return self.ids.lengths

    def get_batch(self, row_indices: NDArray[np.integer]) -> Batch:
        """Return the input tensors of the posts at `row_indices`, right-padded with zeros."""
        width = self.fixed_length or int(self.lengths[row_indices].max(initial=1))
        batch: Batch = {name: values.pad_rows(row_indices, width) for name, values in self.per_token.items()}
        if self.regions:
            batch["regions"] = self._pad_regions(row_indices, *self.regions)
        if self.tree:
            batch |= self._pad_trees(row_indices, width, *self.tree)
        return batch

    def _pad_regions(
        self, row_indices: NDArray[np.integer], offsets: Ragged, sizes: Ragged
    ) -> NDArray[np.int32]:
        region_count = int(sizes.lengths[row_indices].max(initial=1))
        starts = self.ids.starts[row_indices, None] + offsets.pad_rows(row_indices, region_count)
        regions = Ragged(self.ids.values, starts.ravel(), sizes.pad_rows(row_indices, region_count).ravel())
        width = self.fixed_region_length or int(regions.lengths.max(initial=1))
        return regions.pad_rows(np.arange(starts.size), width).reshape(len(row_indices), region_count, width)

    def _pad_trees(
        self, row_indices: NDArray[np.integer], width: int, left: Ragged, right: Ragged, height: Ragged
    ) -> Batch:
        """Pad the tree inputs. Slot 0 is the null node, 1 to `width` are leaves, and inner nodes follow."""

        def compute_slots(children: Ragged) -> NDArray[np.int32]:
            nodes = children.pad_rows(row_indices, max(width - 1, 1))
            return np.where(nodes < 0, width - nodes, nodes)

        leaf_counts = self.lengths[row_indices, None]
        return {
            "tree_left": compute_slots(left),
            "tree_right": compute_slots(right),
            "tree_height": height.pad_rows(row_indices, max(width - 1, 1)),
            "tree_root": np.where(leaf_counts > 1, width + leaf_counts - 1, leaf_counts).astype(np.int32),
        }


class SequenceFeaturizer(Featurizer):
    """Maps tokens to vocabulary ids, with optional weights, tags, regions and trees."""

    kind: Literal["sequence"] = "sequence"
    vocabulary: list[str]
    """The tokens, indexed by id."""
    max_length: int
    inputs: tuple[Input, ...] = ("ids",)
    """The input tensors of a batch. `tree` expands to four tensors."""
    fixed_length: bool = False
    """Whether to always pad posts to `max_length` and regions to `region_length`."""
    idf: list[float] = Field(default_factory=list)
    """The IDF of each token id. Empty unless `inputs` includes `weights`."""
    region_count: int = 4
    region_length: int = 40

    @classmethod
    def fit(
        cls,
        vocabulary: Sequence[str],
        texts: Sequence[str],
        recipe: RecipeName,
        language: Language,
        inputs: Sequence[Input] = ("ids",),
        max_length: int | None = None,
        fixed_length: bool = False,
    ) -> Self:
        """Fit the IDF and the default `max_length` (the 99th percentile) on the training `texts`."""
        tokenize = get_tokenizer(recipe, language)
        if max_length is None:
            lengths = [len(tokenize(text)) for text in texts[:: 1 + len(texts) // _LENGTH_SAMPLE_SIZE]]
            lower_bound, upper_bound = _FIXED_LENGTH_BOUNDS if fixed_length else _VARIABLE_LENGTH_BOUNDS
            max_length = min(max(math.ceil(np.quantile(lengths or [0], 0.99)), lower_bound), upper_bound)
        idf = []
        if "weights" in inputs:
            document_frequencies = Counter(chain.from_iterable(set(tokenize(text)) for text in texts))
            idf = [
                round(math.log((1 + len(texts)) / (1 + document_frequencies[word])) + 1, 5)
                for word in vocabulary
            ]
        return cls(
            recipe=recipe,
            language=language,
            vocabulary=list(vocabulary),
            max_length=max_length,
            inputs=tuple(inputs),
            fixed_length=fixed_length,
            idf=idf,
            region_count=15 if max_length > _LONG_TEXT_THRESHOLD else 4,
            region_length=min(40, max_length),
        )

    def encode(self, texts: Sequence[str]) -> EncodedSequences:
        """Tokenize `texts`, truncate them to `max_length`, and compute each of `inputs`."""
        segmented_texts = []
        if {"tags", "regions", "tree"}.isdisjoint(self.inputs):
            posts = list(map(get_tokenizer(self.recipe, self.language), texts))
        else:
            segmented_texts = list(map(get_segmenter(self.recipe, self.language), texts))
            posts = [segmented.tokens for segmented in segmented_texts]
        truncated = np.fromiter(map(len, posts), np.intp, len(posts)) > self.max_length
        for row_index in truncated.nonzero()[0]:
            del posts[row_index][self.max_length :]
        ids = self._convert_to_ids(posts)

        per_token = {"ids": ids} if "ids" in self.inputs else {}
        if "weights" in self.inputs:
            per_token["weights"] = Ragged.from_rows(
                [self._compute_weights(tokens) for tokens in posts], np.float32
            )
        if "tags" in self.inputs:
            per_token["tags"] = Ragged.from_rows(
                [segmented.tags[: self.max_length] for segmented in segmented_texts]
            )
        regions = tree = None
        if "regions" in self.inputs:
            spans = [self._compute_regions(segmented) for segmented in segmented_texts]
            truncated |= np.fromiter((sum(map(len, post)) for post in spans), np.intp) < ids.lengths
            regions = (
                Ragged.from_rows([[span.start for span in post] for post in spans]),
                Ragged.from_rows([[len(span) for span in post] for post in spans]),
            )
        if "tree" in self.inputs:
            trees = [
                build_tree(segmented, len(segmented.tokens), self.language) for segmented in segmented_texts
            ]
            left, right, height = (
                Ragged.from_rows([[node[i] for node in post] for post in trees]) for i in range(3)
            )
            tree = (left, right, height)
        fixed_lengths = (self.max_length, self.region_length) if self.fixed_length else (None, None)
        return EncodedSequences(ids, truncated, per_token, regions, tree, *fixed_lengths)

    def count_words(self, texts: Sequence[str]) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Count the tokens of each text, and those among them that are out of vocabulary."""
        posts = list(map(get_tokenizer(self.recipe, self.language), texts))
        lengths = np.fromiter(map(len, posts), np.intp, len(posts))
        is_known = self._token_index.__contains__
        return lengths, lengths - np.fromiter((sum(map(is_known, post)) for post in posts), np.intp)

    def get_coverage(self, word: str) -> Coverage:
        """Look up the tokens of `word`. A prefix entry, or a spelling in known characters, is partial."""
        tokens, token_index = get_tokenizer(self.recipe, self.language)(word), self._token_index
        if not tokens:
            return Coverage.UNKNOWN
        if self.recipe == "characters":
            return Coverage.PARTIAL if all(map(token_index.__contains__, tokens)) else Coverage.UNKNOWN
        if tokens[0] in token_index:
            return Coverage.KNOWN
        return Coverage.UNKNOWN if token_index[tokens[0]] == UNKNOWN else Coverage.PARTIAL

    @cached_property
    def _token_index(self) -> TokenIndex:
        return TokenIndex(self.vocabulary)

    def _convert_to_ids(self, posts: Sequence[list[str]]) -> Ragged:
        ids = np.fromiter(map(self._token_index.__getitem__, chain.from_iterable(posts)), np.int32)
        return Ragged.from_flat(ids, np.fromiter(map(len, posts), np.intp, len(posts)))

    def _compute_weights(self, tokens: list[str]) -> list[float]:
        """Compute TF-IDF weights with mean 1. Distinct unknown tokens are counted separately."""
        counts = Counter(tokens)
        scores = [counts[token] * self.idf[self._token_index.get(token, UNKNOWN)] for token in tokens]
        total = sum(scores)
        return [score * len(scores) / total for score in scores]

    def _compute_regions(self, segmented: SegmentedText) -> list[range]:
        """Return sentence spans, merging any excess into the last and truncating each to `region_length`."""
        spans = segmented.get_spans(SENTENCE, len(segmented.tokens))
        if len(spans) > self.region_count:
            spans[self.region_count - 1 :] = [range(spans[self.region_count - 1].start, spans[-1].stop)]
        return [span[: self.region_length] for span in spans]
