"""The exporters whose column names mean something other than they do in general."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from moodvane.settings.data import PostField


@dataclass(frozen=True)
class ExportProfile:
    """The column mapping of one exporter. All names are normalized and separated by spaces."""

    signature: str = ""
    """The columns that identify the exporter."""
    columns: Mapping[PostField, str] = field(default_factory=dict)
    """Names that precede the general aliases. A row's text is that of its first non-empty text column."""
    ignored: str = ""
    """Columns that resemble a post field but are not one, such as the time of an annotation."""
    fallback_text: str = ""
    """The text column if no alias matches."""
    has_title: bool = False
    """Whether the column `title` is prepended to the text."""


_PROFILES = {
    "Meltwater": ExportProfile(
        "hitsentence",
        {"text": "fulltext text hitsentence openingtext headline title", "author": "influencer"},
    ),
    "Brandwatch": ExportProfile("pagetype queryname", {"text": "fulltext snippet title"}),
    "Talkwalker": ExportProfile(
        "published extraauthorattributesname",
        {"text": "content contentsnippet title", "author": "extraauthorattributesname"},
    ),
    "Sprinklr": ExportProfile(
        "universalmessageid",
        {"id": "universalmessageid", "author": "senderuserid senderscreenname", "source": "socialnetwork"},
    ),
    # The `content` is truncated to 200 characters.
    "NewsAPI": ExportProfile("urltoimage", {"text": "description content", "id": "url"}, has_title=True),
    "youtube-comment-downloader": ExportProfile(
        "cid time channel", {"created_at": "timeparsed"}, ignored="time votes"
    ),
    "TikTok comments": ExportProfile("cid uniqueid", {"author": "uid uniqueid"}),
    "Instagram": ExportProfile("caption shortcode", {"text": "caption"}),
    "Label Studio": ExportProfile("annotationid leadtime", {"label": "choice"}, ignored="createdat"),
    "doccano": ExportProfile("id data label", fallback_text="data"),
    "Argilla 1": ExportProfile("annotationagent", {"label": "annotation"}),
    "X API 2": ExportProfile("notetweettext", {"text": "notetweettext text"}),
    "X API 1.1": ExportProfile("extendedtweetfulltext", {"text": "extendedtweetfulltext fulltext text"}),
    "X, mixed modes": ExportProfile("fulltext text", {"text": "fulltext text"}),
}


def find_export_profile(names: Collection[str]) -> ExportProfile:
    """Return the first profile whose signature is among the normalized column `names`, or an empty one."""
    return next(
        (
            profile
            for profile in _PROFILES.values()
            if all(name in names for name in profile.signature.split())
        ),
        ExportProfile(),
    )
