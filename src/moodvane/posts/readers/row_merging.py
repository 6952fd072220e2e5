"""Merging of rows that share an id, a text and a target: duplicates, or annotators' votes on a post."""

import polars as pl

from moodvane.posts.schema import OFF_TOPIC, VOTE_SCHEMA, conform_to_schema

_DUPLICATE_REASON, _VOTE_REASON = "repeated", "merged as votes"


def merge_rows(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return the posts with unique ids, their votes, and the merged rows with a `reason`."""
    row, post, label, annotator = (pl.col(name) for name in ("row", "post", "label", "annotator"))
    # Identical rows without ids in one file may be distinct posts. They are kept for later deduplication.
    occurrence = (
        pl.when("has_generated_id", annotator.is_null())
        .then(pl.int_range(pl.len()).over("file", "id"))
        .otherwise(0)
    )
    rows = rows.with_row_index("row").with_columns(occurrence=occurrence)
    rows = rows.with_columns(
        post=row.min().over("id", "text", "target", "label_origin", "asset", "split", "occurrence")
    )

    # If no rows disagree they are duplicates, not votes, which would report a spurious perfect agreement.
    labelled = rows.filter(label.is_not_null()).select("row", "post", "label", "annotator", "file")
    multi_label_rows = labelled.filter(post.is_duplicated())
    has_disagreement = (
        multi_label_rows.select("post", "label").n_unique() > multi_label_rows["post"].n_unique()
    )
    is_vote = annotator.is_not_null() | (label == OFF_TOPIC) | (post.is_duplicated() & has_disagreement)
    votes = labelled.filter(is_vote).with_columns(
        annotator.fill_null(pl.when(pl.struct("post", "file").is_unique()).then("file"))
    )
    if "votes" in rows:
        vote_lists = rows.select("post", "votes").drop_nulls().unique(maintain_order=True)
        votes = pl.concat([votes, vote_lists.explode("votes").unnest("votes")], how="diagonal")
    votes = votes.filter(annotator.is_null() | pl.struct("post", "annotator").is_last_distinct())

    has_votes = post.is_in(votes["post"].implode())
    merged = rows.filter(row != post).with_columns(
        reason=pl.when(has_votes).then(pl.lit(_VOTE_REASON)).otherwise(pl.lit(_DUPLICATE_REASON))
    )
    labels = labelled.filter(~has_votes, post.is_first_distinct()).select("post", "label")
    posts = rows.filter(row == post).drop("label").join(labels, on="post", how="left", maintain_order="left")
    posts = _make_ids_unique(posts)
    votes = votes.join(posts.select("post", "id"), on="post", maintain_order="left")
    return conform_to_schema(posts), conform_to_schema(votes, VOTE_SCHEMA), merged


def _make_ids_unique(posts: pl.DataFrame) -> pl.DataFrame:
    """Append `-2`, `-3` and so on to colliding ids, as when two files both number from 1."""
    while not posts["id"].is_unique().all():
        occurrence = pl.int_range(1, pl.len() + 1).over("id")
        posts = posts.with_columns(
            id=pl.when(occurrence > 1).then(pl.format("{}-{}", "id", occurrence)).otherwise("id")
        )
    return posts
