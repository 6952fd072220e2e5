"""The expectation suite for a dataset of posts, and the report of its failures."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from great_expectations import expectations as gxe

from moodvane.errors import DataFormatError
from moodvane.posts.stage_output import format_counts
from moodvane.posts.writers import write_table
from moodvane.settings.base import MAX_CLASS_COUNT
from moodvane.settings.choices import Language
from moodvane.settings.data import ValidateSettings
from moodvane.validation.rules import Rule, build_rules
from moodvane.validation.runner import run_suite

FAILURES_FILE = "failures.csv"

_MAX_EXAMPLES = 3


@dataclass(frozen=True)
class _Check:
    expectation: gxe.Expectation
    error_message: str
    failing_posts: pl.DataFrame | None = None


def validate_posts(
    posts: pl.DataFrame,
    violations: pl.DataFrame,
    unreadable_count: int,
    settings: ValidateSettings,
    language: Language,
    docs_directory: Path,
) -> int:
    """Run the suite, write its Data Docs, and return the number of checks.

    Args:
        posts: The annotated posts.
        violations: The result of `evaluate_rules` for `posts`.
        unreadable_count: The number of rows that scrape dropped as blank or malformed.
        settings: The limits of the rules.
        language: The expected language.
        docs_directory: The directory for the Data Docs and the list of failing posts.

    Raises:
        DataFormatError: If any check fails.
    """
    frame = _append_unreadable_rows(violations.drop("reason"), unreadable_count)
    posts = posts.select("id", "created_at", "label", "text")
    checks = [
        *_build_label_checks(violations, posts, settings.min_class_size),
        *(_build_rule_check(rule, frame, posts) for rule in build_rules(settings, language)),
    ]
    results = run_suite(frame, [check.expectation for check in checks], docs_directory)
    if failed_checks := [check for check, passed in zip(checks, results, strict=True) if not passed]:
        # In an empty dataset, all other failures follow from the first.
        reported_checks = failed_checks[:1] if posts.is_empty() else failed_checks
        raise DataFormatError(_report_failures(reported_checks, docs_directory))
    return len(checks)


def _append_unreadable_rows(violations: pl.DataFrame, unreadable_count: int) -> pl.DataFrame:
    """Append a row for each row that scrape could not read, so that the suite can limit their fraction."""
    unreadable_rows = pl.repeat(True, unreadable_count, eager=True).to_frame("unreadable")
    return pl.concat([violations.with_columns(unreadable=pl.lit(False)), unreadable_rows], how="diagonal")


def _build_label_checks(violations: pl.DataFrame, posts: pl.DataFrame, min_class_size: int) -> list[_Check]:
    class_sizes = dict(violations.select("label", "class_size").drop_nulls().unique().rows())
    small_classes = {name: size for name, size in sorted(class_sizes.items()) if size < min_class_size}
    no_labels_message = (
        "No post has a label. If the file has labels, name their column in `scrape.columns`. If not, "
        "label some posts (`moodvane label export`), or set `annotate.labeller` to vader, emoticons or model."
    )
    one_class_message = f"There is only one class, {''.join(class_sizes)}. Training requires at least two."
    drop_remedy = (
        "set `annotate.drop_neutral: true`"
        if "neutral" in small_classes
        else "remove or merge the class with `scrape.classes` and `scrape.labels`"
    )
    return [
        _Check(
            gxe.ExpectColumnDistinctValuesToContainSet(
                column="unreadable", value_set=[False], description="There are posts."
            ),
            "There are no posts: no input row has text. `moodvane inspect data` shows how it is parsed.",
        ),
        _Check(
            gxe.ExpectColumnUniqueValueCountToBeBetween(
                column="label",
                min_value=2,
                max_value=MAX_CLASS_COUNT,
                description=f"There are 2 to {MAX_CLASS_COUNT} classes.",
            ),
            one_class_message if class_sizes else no_labels_message,
        ),
        _Check(
            gxe.ExpectColumnValuesToBeBetween(
                column="class_size",
                min_value=min_class_size,
                description=f"Each class has at least {min_class_size} distinct posts.",
            ),
            f"A class is too small to split: each requires {min_class_size} distinct posts, got "
            f"{format_counts(small_classes)}. "
            f"Label more posts, {drop_remedy}, or lower `validate.min_class_size`.",
            posts.filter(violations["class_size"] < min_class_size).with_columns(check=pl.lit("class_size")),
        ),
    ]


def _build_rule_check(rule: Rule, frame: pl.DataFrame, posts: pl.DataFrame) -> _Check:
    is_violation = frame[rule.column]
    checked_count = max(is_violation.count(), 1)
    # The extra half row prevents a rounding error from failing exactly `tolerated_rows` violations.
    tolerated_fraction = (rule.tolerated_rows + 0.5) / checked_count if rule.tolerated_rows else 0
    limit = f"At most {rule.max_fraction * 100:g}%" if rule.max_fraction else "None"
    expectation = gxe.ExpectColumnValuesToBeInSet(
        column=rule.column,
        value_set=[False],
        mostly=max(0, 1 - max(rule.max_fraction, tolerated_fraction)),
        description=f"{limit} of the rows {rule.description}.",
    )
    return _Check(
        expectation,
        f"{is_violation.sum():,} of {checked_count:,} rows {rule.description}. "
        f"{limit} are allowed. {rule.remedy}",
        posts.filter(is_violation.head(posts.height)).with_columns(check=pl.lit(rule.column)),
    )


def _report_failures(failed_checks: list[_Check], docs_directory: Path) -> str:
    """Write all failing posts to `FAILURES_FILE`, and return an error message with examples."""
    lines, failing_frames = ["Validation failed."], []
    for check in failed_checks:
        lines.append(f"- {check.error_message}")
        if check.failing_posts is None or check.failing_posts.is_empty():
            continue
        failing_frames.append(check.failing_posts)
        for post_id, created_at, label, text, _ in check.failing_posts.head(_MAX_EXAMPLES).rows():
            date = f", {created_at:%Y-%m-%d}" if created_at else ""
            lines.append(f"    id {post_id!r}{date}, {label or 'unlabelled'}: {text[:100]!r}")
    if failing_frames:
        write_table(pl.concat(failing_frames), docs_directory / FAILURES_FILE)
        lines.append(f"All failing posts are listed in {docs_directory / FAILURES_FILE}.")
    return "\n".join([*lines, f"Data Docs: {docs_directory / 'index.html'}"])
