"""Access to the output of preprocess for the training stages. It contains no test posts."""

from functools import cached_property
from pathlib import Path

import polars as pl

from moodvane.posts.schema import get_target_names
from moodvane.posts.splits import IS_LABELLED, is_evaluable
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.posts.stage_summaries import PreprocessSummary
from moodvane.posts.targets import mark_target
from moodvane.settings.text import RecipeName


def get_tokens_path(directory: Path, recipe: RecipeName) -> Path:
    """Return the path of the token file of `recipe`, whose rows align with `posts.parquet`."""
    return directory / "tokens" / f"{recipe}.parquet"


def mark_targets(posts: pl.DataFrame) -> list[str]:
    """Return the texts of `posts` as models are trained on them, with their targets marked."""
    return list(map(mark_target, posts["text"], get_target_names(posts), strict=True))


class PreprocessedDataset:
    """The training and validation posts. With `kfold`, `fold` selects the validation fold."""

    def __init__(self, directory: Path, fold: int = 0) -> None:
        self.directory = directory
        self.summary = PreprocessSummary.read(directory)
        self.labels = self.summary.labels
        self.language = self.summary.language
        self._is_validation = (pl.col("split") == "validation") | pl.col("fold").eq_missing(fold)

    @cached_property
    def train(self) -> pl.DataFrame:
        """The labelled posts of the training split."""
        return self._posts.filter(~self._is_validation, IS_LABELLED)

    @cached_property
    def validation(self) -> pl.DataFrame:
        """The evaluable posts of the validation split."""
        return self._posts.filter(self._is_validation).filter(is_evaluable())

    @cached_property
    def unlabelled(self) -> pl.DataFrame:
        """The unlabelled posts of the training split."""
        return self._posts.filter(~self._is_validation, ~IS_LABELLED)

    def read_tokens(self, recipe: RecipeName) -> pl.Series:
        """Read the token lists of all posts of the training split, labelled or not."""
        split_columns = pl.read_parquet(self.directory / POSTS_FILE, columns=["split", "fold"])
        tokens = pl.read_parquet(get_tokens_path(self.directory, recipe))["tokens"]
        return tokens.filter(split_columns.select(~self._is_validation).to_series())

    @cached_property
    def _posts(self) -> pl.DataFrame:
        return pl.read_parquet(self.directory / POSTS_FILE)
