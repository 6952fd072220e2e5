"""Aggregation of annotators' votes into one label per post."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError, SettingsError
from moodvane.posts.readers.file_discovery import LABELS_SUBDIRECTORY, is_collected_file
from moodvane.posts.readers.formats import prefix_errors
from moodvane.posts.readers.label_mapping import map_labels
from moodvane.posts.readers.reader import COLLECTED_FROM_X, ReadResult, read_posts
from moodvane.posts.schema import ANNOTATION_SCHEMA, OFF_TOPIC, VOTE_SCHEMA, conform_to_schema
from moodvane.posts.stage_output import StageOutput
from moodvane.settings.base import LABELS
from moodvane.settings.data import AnnotateSettings, ScrapeSettings

logger = logging.getLogger(__name__)

DISPUTED = "disputed"
_MIN_STABLE_ID_LENGTH = 12
_TEXT_SCHEMA = pl.Schema({"id": pl.String(), "text": pl.String()})


def resolve_labels(read_result: ReadResult, settings: AnnotateSettings) -> pl.DataFrame:
    """Return the posts with their consensus labels, as annotate does, without the disputed posts."""
    stage_output = StageOutput(read_result.posts)
    votes = label_ratings(read_result.votes, settings, read_result.classes)
    aggregate_votes(stage_output, votes, settings, read_result.classes)
    return stage_output.posts


def read_training_data(data_directory: Path, settings: ScrapeSettings) -> ReadResult:
    """Call `read_data`, without the posts collected from X unless `settings.train_on_x` is set.

    Raises:
        DataFormatError: All posts were collected from X.
    """
    read_result = read_data(data_directory, settings, exclude_x=not settings.train_on_x)
    if excluded_count := read_result.dropped.filter(reason=COLLECTED_FROM_X).height:
        message = (
            f"{excluded_count:,} posts collected from X are excluded from training and labelling, because "
            "X's terms forbid training on them. If your agreement allows it, set `scrape.train_on_x: true`."
        )
        if read_result.posts.is_empty():
            raise DataFormatError(f"{data_directory} has no other posts. {message}")
        logger.info(message)
    return read_result


def read_data(data_directory: Path, settings: ScrapeSettings, *, exclude_x: bool = False) -> ReadResult:
    """Read a workspace's data directory: the user's files, collected posts and imported annotations."""
    read_result = read_posts(
        data_directory,
        settings.require_columns([*settings.columns.values(), *settings.annotators]),
        exclude_x=exclude_x,
    )
    if (annotations := read_imported_annotations(data_directory)).is_empty():
        return read_result
    with prefix_errors(str(data_directory / LABELS_SUBDIRECTORY)):
        annotations = _map_outdated_labels(annotations, settings)
    posts, votes, unmatched = _merge_imported_annotations(read_result.posts, read_result.votes, annotations)
    unmatched = unmatched.with_columns(reason=pl.lit("imported labels without a post"))
    return replace(
        read_result,
        posts=posts,
        votes=votes,
        dropped=pl.concat([read_result.dropped, unmatched], how="diagonal"),
    )


def read_imported_annotations(data_directory: Path) -> pl.DataFrame:
    """Read all annotations that `label import` stored, oldest first.

    The text of a collected post is stored only in its collection, and is null if that no longer has it.
    """
    files = sorted((data_directory / LABELS_SUBDIRECTORY).glob("[!.]*.parquet"))
    frames = (conform_to_schema(pl.read_parquet(file, glob=False), ANNOTATION_SCHEMA) for file in files)
    annotations = pl.concat([ANNOTATION_SCHEMA.to_frame(), *frames])
    if not annotations["text"].has_nulls():
        return annotations
    texts = annotations.select("id").join(
        read_collected_texts(data_directory), on="id", how="left", maintain_order="left"
    )
    return annotations.with_columns(pl.col("text").fill_null(texts["text"]))


def read_collected_texts(data_directory: Path) -> pl.DataFrame:
    """Read the `id` and `text` of the collected posts below `data_directory`."""
    files = filter(is_collected_file, sorted(data_directory.rglob("[!.]*.parquet")))
    frames = (conform_to_schema(pl.read_parquet(file, glob=False), _TEXT_SCHEMA) for file in files)
    posts = pl.concat([_TEXT_SCHEMA.to_frame(), *frames]).unique("id", keep="first")
    return posts.with_columns(pl.col("text").str.strip_chars())


def label_ratings(
    votes: pl.DataFrame, settings: AnnotateSettings, classes: Sequence[str] = ()
) -> pl.DataFrame:
    """Fill each vote's missing label from its rating."""
    ratings, (low, high) = votes["rating"].drop_nulls().to_list(), settings.neutral_ratings
    if ratings and set(classes or LABELS) != set(LABELS):
        raise SettingsError(
            f"Ratings give the classes {', '.join(LABELS)}, but `scrape.classes` is {', '.join(classes)}. "
            "Read them as votes for classes with `scrape.columns: {votes: NAME}`, or ignore them with "
            "`scrape.columns: {ratings: null}`."
        )
    if ratings and min(ratings) > low:
        raise SettingsError(
            f"The ratings range from {min(ratings):g} to {max(ratings):g}, so none is negative with "
            f"`annotate.neutral_ratings: [{low:g}, {high:g}]`. Set it to the middle of the rating scale, "
            "such as [2.5, 3.5] for 1 to 5."
        )
    return votes.with_columns(pl.col("label").fill_null(_map_rating_to_label(pl.col("rating"), settings)))


def aggregate_votes(
    stage_output: StageOutput, votes: pl.DataFrame, settings: AnnotateSettings, classes: Sequence[str] = ()
) -> None:
    """Set the consensus label of each post with votes, and drop disputed and off-topic posts."""
    label, vote_fraction = pl.col("label"), pl.col("count") / pl.col("count").sum().over("id")
    has_off_topic_votes = OFF_TOPIC not in classes and OFF_TOPIC in votes["label"]
    if has_off_topic_votes and not settings.drop_off_topic:
        if "neutral" not in (classes or LABELS):
            raise SettingsError(
                "`annotate.drop_off_topic: false` labels off-topic posts neutral, which is not in "
                f"`scrape.classes`: {', '.join(classes)}. Map them to a class with `scrape.labels`."
            )
        votes = votes.with_columns(label.replace(OFF_TOPIC, "neutral"))
    counts = votes.group_by("id", "label").agg(count=pl.len())
    winners = counts.filter(vote_fraction == 1 if settings.consensus == "unanimous" else vote_fraction > 0.5)
    consensus = votes.group_by("id").agg(pl.col("rating").mean()).join(winners, on="id", how="left")
    mean_rating_label = (
        _map_rating_to_label(pl.col("rating"), settings) if settings.consensus == "majority" else None
    )
    consensus = consensus.select("id", label=pl.coalesce(mean_rating_label, label))
    disputed_ids = consensus.filter(label.is_null())["id"]
    consensus = consensus.with_columns(label.fill_null(DISPUTED))
    stage_output.update_posts(stage_output.posts.update(consensus, on="id", maintain_order="left"))
    stage_output.drop_rows(pl.col("id").is_in(disputed_ids.implode()), DISPUTED)
    if OFF_TOPIC not in classes:
        stage_output.drop_rows(label == OFF_TOPIC, OFF_TOPIC)


def list_disputed_posts(stage_output: StageOutput, votes: pl.DataFrame) -> pl.DataFrame:
    """Return the disputed posts with their votes in `cast`, and an empty `label` for adjudication."""
    vote = pl.concat_str("annotator", "label", separator=": ", ignore_nulls=True)
    disputed = stage_output.dropped.filter(pl.col("reason") == DISPUTED).select("id", "text", "target")
    if not stage_output.dropped["target"].count():
        disputed = disputed.drop("target")
    joined_votes = (
        votes.join(disputed, on="id", how="semi", maintain_order="left")
        .group_by("id")
        .agg(cast=vote.str.join(", "))
    )
    return disputed.join(joined_votes, on="id", maintain_order="left").with_columns(
        label=pl.lit(None, pl.String)
    )


def _map_outdated_labels(annotations: pl.DataFrame, settings: ScrapeSettings) -> pl.DataFrame:
    """Map the labels that were imported under other classes, as those of a file are."""
    is_current = annotations["label"].is_in([*(settings.classes or LABELS), OFF_TOPIC]).fill_null(True)
    outdated_labels = annotations["label"].set(is_current, None)
    mapped_labels = map_labels(outdated_labels, annotations["text"], settings.labels, settings.classes)
    return annotations.with_columns(annotations["label"].zip_with(is_current, mapped_labels))


def _merge_imported_annotations(
    posts: pl.DataFrame, votes: pl.DataFrame, annotations: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return `posts`, `votes` with annotations replacing earlier ones, and the unmatched annotations.

    An annotation also applies to labelled posts with the same text and target, which would otherwise
    contradict it. The label of an annotated post is no longer model-made.
    """
    annotations = (
        annotations.drop_nulls("label")
        .with_row_index("annotation_index")
        .with_columns(pl.col("text").str.strip_chars())
    )
    candidates = posts.select("text", "target", post="id", labelled=pl.col("label").is_not_null())
    same_id = pl.col("id").eq_missing(pl.col("post"))
    by_text = annotations.join(
        candidates, on=["text", "target"], nulls_equal=True, maintain_order="left_right"
    ).filter(
        same_id
        | pl.col("labelled")
        | (~same_id.any().over("annotation_index") & pl.col("annotation_index").is_first_distinct())
    )
    # A short id is a row number, which may since have been reassigned to another post.
    remaining = annotations.join(by_text, on="annotation_index", how="anti").filter(
        pl.col("id").str.len_chars() >= _MIN_STABLE_ID_LENGTH
    )
    by_id = remaining.join(
        candidates, left_on=["id", "target"], right_on=["post", "target"], nulls_equal=True, coalesce=False
    )
    matched = pl.concat([by_text, by_id], how="diagonal").sort("annotation_index", "post")
    current = matched.filter(pl.col("round").fill_null(0).rank("dense", descending=True).over("post") == 1)
    latest = current.unique(["post", "annotator"], keep="last", maintain_order=True).with_columns(id="post")
    retained_votes = votes.join(latest, on="id", how="anti", maintain_order="left")
    unmatched = annotations.join(matched, on="annotation_index", how="anti", maintain_order="left")
    posts = posts.with_columns(pl.when(~pl.col("id").is_in(latest["id"].implode())).then("label_origin"))
    votes = pl.concat([retained_votes, conform_to_schema(latest, VOTE_SCHEMA)])
    return posts, votes, unmatched.select("id", "label")


def _map_rating_to_label(rating: pl.Expr, settings: AnnotateSettings) -> pl.Expr:
    low, high = settings.neutral_ratings
    negative = pl.when(rating <= low).then(pl.lit("negative"))
    return negative.when(rating >= high).then(pl.lit("positive")).when(rating < high).then(pl.lit("neutral"))
