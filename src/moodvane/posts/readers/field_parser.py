"""Conversion of one file's string cells to typed post fields."""

from collections.abc import Mapping, Sequence
from datetime import time
from typing import SupportsInt

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers import column_mapping
from moodvane.posts.readers.date_parser import DateParser
from moodvane.posts.readers.file_metadata import FileMetadata
from moodvane.posts.readers.label_mapping import count_merged_grades, map_labels, replace_class_indices
from moodvane.posts.readers.table import Table
from moodvane.posts.readers.text_decoding import TextDecoder
from moodvane.posts.schema import MODEL_ORIGIN, POST_SCHEMA, compute_short_hash, hash_author
from moodvane.settings.data import PostField, ScrapeSettings

TRAINING_FIELDS: tuple[PostField, ...] = ("label", "label_origin", "annotator", "votes", "ratings", "split")
"""The fields that only training needs."""

_NULL_VALUES = ["NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NaT", "null", "NULL", "None", "-"]
_SPLIT_ALIASES = {
    "train": "train training egitim",
    "validation": "validation valid val dev dogrulama",
    "test": "test testing",
}
_LANGUAGE_CODES = {"english": "en", "eng": "en", "turkish": "tr", "türkçe": "tr", "tur": "tr", "und": None}
_LABEL_ORIGINS = dict.fromkeys(("person", "people", "human")) | dict.fromkeys(("model", "llm"), MODEL_ORIGIN)
# pandas writes an id as a float, and a nested user as a dict whose counters change between posts.
_AUTHOR_ID_PATTERN = r"""^([0-9]+)\.0$|^\{.*?['"]id['"]: ['"]?(\w+).*\}$"""
_EXPLICIT_TIME_PATTERN = r":|^[0-9]{9,}"
"""A clock time or a Unix time, which distinguishes midnight from a date without a time."""
_VOTE_DTYPE = pl.Struct({"annotator": pl.String, "label": pl.String, "rating": pl.Float64})


class FieldParser:
    """Converts the output of `select_fields` to typed posts, retaining state across one file's batches."""

    def __init__(self, name: str, settings: ScrapeSettings, is_collected: bool = False) -> None:
        self.settings = settings
        self.is_collected = is_collected
        self.metadata = FileMetadata(name)
        self._label_mapping: dict[str, str] = dict(settings.labels)
        self._class_names: Mapping[str, Sequence[str]] = {}
        self._text_decoder = TextDecoder()
        self._date_count = self._invalid_date_count = 0
        self.date_parser = DateParser(settings.date_order, settings.timezone)

    def configure_for_table(self, table: Table) -> None:
        """Take the format, header line, notes and default label mapping from `table`."""
        self.metadata.format, self.metadata.header = table.format, table.header_line
        self.metadata.notes = table.notes
        classes = self.settings.classes
        default_mapping = {
            value: label
            for value, label in table.labels.items()
            if not classes or (label in classes and value not in classes)
        }
        self._label_mapping = default_mapping | self._label_mapping
        self._class_names, self._text_decoder = table.class_names, TextDecoder(table.is_lossless)

    def decode_texts(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Decode the `text` of the file's next batch, and keep the cell as `raw_text`."""
        is_twarc_csv = {"id", "author_id", "created_at"} <= set(self.metadata.found)
        texts = self._text_decoder.decode_texts(cells["text"], is_twarc_csv)
        return cells.with_columns(text=texts, raw_text="text")

    def parse_fields(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Convert `cells` to the post schema, plus `line`, `unreadable`, `annotator` and any `votes`."""
        missing_columns = (
            pl.lit(None, pl.String).alias(name) for name in (*POST_SCHEMA, "annotator") if name not in cells
        )
        posts = cells.with_columns(missing_columns).with_columns(
            pl.col(
                "id", "created_at", "asset", "author", "language", "split", "target", "label_origin"
            ).replace(_NULL_VALUES, None)
        )
        posts = _move_label_lists(posts)
        labels = posts["label"].rename(self.metadata.columns.get("label", ""))
        posts = posts.with_columns(
            self._parse_labels(labels, posts).rename("label"),
            self._parse_timestamps(posts["created_at"], posts.get_column("timezone", default=None)),
            pl.col("created_at").str.contains(_EXPLICIT_TIME_PATTERN).alias("has_explicit_time"),
            _parse_assets(pl.col("asset")),
            _parse_splits(posts["split"]),
            _parse_label_origins(posts["label_origin"].fill_null(self.settings.label_origin)),
            _hash_authors(posts["author"].str.replace(_AUTHOR_ID_PATTERN, "${1}${2}")),
            # A spreadsheet or pandas may have formatted an id as a formula or a float.
            pl.col("id").str.replace(r"""^(?:="|')?([0-9]+)(?:\.0|")?$""", "${1}"),
            pl.col("language")
            .str.normalize("NFKC")
            .str.to_lowercase()
            .str.replace("[-_.].*", "")
            .replace(_LANGUAGE_CODES),
        )
        self._record_note(
            "ids that a spreadsheet has rounded", posts["id"].str.contains(r"^\d[.,]\d+[eE]\+?\d+$").sum()
        )
        parsed = posts.select(
            *POST_SCHEMA,
            "line",
            "unreadable",
            "annotator",
            "raw_text",
            has_generated_id=pl.col("id").is_null(),
            has_time=pl.col("has_explicit_time") | (pl.col("created_at").dt.time() != time.min),
        )
        return _fill_missing_ids(parsed).drop("raw_text").with_columns(self._parse_votes(posts))

    def _parse_labels(self, values: pl.Series, posts: pl.DataFrame) -> pl.Series:
        if names := self._class_names.get(values.name):
            values = replace_class_indices(values, names, self._label_mapping)
        self.metadata.notes.update(count_merged_grades(values, self._label_mapping, self.settings.classes))
        return map_labels(values, posts["text"], self._label_mapping, self.settings.classes)

    def _parse_timestamps(self, values: pl.Series, zones: pl.Series | None) -> pl.Series:
        column = column_mapping.normalize_column_name(self.metadata.columns.get("created_at", ""))
        if column.endswith(("utc", "gmt")):  # The name states the time zone, as in `Date (UTC)`.
            self.date_parser.timezone, zones = "UTC", None
        if zones is None:
            timestamps = self.date_parser.parse_column(values)
        else:
            timestamps, unknown_zone_count = self.date_parser.parse_zoned_column(values, zones)
            self._record_note(
                f"times whose time zone is not recognized were read as {self.settings.timezone}",
                unknown_zone_count,
            )
        self.metadata.date_order = self.date_parser.order
        invalid_values = values.filter(timestamps.is_null()).drop_nulls()
        self._date_count += values.count()
        self._invalid_date_count += len(invalid_values)
        if self._invalid_date_count > self._date_count / 2:
            raise DataFormatError(
                f"column {self.metadata.columns['created_at']!r} must contain dates, "
                f"got {invalid_values[0]!r}. "
                "Map `created_at` to another column, or to none, with `scrape.columns` or --column."
            )
        self._record_note("dates that could not be read and were left empty", len(invalid_values))
        return timestamps

    def _parse_votes(self, posts: pl.DataFrame) -> list[pl.Series]:
        """Collect each row's votes into a list, from annotator columns or from list-valued cells."""
        rows = posts.with_row_index("row")
        vote_frames = []
        for name in self.metadata.annotators:
            labels = self._parse_labels(rows[f"by {name}"].rename(name), rows)
            vote_frames.append(rows.select("row", annotator=pl.lit(name), label=labels))
        for name in sorted({"votes", "ratings"} & set(posts.columns)):
            cell = pl.col(name)
            list_rows = rows.filter(
                cell.str.contains(r"^\[[^{]*\]$|[,;|]"), ~cell.str.contains(r"\{|^\d+(,\d{3})+$")
            )
            items = list_rows.select("row", "text", cell.str.extract_all(r"""[^\[\]"',;|]+""")).explode(name)
            items = items.with_columns(cell.str.strip_chars().replace(["", *_NULL_VALUES], None)).drop_nulls(
                name
            )
            if name == "votes":
                column = self.metadata.columns.get("votes") or self.metadata.columns["label"]
                labels = self._parse_labels(items[name].rename(column), items)
                vote_frames.append(items.select("row", label=labels))
            else:
                vote_frames.append(items.select("row", rating=cell.cast(pl.Float64, strict=False)))
                self._record_note("non-numeric ratings were ignored", vote_frames[-1]["rating"].null_count())
        if not vote_frames:
            return []
        votes = pl.concat(
            [pl.DataFrame(schema={"row": pl.UInt32, **_VOTE_DTYPE.to_schema()}), *vote_frames], how="diagonal"
        )
        votes = votes.filter(pl.col("label").is_not_null() | pl.col("rating").is_finite())
        votes_by_row = votes.group_by("row").agg(votes=pl.struct(*_VOTE_DTYPE.to_schema()))
        return [rows.select("row").join(votes_by_row, on="row", how="left", maintain_order="left")["votes"]]

    def _record_note(self, message: str, count: SupportsInt) -> None:
        if count:
            self.metadata.notes[message] += int(count)


def _move_label_lists(posts: pl.DataFrame) -> pl.DataFrame:
    """Move each `label` cell that lists several labels to `votes`."""
    is_list = posts["label"].str.contains(r"^\[[^{]*,[^{]*\]$")
    if not is_list.any():
        return posts
    other_votes = pl.col("votes") if "votes" in posts else None
    return posts.with_columns(
        votes=pl.when(is_list).then("label").otherwise(other_votes), label=pl.when(~is_list).then("label")
    )


def _parse_assets(assets: pl.Expr) -> pl.Expr:
    """Convert `$TSLA` to `TSLA`, and a list of tickers or of `{"symbol": …}` objects to `TSLA,NVDA`."""
    symbol_key = r"""['"](?:symbol|ticker)['"]: """
    symbols = assets.str.extract_all(symbol_key + r"""['"][^'"]+""").list.join(",")
    items = pl.when(assets.str.starts_with("[{")).then(symbols).otherwise(assets)
    items = items.str.replace_all(symbol_key + r"""|[\[\]'"]""", "").str.replace_all(", ", ",")
    tickers = pl.when(assets.str.contains(r"^\[.*\]$")).then(items).otherwise(assets)
    return tickers.str.replace_all(r"(^|[,;|] ?)\$", "${1}").replace("", None).alias("asset")


def _parse_splits(values: pl.Series) -> pl.Series:
    splits_by_alias = {word: split for split, words in _SPLIT_ALIASES.items() for word in words.split()}
    splits_by_value = {
        value: splits_by_alias.get(column_mapping.normalize_column_name(value))
        for value in values.drop_nulls().unique().sort()
    }
    for value in (value for value, split in splits_by_value.items() if split is None):
        raise DataFormatError(
            f"`split` must be train, validation or test, got {value!r}. Fix it, or ignore the column with "
            "`scrape.columns: {split: null}` or --column split=."
        )
    return values.replace_strict(splits_by_value, default=None, return_dtype=pl.String)


def _parse_label_origins(values: pl.Series) -> pl.Series:
    """Map `values` to `model`, or to null for people's labels."""
    normalized_values = values.str.to_lowercase()
    for value in values.filter(~normalized_values.is_in(list(_LABEL_ORIGINS))).head(1):
        raise DataFormatError(
            f"`label_origin` must be person or model, got {value!r}. Fix it, or ignore the column with "
            "`scrape.columns: {label_origin: null}` or --column label_origin=."
        )
    return normalized_values.replace_strict(_LABEL_ORIGINS, return_dtype=pl.String)


def _hash_authors(authors: pl.Series) -> pl.Series:
    hashes = {author: hash_author(author) for author in authors.drop_nulls().unique()}
    return authors.replace_strict(hashes, default=None, return_dtype=pl.String)


def _fill_missing_ids(posts: pl.DataFrame) -> pl.DataFrame:
    """Generate missing ids from a content hash, which is stable when rows are added or reordered."""
    content = pl.concat_str(
        "raw_text", pl.col("created_at").dt.epoch(), "author", "target", separator="\t", ignore_nulls=True
    )
    hashes = [
        f"p{compute_short_hash(text)}"
        for text in posts.filter("has_generated_id").select(content).to_series()
    ]
    return posts.with_columns(
        posts["id"].scatter(posts["has_generated_id"].arg_true(), pl.Series(hashes, dtype=pl.String))
    )
