"""The embedding matrix and its storage format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from moodvane.utils.atomic_io import read_json, write_directory_atomically, write_json

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class EmbeddingMatrix:
    """A vocabulary and one initial vector per entry."""

    vocabulary: list[str]
    """The padding token, the unknown token, and then the words by descending frequency."""
    vectors: Vectors

    @classmethod
    def read(cls, directory: Path) -> EmbeddingMatrix:
        """Read the matrix that `write` stored in `directory`."""
        return cls(
            read_json(directory / "vocabulary.json"), np.load(directory / "vectors.npy", allow_pickle=False)
        )

    def write(self, directory: Path) -> None:
        """Replace `directory` atomically with the vocabulary and the vectors."""
        with write_directory_atomically(directory) as temporary_directory:
            write_json(temporary_directory / "vocabulary.json", self.vocabulary)
            np.save(temporary_directory / "vectors.npy", self.vectors, allow_pickle=False)
