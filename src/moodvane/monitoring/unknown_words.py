"""The most common out-of-vocabulary words of a batch, filtered to exclude personal data."""

import polars as pl

from moodvane.inference.model import Model
from moodvane.posts.schema import conform_to_schema

MIN_AUTHOR_COUNT = 5
_MAX_WORD_COUNT = 30
# Handles, tags, URLs, email addresses and numbers do not match. Neither does a capitalized name.
_WORD_PATTERN = r"""^[("“‘']*([\p{Ll}\p{Lo}\p{M}]{2,24}|\p{Lu}{2,24})[)"”’'.,;:!?…]*$"""


def count_unknown_words(posts: pl.DataFrame, model: Model) -> dict[str, int]:
    """Count the posts that contain each common word that `model` has not seen, in descending order.

    A word qualifies if `MIN_AUTHOR_COUNT` authors wrote it, and it is not also a handle in `posts`. Each
    post without an author counts as one author.
    """
    text, word = pl.col("text"), pl.col("word")
    handles = posts.select(text.str.extract_all(r"@\w+").explode().str.slice(1).str.to_lowercase())["text"]
    counts = (
        conform_to_schema(posts)
        .with_row_index("row")
        .select(
            "row",
            author=pl.coalesce("author", pl.col("row").cast(pl.String)),
            word=text.str.extract_all(r"\S+"),
        )
        .explode("word")
        .with_columns(word.str.extract(_WORD_PATTERN).str.replace_all("İ", "i").str.to_lowercase())
        .filter(word.is_not_null(), ~word.is_in(handles.drop_nulls().implode()))
        .group_by("word")
        .agg(post_count=pl.col("row").n_unique(), author_count=pl.col("author").n_unique())
        .filter(pl.col("author_count") >= MIN_AUTHOR_COUNT)
        .sort("post_count", "word", descending=[True, False])
    )
    if counts.is_empty():
        return {}
    is_unknown = model.featurizer.count_words(counts["word"].to_list())[1] > 0
    return dict(counts.filter(is_unknown).head(_MAX_WORD_COUNT).select("word", "post_count").iter_rows())
