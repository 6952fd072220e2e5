"""Settings of the sentiment indicator."""

from typing import Annotated

from pydantic import Field, PositiveInt, StringConstraints

from moodvane.settings.base import Section

Term = Annotated[str, StringConstraints(pattern=r"[\p{L}\p{N}]")]


class AssetTerms(Section):
    """The terms that identify an asset in the text of a post."""

    include: list[Term] = []
    """Names and hashtags that match the asset, besides its cashtag. `#word` matches only the hashtag."""
    exclude: list[Term] = []
    """Terms that cancel a match by name. A post with the cashtag still matches."""


class IndicatorSettings(Section):
    assets: dict[Term, AssetTerms] = {}
    """Custom assets by ticker. An entry replaces the built-in entry of that ticker."""
    any_cashtag: bool = True
    """Whether an unlisted cashtag defines an asset."""
    count_copies_once: bool = True
    """Whether to count only the first post of each duplicate group in an interval."""
    author_cap: PositiveInt = 1
    """The maximum total weight of an author's posts in an interval. One post has weight 1."""
    drop_spam: bool = True
    """Whether to exclude promotional posts."""
    spam_terms: list[Term] = []
    """Additional words and phrases that mark a post as spam."""
    drop_other_languages: bool = True
    """Whether to exclude posts in a language that the model was not trained on."""
    half_life: int = Field(3, ge=1, le=1000)
    """The number of intervals in which a post's weight in the smoothed series halves."""
    z_score_window: int = Field(30, ge=10, le=10_000)
    """The number of earlier rows with which the z-score compares the smoothed series."""
    lags: int = Field(3, ge=1, le=12)
    """The maximum lead and lag, in intervals, of the correlation with returns."""
    publish: str | None = Field(None, pattern="^s3://")
    """The S3 URI to which the scheduled pipeline publishes JSON. Unset: `indicator` in `storage.uri`."""
