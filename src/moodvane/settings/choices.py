"""Literal types shared by CLI options and settings. `--help` reads them without importing pydantic."""

from typing import Literal

Language = Literal["en", "tr"]
SourceName = Literal["x", "bluesky", "mastodon"]
Interval = Literal["1h", "2h", "4h", "6h", "1d", "2d", "1w"]
