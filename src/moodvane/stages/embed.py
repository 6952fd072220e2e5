"""Stage 5: build one embedding matrix from the labelled and unlabelled posts of the training split."""

import logging
from pathlib import Path

from moodvane.embeddings.builder import build_embedding_matrix
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.text import EmbedSettings, RecipeName

logger = logging.getLogger(__name__)


def embed(
    preprocess_directory: Path,
    output_directory: Path,
    settings: EmbedSettings,
    recipe: RecipeName,
    seed: int,
    fold_index: int = 0,
) -> None:
    """Build the embedding matrix for `recipe` from the preprocessed dataset, and write it to disk."""
    dataset = PreprocessedDataset(preprocess_directory, fold_index)
    tokens = dataset.read_tokens(recipe)
    matrix = build_embedding_matrix(tokens, settings, recipe, dataset.language, seed)
    matrix.write(output_directory)
    vocabulary_size, dimensions = matrix.vectors.shape
    logger.info(
        f"Embedding matrix ({settings.method}, {recipe} recipe): {vocabulary_size:,} × {dimensions}, "
        f"from {len(tokens):,} posts."
    )
