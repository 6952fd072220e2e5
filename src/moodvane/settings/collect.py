"""Settings of the live sources."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from moodvane.settings.base import Section
from moodvane.settings.choices import Language, SourceName

# The hashtags that the CGWELSTM paper used to collect its Turkish tweets.
_CRYPTO_PAPER_HASHTAGS = (
    "#avax #avalanche #bitci #btc #bitcoin #chz #chiliz #eth #ethereum #solana #xrp #crypto #nft #defi"
)


def _validate_term(text: str) -> str:
    """Reject several terms in one string, which would be searched as a phrase and match no post."""
    if re.search(r",\s|[\s,][#$]", text := text.strip()):
        raise ValueError("each term must be a separate list item or --term option")
    if not re.fullmatch(r'[#$@]?\w[^"]*', text):
        raise ValueError("a term must start with a letter, a digit, #, $ or @, and contain no quotation mark")
    return text


def _validate_base_url(url: str) -> str:
    if not re.fullmatch(r"(http|ws)s?://[^@?\s]+", url):
        raise ValueError("expected a base URL starting with https:// (wss:// for a stream)")
    return url.rstrip("/")


def _assume_utc(timestamp: datetime) -> datetime:
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


_Timestamp = Annotated[datetime, AfterValidator(_assume_utc)]
_Term = Annotated[str, AfterValidator(_validate_term)]
_BaseUrl = Annotated[str, AfterValidator(_validate_base_url)]


class XSettings(Section):
    address: _BaseUrl = "https://api.x.com"
    """The API's base URL. Requests to it carry the token in `X_BEARER_TOKEN`."""
    archive: bool = False
    """Search the full archive, not only the last 7 days. Requires `since`."""
    max_total: PositiveInt = 10_000
    """The maximum number of posts that searches read over all runs, because X bills each post."""


class BlueskySettings(Section):
    stream: _BaseUrl = "wss://jetstream.us-east.bsky.network"
    """The URL of a Jetstream server of version 2."""
    address: _BaseUrl = "https://public.api.bsky.app"
    """The URL of the AppView that `purge` queries for deleted posts."""


class MastodonSettings(Section):
    address: _BaseUrl | None = None
    """The URL of a server whose terms allow collection. Requests carry `MASTODON_ACCESS_TOKEN`, if set."""


class CollectSettings(Section):
    sources: list[SourceName] = []
    """The platforms to collect from."""
    terms: list[_Term] = []
    """Keywords, phrases, "#hashtags" and "$cashtags", joined by OR. `crypto-paper` expands to 14 tags."""
    language: Language | None = None
    """Keep only posts in this language. Unset: any."""
    since: _Timestamp | None = None
    """The start time, UTC by default. Unset: 7 days before the first run, or 1 hour on Bluesky."""
    until: _Timestamp | None = None
    """The exclusive end time."""
    max_posts: PositiveInt = 1_000
    """The maximum number of new posts per source and run."""
    patience: float = Field(60, gt=0)
    """The request and retry timeout in seconds, after which a source is skipped until the next run."""
    daily_check: bool = True
    """Whether the watch pipeline looks up all collected posts once a day to find deletions. X bills this."""
    x: XSettings = XSettings()
    bluesky: BlueskySettings = BlueskySettings()
    mastodon: MastodonSettings = MastodonSettings()

    @field_validator("terms", mode="before")
    @classmethod
    def _expand_term_preset(cls, terms: Any) -> Any:
        terms = list(terms) if isinstance(terms, list | tuple) else [terms]
        if None in terms:
            raise ValueError('put hashtags in quotes, as in "#btc", or YAML parses them as comments')
        return [
            expanded
            for term in terms
            for expanded in (_CRYPTO_PAPER_HASHTAGS.split() if term == "crypto-paper" else [term])
        ]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.sources and not self.terms:
            raise ValueError(f"`terms` must not be empty when `sources` is {self.sources}")
        if "mastodon" in self.sources and not self.mastodon.address:
            raise ValueError("`mastodon.address` must be set to a server whose terms allow collection")
        if self.since and self.until and self.since >= self.until:
            raise ValueError(f"`since` ({self.since}) must be before `until` ({self.until})")
        if not self.since and (self.until or self.x.archive):
            raise ValueError("`until` and `x.archive` require `since`")
        return self
