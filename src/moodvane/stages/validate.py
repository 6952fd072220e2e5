"""Stage 3: run the expectation suite. Tolerated violations are dropped or counted; others stop the run."""

import logging
from pathlib import Path
from typing import Literal

from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.readers.reader import BLANK, MALFORMED
from moodvane.posts.stage_output import StageOutput, count_values, format_counts
from moodvane.posts.stage_summaries import ScrapeSummary, ValidateSummary
from moodvane.settings.choices import Language
from moodvane.settings.data import ValidateSettings
from moodvane.validation.rules import count_retained_violations, evaluate_rules
from moodvane.validation.suite import validate_posts

logger = logging.getLogger(__name__)

_VIOLATION_NAMES = {"garbled": "with encoding errors", "other_language": "in another language"}


def validate(
    annotate_directory: Path,
    output_directory: Path,
    docs_directory: Path,
    settings: ValidateSettings,
    language: Language | Literal["auto"],
) -> None:
    """Write the valid posts to `output_directory`, and the Data Docs to `docs_directory`."""
    stage_output = StageOutput.from_upstream(annotate_directory)
    if language == "auto":
        language = detect_main_language(stage_output.posts["text"])
    scrape_summary = ScrapeSummary.read(annotate_directory)
    unreadable_count = sum(scrape_summary.dropped_counts.get(reason, 0) for reason in (BLANK, MALFORMED))
    violations = evaluate_rules(stage_output.posts, settings, language)
    check_count = validate_posts(
        stage_output.posts, violations, unreadable_count, settings, language, docs_directory
    )
    stage_output.drop_rows(violations["reason"].is_not_null(), violations["reason"])

    summary = ValidateSummary(
        post_count=stage_output.posts.height,
        dropped_counts=stage_output.dropped_counts,
        language=language,
        label_counts=count_values(stage_output.posts["label"]),
        check_count=check_count,
        retained_violation_counts=count_retained_violations(violations),
        classes=scrape_summary.classes,
        class_values=scrape_summary.class_values,
    )
    stage_output.write_files(output_directory, summary)

    if missing_classes := [name for name in summary.classes if name not in summary.label_counts]:
        logger.warning(f"The model will lack the classes that no post has: {', '.join(missing_classes)}.")
    retained = {
        _VIOLATION_NAMES[rule]: count for rule, count in summary.retained_violation_counts.items() if count
    }
    logger.info(
        f"{summary.post_count:,} posts in the language {language} passed {check_count} checks"
        + (f" (kept {format_counts(retained)})." if retained else ".")
        + stage_output.format_dropped_rows(output_directory)
    )
