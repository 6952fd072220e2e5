"""Row-level data validation rules."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from moodvane.posts.language_detection import detect_languages
from moodvane.posts.schema import HUMAN_ORIGIN
from moodvane.posts.splits import EXAMPLE_KEY
from moodvane.settings.choices import Language
from moodvane.settings.data import ValidateSettings

# UTF-8 decoded as a Windows code page, Windows-1254 decoded as Windows-1252, and replacement characters.
_MOJIBAKE_PATTERN = (
    r"Ã[\x{80}-\x{BF}–‡œ]|Ä[±°Ÿž\x{9E}\x{9F}]|Å[Ÿž\x{9E}\x{9F}]|â[€\x{80}]|[ðğ][Ÿ\x{9F}]"
    r"|[a-zçöü][ýþð]|[ýþð][a-zçöü]"
    r"|ï¿½|\x{FFFD}"
)
_DEFAULT_TOLERATED_ROWS = 3


@dataclass(frozen=True)
class Rule:
    """A limit on the fraction of true values among the non-null values of a violation column."""

    column: str
    max_fraction: float
    description: str
    remedy: str
    tolerated_rows: int = _DEFAULT_TOLERATED_ROWS
    """The number of violations that always passes, because a fraction is noisy in a small dataset."""


def build_rules(settings: ValidateSettings, language: Language) -> list[Rule]:
    """Return the rules with the limits in `settings`."""
    return [
        Rule(
            "unreadable",
            settings.max_unreadable,
            "are blank or malformed",
            "`moodvane inspect data` lists them. Fix the file, or raise `validate.max_unreadable`.",
        ),
        Rule(
            "contradicted",
            settings.max_conflicts,
            "have the same text as a post with a different label",
            "Check that all files use the same label mapping, or raise `validate.max_conflicts`.",
        ),
        Rule(
            "other_language",
            1 if settings.drop_other_languages else settings.max_other_language,
            f"are not in the language {language}",
            "Set `language` to their language (en or tr), or set `validate.drop_other_languages: true`.",
        ),
        Rule(
            "garbled",
            settings.max_garbled,
            "are garbled by a wrong encoding",
            "Check `scrape.encoding`, export the file again as UTF-8, or raise `validate.max_garbled`.",
        ),
        Rule(
            "future",
            settings.max_future,
            "are dated in the future",
            "Check `scrape.date_order` and `scrape.timezone`, or raise `validate.max_future` to drop them.",
            tolerated_rows=0,
        ),
    ]


def evaluate_rules(posts: pl.DataFrame, settings: ValidateSettings, language: Language) -> pl.DataFrame:
    """Return a row of violation flags per post, null where a rule is inapplicable (`future` with no date).

    `reason` is the drop reason, if any. `label` and `class_size` cover only the retained posts.
    """
    is_checked, is_human_labelled, has_vote = (
        pl.col("is_checked"),
        pl.col("is_human_labelled"),
        pl.col("has_vote"),
    )
    support, total = pl.col("support"), pl.col("total")
    reason = (
        pl.when(is_checked, support * 2 <= total)
        .then(pl.lit("contradicted by a duplicate"))
        .when("future")
        .then(pl.lit("dated in the future"))
        .when(pl.col("other_language") & settings.drop_other_languages)
        .then(pl.lit("in another language"))
    )
    return (
        posts.select(
            "label",
            example_key=EXAMPLE_KEY,
            # A given test split is left unchanged and must not influence the training labels.
            is_checked=pl.col("label").is_not_null() & pl.col("split").ne_missing("test"),
            is_human_labelled=pl.col("origin").eq_missing(HUMAN_ORIGIN),
            other_language=detect_languages(posts["text"]) != language,
            garbled=pl.col("text").str.contains(_MOJIBAKE_PATTERN),
            future=pl.col("created_at") > datetime.now(UTC) + timedelta(days=1),
        )
        .with_columns(
            has_vote=is_checked
            & (is_human_labelled | ~(is_checked & is_human_labelled).any().over("example_key"))
        )
        .with_columns(
            support=has_vote.sum().over("example_key", "label"), total=has_vote.sum().over("example_key")
        )
        .with_columns(reason=reason, contradicted=pl.when(is_checked).then(support * 2 <= total))
        .with_columns(label=pl.when(pl.col("reason").is_null()).then("label"))
        .with_columns(
            class_size=pl.when(pl.col("label").is_not_null()).then(
                pl.col("example_key").n_unique().over("label")
            )
        )
        .select("label", "class_size", "contradicted", "other_language", "garbled", "future", "reason")
    )


def count_retained_violations(violations: pl.DataFrame) -> dict[str, int]:
    """Count, by rule, the posts that violate a rule but are not dropped."""
    retained = violations.filter(pl.col("reason").is_null())
    return retained.select(pl.col("garbled", "other_language").sum()).row(0, named=True)
