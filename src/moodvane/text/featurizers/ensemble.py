"""The ensemble featurizer, which namespaces each member's inputs with a prefix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from moodvane.text.featurizers.base import Batch, Encoded, Featurizer
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.text.support import Coverage

MemberFeaturizer = SequenceFeaturizer | NgramFeaturizer | SubwordFeaturizer


def get_member_prefix(member_index: int) -> str:
    """Return the prefix of a member's names in the ONNX graph. It is part of the bundle format."""
    return f"member{member_index}/"


@dataclass(frozen=True)
class EncodedEnsemble:
    """Posts as encoded by each member."""

    encodings: list[Encoded]
    lengths: NDArray[np.integer]

    @property
    def truncated(self) -> NDArray[np.bool_]:
        return np.any([encoding.truncated for encoding in self.encodings], axis=0)

    def get_batch(self, row_indices: NDArray[np.integer]) -> Batch:
        """Return the input tensors of all members, with prefixed names."""
        return {
            get_member_prefix(member_index) + name: values
            for member_index, encoding in enumerate(self.encodings)
            for name, values in encoding.get_batch(row_indices).items()
        }


class EnsembleFeaturizer(Featurizer):
    """Combines the featurizers of an ensemble's members."""

    kind: Literal["joint"] = "joint"
    members: list[Annotated[MemberFeaturizer, Field(discriminator="kind")]]
    """Sorted from the best member to the worst."""

    def encode(self, texts: Sequence[str]) -> EncodedEnsemble:
        """Encode `texts` for each member, and batch by the lengths of the one with the costliest padding."""
        encodings: list[Encoded] = [member.encode(texts) for member in self.members]
        padding_costs = [("ngrams", "sequence", "pieces").index(member.kind) for member in self.members]
        return EncodedEnsemble(encodings, encodings[padding_costs.index(max(padding_costs))].lengths)

    def count_words(self, texts: Sequence[str]) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Count all tokens and unseen tokens of each text, using the best member."""
        return self.members[0].count_words(texts)

    def get_coverage(self, word: str) -> Coverage:
        """Return the highest coverage of `word` by any member."""
        return max(member.get_coverage(word) for member in self.members)
