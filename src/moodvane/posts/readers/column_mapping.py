"""Mapping of column names to post fields, by settings or by English and Turkish aliases."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from moodvane.posts.readers.export_profiles import ExportProfile, find_export_profile
from moodvane.posts.readers.nested_columns import iterate_leaves_by_depth, iterate_scopes
from moodvane.settings.data import PostField, ScrapeSettings

# Normalized names, in descending priority.
_ALIASES_BY_FIELD: dict[PostField, str] = {
    "text": """fulltext text tweettext tweet rawcontent content body selftext message posttext post
        commenttext comment reviewtext review sentence sentimenttext originaltweet tweetcontent tweets texts
        metin tweetmetni icerik yorum gonderi mesaj cumle ileti paylasim
        textoriginal textdisplay contents messagetext hitsentence headline title cleantext cleanedtext
        caption""",
    "label": """labeltext labelname label sentiment airlinesentiment sentimentlabel tweetsentiment
        sentiments senti polarity class labels target etiket duygu duygudurumu duyguetiketi durum sinif
        labelresponses sentimentresponses entitiessentimentbasic""",
    "id": "idstr tweetid postid statusid messageid commentid textid id uri kimlik cid",
    "created_at": """dateunixtime unixtime unixtimestamp dateunix timestampunix createdatunix epochtime
        createdatutc datetimeutc timestamputc dateutc dategmt
        createdat createdutc tweetcreated tweetcreatedat datetime timestamp date created
        publishedat postedat postdate tweetdate tweetat tarihsaat tarih zaman time
        createdtime createtimeiso createtime published timepublished publisheddate publishdate pubdate
        dateposted datecreated timestampms unix epoch ts""",
    "timezone": "timezone tz utcoffset saatdilimi",
    "asset": """asset ticker symbol coin stock stockname airline brand varlik sembol hisse marka
        stockticker stocksymbol tickersymbol coinsymbol assetsymbol hissekodu assets tickers symbols""",
    "author": """authorid userid author username screenname userscreenname user handle
        yazar kullanici kullaniciadi useridstr fromid authorchannelidvalue authorchannelid authordid
        authormetaid ownerid authorusername authorhandle userusername ownerusername authormetaname
        authoruniqueid authorname authordisplayname""",
    "language": "language lang dil",
    "source": "source platform kaynak",
    "split": "split partition",
    "target": "",  # The name is also an alias of `label`, so `select_fields` decides by the values.
    "label_origin": "labelorigin",
    "annotator": """annotator annotatorid rater raterid coder labeller labeler workerid
        etiketleyen etiketleyici""",
    "votes": "votes annotations",
    "ratings": "ratings",
}
COLUMN_ALIASES = {field: names.split() for field, names in _ALIASES_BY_FIELD.items()}
AMBIGUOUS_DATE_ALIASES = ("published", "unix", "epoch", "ts")
"""The aliases of `created_at` that also name flags and counters."""
TIME_OF_DAY = ("time", "saat")
BODY_COLUMN_ALIASES = ("body", "selftext")
"""Reddit's column names for the body below a post's title. The body is often empty."""
_ANNOTATOR_PATTERN = re.compile(
    r"(annotator|rater|coder|judge|labell?er|label|vote|etiket|etiketleyici)(\d+|[a-e])"
)


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Lowercase `name`, and remove accents and non-alphanumeric characters: `İçerik` becomes `icerik`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).lower())).replace("ı", "i")


def get_known_column_names(settings: ScrapeSettings, *fields: PostField) -> set[str]:
    """Return the normalized names that identify a header row, for `fields` or else for all fields."""
    configured_names = [name for field in fields or COLUMN_ALIASES if (name := settings.columns.get(field))]
    aliases = {name for field in fields or COLUMN_ALIASES for name in COLUMN_ALIASES[field]}
    return aliases | {normalize_column_name(name) for name in configured_names if not name.isdigit()}


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """Find the column that `name` refers to, by exact name, normalized name or 1-based index."""
    matches = (
        [name]
        if name in columns
        else [column for column in columns if normalize_column_name(column) == normalize_column_name(name)]
    )
    if not matches and name.isdigit():
        matches = [column for number, column in enumerate(columns, start=1) if number == int(name)]
    return matches[0] if matches else None


def get_export_profile(columns: Sequence[str]) -> ExportProfile:
    """Return the profile of the exporter that writes `columns`, or an empty one."""
    return find_export_profile(set(map(normalize_column_name, columns)))


def match_columns(columns: Sequence[str], settings: ScrapeSettings) -> dict[PostField, str]:
    """Map each field to the column that `settings` names, or else to its highest-priority alias.

    Top-level columns take precedence over those of the nested objects that describe the post.
    """
    matched = {
        field: column
        for field, name in settings.columns.items()
        if name is not None and (column := find_column(name, columns))
    }
    profile = get_export_profile(columns)
    unmatched_columns = [
        column
        for column in columns
        if column not in matched.values() and normalize_column_name(column) not in profile.ignored.split()
    ]

    def match_scope(scope: dict[str, str]) -> None:
        columns_by_name = {normalize_column_name(name): column for name, column in reversed(scope.items())}
        for field, aliases in COLUMN_ALIASES.items():
            if field not in matched and settings.columns.get(field, "") is not None:
                names = (*profile.columns.get(field, "").split(), *aliases)
                if alias := next((name for name in names if name in columns_by_name), None):
                    matched[field] = columns_by_name[alias]

    match_scope({column: column for column in unmatched_columns})
    if "text" not in matched and settings.columns.get("text", "") is not None:
        text_column = find_column(profile.fallback_text, unmatched_columns) if profile.fallback_text else None
        if text_column := text_column or _find_nested_text_column(unmatched_columns):
            matched["text"] = text_column
    if "text" in matched:
        for scope in iterate_scopes(unmatched_columns, matched["text"]):
            match_scope(scope)
    return matched


def _find_nested_text_column(columns: Sequence[str]) -> str | None:
    """Return the shallowest nested text column, or None if several objects at that depth have one."""
    for leaves in iterate_leaves_by_depth(columns):
        columns_by_name = {normalize_column_name(leaf): paths for leaf, paths in leaves.items()}
        for alias in COLUMN_ALIASES["text"]:
            if alias != "title" and (paths := columns_by_name.get(alias)):
                return paths[0] if len(paths) == 1 else None
    return None


def find_annotator_columns(
    columns: Sequence[str], settings: ScrapeSettings, has_label_column: bool
) -> list[str]:
    """Find the columns that each contain one annotator's labels.

    If `has_label_column` is true, only the columns in `settings.annotators` are returned.
    """
    if settings.annotators:
        return [column for name in settings.annotators if (column := find_column(name, columns))]
    return (
        []
        if has_label_column
        else [column for column in columns if _ANNOTATOR_PATTERN.fullmatch(normalize_column_name(column))]
    )
