"""Conversion of posts to entries: one per post and asset, with a score or an exclusion reason."""

from datetime import datetime

import numpy as np
import polars as pl

from moodvane.indicator.assets import AssetMatcher, get_asset_terms
from moodvane.indicator.fingerprints import FINGERPRINT_SCHEMA, compute_fingerprints, hash_strings
from moodvane.indicator.input_drift import IS_SAMPLED
from moodvane.indicator.targets import find_targets, resolve_declared_assets
from moodvane.inference.model import Model
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.language_detection import detect_languages
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.posts.spam import SpamDetector
from moodvane.posts.term_matching import normalize_for_matching
from moodvane.settings.indicator import IndicatorSettings

# Histories store these reasons and the column names below.
EXCLUSION_REASONS = ("without a date", "about no asset", "spam", "in another language")
_IDENTITY_COLUMNS = {
    "created_at": TIMESTAMP_DTYPE,
    "id": pl.String(),
    "copy_key": pl.UInt64(),
    "author": pl.String(),
    "given_asset": pl.String(),
}
_PREDICTION_COLUMNS = {"score": pl.Float64(), "polarity": pl.Int8(), "is_supported": pl.Boolean()}
"""`polarity` is the sign of the predicted class. It is null in format 1."""
_SCORE_COLUMNS = _PREDICTION_COLUMNS | {"model_version": pl.String(), "cutoff": TIMESTAMP_DTYPE}
ENTRY_SCHEMA = pl.Schema(
    _IDENTITY_COLUMNS
    | {"asset": pl.String(), "left_out": pl.Enum(EXCLUSION_REASONS)}
    | {"has_time": pl.Boolean(), "input_hash": pl.String(), "target_hash": pl.UInt64()}
    | _SCORE_COLUMNS
    | dict(FINGERPRINT_SCHEMA)
)
ENTRY_KEY = ("key", "asset")

POST_KEY = pl.struct(*_IDENTITY_COLUMNS).hash().alias("key")
"""Identifies a post's version within one run. It is not stored: Polars hashes change across releases."""

_MAX_TEXT_LENGTH = 400


class PostScorer:
    """Filters and scores posts, reusing the scores in `cached_entries`. Thread-safe."""

    def __init__(self, model: Model, settings: IndicatorSettings, cached_entries: pl.DataFrame) -> None:
        self._model = model
        self._settings = settings
        self._asset_matcher = AssetMatcher(settings, model.manifest.language)
        self._spam_detector = SpamDetector(settings.spam_terms)
        # A format 1 entry has no `text_hash` to validate it, so only another model's score is reused.
        is_reusable = (
            pl.when(pl.col("model_version") == model.version)
            .then(pl.col("text_hash").is_not_null())
            .otherwise("is_supported")
        )
        self._cached_scores = (
            cached_entries.drop_nulls("score")
            .filter(is_reusable)
            .select(
                *ENTRY_KEY, *_SCORE_COLUMNS, cached_text_hash="text_hash", cached_target_hash="target_hash"
            )
        )

    def build_entries(self, posts: pl.DataFrame, input_hash: str | None) -> pl.DataFrame:
        """Build the entries of `posts`, with their `key`, truncated `text` and `is_newly_scored`.

        `sampled_text` is the full text of a bounded sample of the scored posts, and null for the others.
        """
        posts = posts.with_columns(asset=resolve_declared_assets(posts))
        normalized_texts = normalize_for_matching(posts["text"])
        assets = self._asset_matcher.assign_assets(posts["asset"], normalized_texts)
        entries = (
            posts.rename({"asset": "given_asset"})
            .with_row_index("row")
            .with_columns(
                *compute_fingerprints(posts["text"], normalized_texts),
                copy_key=compute_duplicate_keys(posts["text"]),
                has_time=posts.get_column("has_time", default=True),
                input_hash=pl.lit(input_hash, pl.String),
            )
            .with_columns(POST_KEY, left_out=self._find_exclusion_reasons(posts, normalized_texts, assets))
            .filter(pl.col("key").is_first_distinct())
            .join(assets, on="row", how="left")
        )
        spellings = find_targets(entries, get_asset_terms(self._settings))
        target_hashes = hash_strings(spellings.list.join("\n").fill_null(""))
        entries = entries.with_columns(spellings=spellings, target_hash=target_hashes)
        is_scored = pl.col("left_out").is_null()
        scores = self._score_entries(entries.filter(is_scored))
        return entries.join(scores, on=ENTRY_KEY, how="left").select(
            *ENTRY_SCHEMA,
            "key",
            "is_newly_scored",
            pl.col("text").str.head(_MAX_TEXT_LENGTH),
            sampled_text=pl.when(is_scored & IS_SAMPLED.over(is_scored)).then("text"),
        )

    def _find_exclusion_reasons(
        self, posts: pl.DataFrame, normalized_texts: pl.Series, assets: pl.DataFrame
    ) -> pl.Expr:
        no_date, no_asset, spam, other_language = (
            pl.lit(reason, ENTRY_SCHEMA["left_out"]) for reason in EXCLUSION_REASONS
        )
        reasons = [
            pl.when(pl.col("created_at").is_null()).then(no_date),
            pl.when(~pl.col("row").is_in(assets["row"].implode())).then(no_asset),
        ]
        if self._settings.drop_spam:
            reasons.append(pl.when(pl.Series(self._spam_detector.detect_spam(normalized_texts))).then(spam))
        if self._settings.drop_other_languages:
            # Platforms often mislabel short posts, so their language tag is only a fallback for detection.
            declared_languages = posts["language"].str.to_lowercase().str.extract(r"^([a-z]{2})(?:[-_]|$)")
            languages = detect_languages(posts["text"]).fill_null(declared_languages)
            reasons.append(pl.when(languages != self._model.manifest.language).then(other_language))
        return pl.coalesce(reasons)

    def _score_entries(self, entries: pl.DataFrame) -> pl.DataFrame:
        is_unchanged = (pl.col(name) == pl.col(f"cached_{name}") for name in ("text_hash", "target_hash"))
        cached_scores = (
            entries.select(*ENTRY_KEY, "text_hash", "target_hash")
            .join(self._cached_scores, on=ENTRY_KEY)
            .filter(pl.all_horizontal(is_unchanged).fill_null(True))
            .select(*ENTRY_KEY, *_SCORE_COLUMNS, is_newly_scored=False)
        )
        new_entries = entries.join(cached_scores, on=ENTRY_KEY, how="anti")
        cutoff = self._model.manifest.origin.cutoff
        new_scores = self._predict_scores(new_entries).with_columns(
            model_version=pl.lit(self._model.version),
            cutoff=pl.lit(datetime.fromisoformat(cutoff) if cutoff else None, TIMESTAMP_DTYPE),
            is_newly_scored=True,
        )
        return pl.concat([cached_scores, new_scores])

    def _predict_scores(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Return the `ENTRY_KEY` and the `_PREDICTION_COLUMNS` of each of `entries`."""
        targets = [spellings and tuple(spellings) for spellings in entries["spellings"].to_list()]
        polarities = dict(
            zip(self._model.labels, np.sign(self._model.polarity).astype(int).tolist(), strict=True)
        )
        rows = [
            (prediction.score, polarities[prediction.label], prediction.supported)
            for prediction in self._model.predict(entries["text"].to_list(), targets)
        ]
        return entries.select(ENTRY_KEY).hstack(pl.DataFrame(rows, _PREDICTION_COLUMNS, orient="row"))
