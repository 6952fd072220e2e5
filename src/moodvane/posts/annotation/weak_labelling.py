"""Weak labelling of the posts that have no human label."""

from typing import Literal

import polars as pl
from rich.progress import track

from moodvane.errors import SettingsError
from moodvane.posts.annotation.labellers import EMOTICON_LABELLER, Labeller, remove_emoticons
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.splits import EXAMPLE_KEY
from moodvane.posts.stage_output import StageOutput
from moodvane.posts.stage_summaries import LabellerCoverage
from moodvane.settings.choices import Language
from moodvane.utils.logging import get_console

_BATCH_SIZE = 5_000
_COVERAGE_SAMPLE_SIZE = 20_000
_MIN_LABELS_TO_RESTRICT_CLASSES = 100


def apply_weak_labels(
    stage_output: StageOutput,
    labeller: Labeller,
    language: Language | Literal["auto"],
    *,
    allow_poor_coverage: bool,
) -> LabellerCoverage:
    """Label the posts that have no human label and no labelled duplicate, and return the coverage."""
    posts, label = stage_output.posts, pl.col("label")
    sample = posts["text"].gather_every(posts.height // _COVERAGE_SAMPLE_SIZE + 1)
    coverage = int(labeller.is_covered(sample).sum()) / len(sample)
    if not allow_poor_coverage:
        _validate_coverage(
            labeller, coverage, detect_main_language(sample) if language == "auto" else language
        )

    is_unlabelled = label.is_null().all().over(EXAMPLE_KEY)
    texts = posts.filter(is_unlabelled).select("text", "target").unique(maintain_order=True)
    predictions = _predict_in_batches(labeller, texts)
    human_classes = posts["label"].drop_nulls().unique()
    if len(human_classes) >= 2 and posts["label"].count() >= _MIN_LABELS_TO_RESTRICT_CLASSES:
        # A model could not be evaluated on a class that has no human label.
        predictions = predictions.filter(pl.col("weak_label").is_in(human_classes.implode()))

    gets_weak_label = is_unlabelled & pl.col("weak_label").is_not_null()
    stage_output.update_posts(
        posts.join(predictions, on=["text", "target"], nulls_equal=True, how="left", maintain_order="left")
        .with_columns(
            label=pl.when(gets_weak_label).then("weak_label").otherwise(label),
            origin=pl.when(gets_weak_label).then(pl.lit(labeller.name)).otherwise("origin"),
        )
        .drop("weak_label")
    )
    if labeller.name == EMOTICON_LABELLER:
        _remove_labelling_emoticons(stage_output)
    return LabellerCoverage(name=labeller.name, coverage=round(coverage, 4))


def _predict_in_batches(labeller: Labeller, texts: pl.DataFrame) -> pl.DataFrame:
    batches = list(texts.iter_slices(_BATCH_SIZE))
    progress = track(
        batches, "Labelling", console=get_console(), transient=True, disable=not get_console().is_terminal
    )
    results = [
        batch.with_columns(weak_label=labeller.predict_labels(batch["text"], batch["target"]))
        for batch in progress
    ]
    return pl.concat(
        [pl.DataFrame(schema={"text": pl.String, "target": pl.String, "weak_label": pl.String}), *results]
    )


def _remove_labelling_emoticons(stage_output: StageOutput) -> None:
    text = pl.when(origin=EMOTICON_LABELLER).then(remove_emoticons(pl.col("text"))).otherwise("text")
    stage_output.drop_rows(text == "", "nothing but emoticons")
    posts = stage_output.posts.with_columns(text=text)
    stage_output.update_posts(posts.with_columns(copy_key=compute_duplicate_keys(posts["text"])))


def _validate_coverage(labeller: Labeller, coverage: float, language: Language) -> None:
    if labeller.language not in (None, language):
        cause = f"It supports the language {labeller.language} and the posts are in {language}"
    elif coverage < labeller.min_coverage:
        cause = f"It requires {labeller.min_coverage:.0%}"
    else:
        return
    raise SettingsError(
        f"The labeller {labeller.name} does not cover these posts: its coverage is {coverage:.0%}. "
        f"{cause}, so its labels would be mostly noise. Label some posts (`moodvane label export`), "
        "or set `annotate.labeller` to `emoticons`, or to `model` with a bundle trained on similar posts. "
        "`annotate.allow_poor_coverage: true` disables this check."
    )
