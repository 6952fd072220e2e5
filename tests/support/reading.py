"""Helpers that write a sample file and read it back as posts."""

from moodvane.posts.readers.reader import read_posts
from moodvane.settings.data import ScrapeSettings


def write_sample(directory, content, name="posts.csv"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_sample(directory, content, name="posts.csv", **settings):
    return read_posts(write_sample(directory, content, name), ScrapeSettings(**settings))


def get_rows(result, *columns):
    """Return `columns` (default: text and label) as tuples, with timestamps as `2024-01-31 14:30`."""
    posts = result.posts.with_columns(result.posts["created_at"].dt.to_string("%F %R"))
    return posts.select(columns or ("text", "label")).rows()
