"""The collection directory: one Parquet file per run and source, and a state file with the cursors."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from moodvane.errors import DataFormatError, MoodvaneError
from moodvane.posts.schema import POST_SCHEMA, conform_to_schema
from moodvane.posts.stage_output import write_parquet
from moodvane.utils.atomic_io import write_json

STORED_SCHEMA = pl.Schema(
    {name: dtype for name, dtype in POST_SCHEMA.items() if name not in ("target", "label_origin")}
    | {"link": pl.String()}
)
"""`link` is the post's API URL on the Mastodon server, whose local id differs from the column `id`."""
_STATE_FILE = ".state.json"


class CollectionState(BaseModel):
    """The state that lets collection and purging resume. The aliases are the keys of the state file."""

    cursors: dict[str, Any] = {}
    """The cursor of each query, by cursor name."""
    x_read_count: int = Field(default=0, alias="read_from_x")
    """The number of posts that X's searches have returned, and billed."""
    deleted_ids: list[str] = Field(default=[], alias="deleted")
    """The posts that must not be stored or collected again."""
    purged_count: int = Field(default=0, alias="purged")
    """The number of `deleted_ids` that a purge has also removed from the rest of the workspace."""
    check_dates: dict[str, date] = Field(default={}, alias="checked", exclude_if=lambda dates: not dates)
    """The UTC date on which all posts of a source were last looked up on its platform."""

    @classmethod
    def read(cls, directory: Path) -> CollectionState:
        """Read the state file in `directory`, or return an empty state if there is none."""
        path = directory / _STATE_FILE
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError as error:
            raise DataFormatError(
                f"The state file {path} is corrupt. Restore it, or delete it to restart all queries."
            ) from error

    def write(self, directory: Path) -> None:
        """Write the state file in `directory` atomically."""
        write_json(directory / _STATE_FILE, self.model_dump(mode="json", by_alias=True))


def scan_collected(directory: Path) -> pl.LazyFrame:
    """Scan all collected posts in `directory` lazily."""
    files = sorted(directory.glob("[!.]*.parquet"))
    return pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=STORED_SCHEMA)


def contains_posts(path: Path, post_ids: Collection[str]) -> bool:
    """Return whether the Parquet file at `path` has a row whose `id` is in `post_ids`."""
    try:
        return pl.scan_parquet(path, glob=False).select(pl.col("id").is_in(post_ids).any()).collect().item()
    except pl.exceptions.PolarsError:  # The file does not have the post schema.
        return False


def delete_posts(directory: Path, post_ids: Collection[str]) -> None:
    """Delete the rows of `post_ids` from the Parquet files in `directory`."""
    for path in directory.glob("[!.]*.parquet"):
        if contains_posts(path, post_ids):
            write_parquet(pl.read_parquet(path, glob=False).filter(~pl.col("id").is_in(post_ids)), path)


def record_deletions(directory: Path, post_ids: Collection[str]) -> None:
    """Delete the posts of `post_ids` that the collection in `directory` has, and record them as deleted."""
    stored_ids = scan_collected(directory).select("id").collect()["id"]
    if matching_ids := set(stored_ids) & set(post_ids):
        with lock_collection(directory) as state:
            state.deleted_ids = sorted({*state.deleted_ids, *matching_ids})
            state.write(directory)
            delete_posts(directory, matching_ids)


@contextmanager
def lock_collection(directory: Path) -> Iterator[CollectionState]:
    """Lock `directory` for one writer and yield its state. The OS releases the lock of a killed process."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise MoodvaneError(
            f"Another `moodvane collect` or `purge` holds the lock on {directory}. Wait until it exits."
        ) from error
    with lock:
        for temporary_path in directory.glob(".draft-*"):
            temporary_path.unlink()
        yield CollectionState.read(directory)


class CollectionWriter:
    """Writes the posts of one run from one source, up to `max_posts`.

    Posts are written before the cursor that passes them, and known ids are skipped. After a kill at any
    point a page may be fetched again, but no post is lost or duplicated.
    """

    def __init__(self, directory: Path, state: CollectionState, source: str, max_posts: int) -> None:
        self.state = state
        self.posts = pl.DataFrame(schema=STORED_SCHEMA)
        self.known_ids = {*scan_collected(directory).select("id").collect()["id"], *state.deleted_ids}
        self._source = source
        self._max_posts = max_posts
        self._path = directory / f"{source}-{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}.parquet"

    @property
    def remaining_count(self) -> int:
        """The number of posts that this run may still add."""
        return self._max_posts - self.posts.height

    def add_posts(self, posts: pl.DataFrame) -> None:
        """Append the posts whose ids are new to this run's Parquet file."""
        is_new = pl.Series([post_id not in self.known_ids for post_id in posts["id"]], dtype=pl.Boolean)
        new_posts = (
            conform_to_schema(posts, STORED_SCHEMA)
            .filter(is_new)
            .unique("id", keep="first", maintain_order=True)
        )
        if new_posts.height:
            all_posts = pl.concat([self.posts, new_posts.with_columns(source=pl.lit(self._source))])
            write_parquet(all_posts, self._path)
            self.posts = all_posts
            self.known_ids.update(new_posts["id"])

    def mark_deleted(self, post_ids: Iterable[str]) -> None:
        """Record the collected posts among `post_ids` as deleted, so that they are removed and purged."""
        self.state.deleted_ids += [
            post_id
            for post_id in post_ids
            if post_id in self.known_ids and post_id not in self.state.deleted_ids
        ]

    def save_cursor(self, name: str, cursor: Any) -> None:
        """Set the cursor `name`, and write the state file."""
        self.state.cursors[name] = cursor
        self.state.write(self._path.parent)
