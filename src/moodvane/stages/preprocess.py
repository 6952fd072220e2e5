"""Stage 4: split the posts, store the test split separately, and tokenize the other splits."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.preprocessed_dataset import get_tokens_path, mark_targets
from moodvane.posts.split_filtering import extract_test_posts, select_posts
from moodvane.posts.split_statistics import (
    count_classes,
    count_leaked_test_posts,
    has_weak_evaluation_labels,
    log_split_warnings,
)
from moodvane.posts.splits import EXAMPLE_KEY, IS_LABELLED
from moodvane.posts.stage_output import POSTS_FILE, StageOutput, count_values, format_counts, write_parquet
from moodvane.posts.stage_summaries import PreprocessSummary, ValidateSummary
from moodvane.posts.targets import MarkedText
from moodvane.settings.choices import Language
from moodvane.settings.text import PreprocessSettings, RecipeName
from moodvane.text.tokenization.bracketed_parses import OPEN, read_parse
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.utils.atomic_io import hash_files
from moodvane.utils.logging import log_progress

logger = logging.getLogger(__name__)

_BATCH_SIZE = 20_000


def preprocess(
    validate_directory: Path,
    output_directory: Path,
    test_directory: Path,
    settings: PreprocessSettings,
    recipes: Sequence[RecipeName],
) -> None:
    """Write the test posts only to `test_directory`, so that a stage without it cannot train on them."""
    stage_output = StageOutput.from_upstream(validate_directory)
    validate_summary = ValidateSummary.read(validate_directory)
    language, class_values = validate_summary.language, validate_summary.class_values
    duplicate_count = stage_output.posts.height - stage_output.posts.n_unique(EXAMPLE_KEY)
    parse_count = _count_parses(stage_output.posts)
    labels = select_posts(stage_output, settings, validate_summary.classes)
    all_posts = stage_output.posts

    write_parquet(extract_test_posts(stage_output), test_directory / POSTS_FILE)
    write_parquet(stage_output.posts, output_directory / POSTS_FILE)
    texts = mark_targets(stage_output.posts)
    is_marked = pl.Series([isinstance(text, MarkedText) for text in texts])
    is_trained_on = stage_output.posts.select(IS_LABELLED & (pl.col("split") == "train")).to_series()
    for recipe in dict.fromkeys(recipes):
        tokens = _tokenize_texts(texts, recipe, language)
        write_parquet(tokens, get_tokens_path(output_directory, recipe))

    class_counts = count_classes(all_posts)
    summary = PreprocessSummary(
        post_count=stage_output.posts.height,
        dropped_counts=stage_output.dropped_counts,
        language=language,
        labels=labels,
        class_values=tuple(class_values[label] for label in labels) if class_values else (),
        split_method=settings.split.method,
        fold_count=settings.split.fold_count,
        duplicate_count=duplicate_count,
        parse_count=parse_count,
        data_hash=hash_files(output_directory / POSTS_FILE),
        weak_labels=has_weak_evaluation_labels(all_posts),
        origin_counts=count_values(stage_output.posts["origin"].filter(is_trained_on)),
        uses_targets=(is_marked & is_trained_on).any(),
        split_counts={split: sum(counts.values()) for split, counts in class_counts.items()},
        class_counts=class_counts,
        unlabelled_count=all_posts["label"].null_count(),
        leaked_test_count=count_leaked_test_posts(all_posts),
    )
    stage_output.write_files(output_directory, summary)

    dropped_rows = stage_output.format_dropped_rows(output_directory)
    logger.info(f"Labelled posts: {format_counts(summary.split_counts)}.{dropped_rows}")
    if parse_count:
        logger.info(
            f"{parse_count:,} posts are bracketed parses. Tree networks use their structure; "
            "other models use only their words."
        )
    if unmentioned_count := stage_output.posts["target"].filter(~is_marked).count():
        logger.warning(
            f"{unmentioned_count:,} posts do not mention their `target`, so their label applies to the whole "
            "text. Write each target as its text does."
        )
    log_split_warnings(summary)


def _count_parses(posts: pl.DataFrame) -> int:
    """Count the bracketed parses. A malformed one is an error, as its node labels would become tokens."""
    bracketed = posts.filter(pl.col("text").str.strip_chars_start().str.starts_with(OPEN))
    malformed_ids = [
        post_id for post_id, text in bracketed.select("id", "text").iter_rows() if read_parse(text) is None
    ]
    parse_count = bracketed.height - len(malformed_ids)
    if malformed_ids and parse_count > posts.height / 2:
        raise DataFormatError(
            f"Most posts are bracketed parses, but {len(malformed_ids):,} are malformed, starting with id "
            f"{malformed_ids[0]!r}. Brackets must be balanced and each word labelled, as in `(S (NN word))`."
        )
    return parse_count


def _tokenize_texts(texts: Sequence[str], recipe: RecipeName, language: Language) -> pl.DataFrame:
    """Tokenize `texts` via joined strings, which Polars splits much faster than it converts Python lists."""
    tokenize = get_tokenizer(recipe, language)
    batches = []
    for start in range(0, len(texts), _BATCH_SIZE):
        log_progress(f"{recipe} recipe: {start:,} of {len(texts):,} posts")
        batch_texts = texts[start : start + _BATCH_SIZE]
        batches.append(pl.Series("tokens", ["\0".join(tokenize(text)) for text in batch_texts]))
    joined_tokens = pl.col("tokens")
    tokens = pl.when(joined_tokens != "").then(joined_tokens.str.split("\0")).otherwise([])
    return pl.concat(batches).to_frame().select(tokens=tokens)
