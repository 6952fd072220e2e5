import polars as pl
import pytest

from moodvane.posts.stage_output import StageOutput
from moodvane.posts.stage_summaries import AnnotateSummary, PreprocessSummary, ScrapeSummary, read_summaries
from moodvane.settings.data import ScrapeSettings
from moodvane.stages.scrape import scrape
from tests.support.bundles import generate_posts, preprocess_posts

POSTS = pl.DataFrame({"id": ["1", "2", "3"]})
STORED_KEYS = {
    "scrape": "rows files has_split_column classes class_values label_mapping",
    "annotate": "labels origins agreement labeller",
    "validate": "language labels checks kept classes class_values",
    "preprocess": "language labels class_values method folds copies parses data_hash weak_labels origins "
    "uses_targets counts classes unlabelled test_copies",
}


def test_rows_cannot_be_removed_without_a_record():
    stage_output = StageOutput(POSTS)
    with pytest.raises(AttributeError):
        stage_output.posts = POSTS.head(1)
    with pytest.raises(ValueError, match="must have 3 rows, got 1"):
        stage_output.update_posts(POSTS.head(1))


def test_drop_rows_records_one_reason_per_post():
    stage_output, reasons = StageOutput(POSTS), pl.Series(["late", None, "early"])
    stage_output.drop_rows(reasons.is_not_null(), reasons)
    assert stage_output.posts.rows() == [("2",)]
    assert stage_output.dropped.rows() == [("1", "late"), ("3", "early")]


def test_summaries_keep_their_stored_keys_and_are_readable_downstream(tmp_path):
    directory, _ = preprocess_posts(generate_posts(120), tmp_path)
    assert {stage: list(summary) for stage, summary in read_summaries(directory).items()} == {
        stage: ["stage", "posts", "dropped", *keys.split()] for stage, keys in STORED_KEYS.items()
    }
    assert ScrapeSummary.read(directory).row_count == 120
    assert not ScrapeSummary.read(directory).has_split_column
    assert AnnotateSummary.read(directory).origin_counts == {"person": 120}
    assert sum(PreprocessSummary.read(directory).split_counts.values()) == 120


@pytest.mark.parametrize(
    ("column", "value", "column_mapping", "expected"),
    [
        ("Split", "train", {}, True),
        ("partition", "test", {}, True),
        ("split", "train", {"split": None}, False),
        ("split", "", {}, False),
    ],
)
def test_summary_reports_only_split_column_that_is_used(column, value, column_mapping, expected, tmp_path):
    (tmp_path / "data").mkdir()
    generate_posts(10).with_columns(pl.lit(value).alias(column)).write_csv(tmp_path / "data" / "posts.csv")
    scrape(tmp_path / "data", tmp_path / "scrape", ScrapeSettings(columns=column_mapping))
    assert ScrapeSummary.read(tmp_path / "scrape").has_split_column == expected
