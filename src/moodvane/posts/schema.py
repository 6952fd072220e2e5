"""The post schema that all readers produce and all stages share."""

import hashlib
import re

import polars as pl

TIMESTAMP_DTYPE = pl.Datetime("us", "UTC")
POST_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "text": pl.String(),
        "label": pl.String(),
        "created_at": TIMESTAMP_DTYPE,
        "asset": pl.String(),
        "author": pl.String(),
        "language": pl.String(),
        "source": pl.String(),
        "split": pl.String(),
        "target": pl.String(),
        "label_origin": pl.String(),
    }
)
VOTE_SCHEMA = pl.Schema(
    {"id": pl.String(), "annotator": pl.String(), "label": pl.String(), "rating": pl.Float64()}
)
"""One annotator's vote on one post: a label or a numeric rating."""
ANNOTATION_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "text", "label", "annotator"), pl.String()),
        "round": pl.Int8(),
        "target": pl.String(),
    }
)
"""The rows that `label import` stores. A higher `round` (recheck, adjudication) supersedes lower ones."""

HUMAN_ORIGIN = "person"
"""The `origin` of a human label."""
MODEL_ORIGIN = "model"
"""The `label_origin` and `origin` of a label that its file declares as model-made."""
OFF_TOPIC = "off-topic"
"""A vote that is not a sentiment class. It is never the final `label` of a post."""

_HASHED_AUTHOR_PATTERN = re.compile("a[0-9a-f]{15}")


def conform_to_schema(frame: pl.DataFrame, schema: pl.Schema = POST_SCHEMA) -> pl.DataFrame:
    """Select and cast the columns of `schema` in order, filling missing columns with nulls."""
    missing_columns = (pl.lit(None).alias(name) for name in schema if name not in frame.columns)
    return frame.with_columns(missing_columns).select(schema.names()).cast(schema).head(frame.height)


def get_target_names(posts: pl.DataFrame) -> list[str | None]:
    """Return the `target` of each post. The column is optional."""
    return posts["target"].to_list() if "target" in posts else [None] * posts.height


def format_origin(origin: str) -> str:
    """Format who made a label, as in `labelled by people`."""
    return {HUMAN_ORIGIN: "people", MODEL_ORIGIN: "a model"}.get(origin, origin)


def compute_short_hash(text: str) -> str:
    """Return the 64-bit BLAKE2b digest of `text` in hexadecimal."""
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def hash_author(author: str) -> str:
    """Return a deterministic pseudonym. Its prefix `a` distinguishes it from a numeric account id."""
    return (
        author
        if _HASHED_AUTHOR_PATTERN.fullmatch(author)
        else "a" + compute_short_hash(author.removeprefix("@").lower())[1:]
    )
