"""Scrape, annotate and the Great Expectations suite together."""

import re
from datetime import UTC, datetime

import polars as pl
import pytest

from moodvane.errors import MoodvaneError
from moodvane.posts.language_detection import detect_languages, detect_main_language
from moodvane.settings.data import AnnotateSettings, ScrapeSettings, ValidateSettings
from moodvane.stages.annotate import annotate
from moodvane.stages.scrape import scrape
from moodvane.stages.validate import validate
from moodvane.utils.atomic_io import read_json
from tests.support.bundles import generate_posts
from tests.support.reading import write_sample

POSTS = generate_posts(90)
TEXT, LABEL, ROW_INDEX = pl.col("text"), pl.col("label"), pl.int_range(pl.len())
FLIPPED = POSTS.with_columns(
    LABEL.replace({"positive": "negative", "negative": "positive"}), id="x" + pl.col("id")
)
FUTURE = (
    pl.when(ROW_INDEX == 7).then(datetime(2999, 1, 1, tzinfo=UTC)).otherwise("created_at").alias("created_at")
)
TURKISH = pl.format("bu hisse {} gündür çok kötü", ROW_INDEX)


def run_validation(directory, posts, language="auto", **settings):
    write_sample(directory / "data", posts.write_csv())
    scrape(directory / "data", directory / "scrape", ScrapeSettings())
    annotate(directory / "scrape", directory / "annotate", AnnotateSettings(), language)
    validate(
        directory / "annotate", directory / "out", directory / "docs", ValidateSettings(**settings), language
    )
    return read_json(directory / "out/summary.json")


def replace_first_texts(count, text):
    return POSTS.with_columns(text=pl.when(count > ROW_INDEX).then(text).otherwise(TEXT))


INVALID_DATASETS = {
    "a header and no rows": (POSTS.clear(), "There are no posts"),
    "no labels": (POSTS.drop("label"), "No post has a label.*label export"),
    "one class": (POSTS.filter(label="positive"), "only one class, positive"),
    "a small class": (
        POSTS.filter((LABEL != "neutral") | (ROW_INDEX.over("label") < 2)),
        "too small to split.*2 neutral",
    ),
    "conflicts": (pl.concat([POSTS, FLIPPED.head(20)]), "same text as a post with a different label"),
    "another language": (replace_first_texts(45, TURKISH), r"45 of \d+ rows are not in the language en"),
    "garbled": (
        replace_first_texts(9, TEXT + " " + "düşüş".encode().decode("cp1252")),
        "9 of 90 rows are garbled",
    ),
    "future": (
        POSTS.with_columns(FUTURE),
        "1 of 90 rows are dated in the future.*\n    id '0-7', 2999-01-01",
    ),
    "blanks": (replace_first_texts(30, pl.lit("")), "30 of 90 rows are blank or malformed"),
}


@pytest.mark.parametrize("case_name", INVALID_DATASETS)
def test_invalid_dataset_fails_with_descriptive_error(tmp_path, case_name):
    posts, expected_message = INVALID_DATASETS[case_name]
    with pytest.raises(MoodvaneError, match=expected_message) as failure:
        run_validation(tmp_path, posts, "en")
    assert str(failure.value).count("\n- ") == 1
    assert (tmp_path / "docs/index.html").exists()
    assert not (tmp_path / "out/posts.parquet").exists()


def test_failing_rows_are_escaped_and_data_docs_are_self_contained(tmp_path):
    with pytest.raises(MoodvaneError, match=r"failures\.csv"):
        run_validation(
            tmp_path,
            replace_first_texts(8, pl.format("=1+{} <script>up</script>", ROW_INDEX)).with_columns(FUTURE),
        )
    failures = pl.read_csv(tmp_path / "docs/failures.csv").select("id", "text", "check")
    assert failures.rows() == [("0-7", "'=1+7 <script>up</script>", "future")]
    for page in (tmp_path / "docs").rglob("*.html"):
        assert not re.search(r"""<script|(src=|url\()["']?http|<link[^>]*http""", page.read_text("utf-8"))


def test_violations_within_limits_are_dropped_and_counted(tmp_path):
    conflict = FLIPPED.filter(LABEL != "neutral").tail(1)
    summary = run_validation(
        tmp_path, pl.concat([replace_first_texts(3, pl.lit("")), POSTS.tail(4), conflict])
    )
    assert summary["earlier"]["scrape"]["dropped"] == {"blank": 3, "repeated": 4}
    assert summary["dropped"] == {"contradicted by a duplicate": 2}
    assert (summary["posts"], summary["language"]) == (86, "en")
    assert set(pl.read_parquet(tmp_path / "out/dropped.parquet")["text"]) == set(conflict["text"])


def test_given_test_rows_are_not_dropped_for_label_conflicts(tmp_path):
    test = FLIPPED.filter(LABEL != "neutral").head(20).with_columns(split=pl.lit("test"))
    assert run_validation(tmp_path, pl.concat([POSTS, test], how="diagonal"))["posts"] == 110


def test_relaxed_settings_drop_rows_instead_of_failing(tmp_path):
    posts = replace_first_texts(30, TURKISH).with_columns(FUTURE)
    summary = run_validation(tmp_path, posts, drop_other_languages=True, max_future=0.05)
    assert summary["dropped"] == {"dated in the future": 1, "in another language": 29}


def test_language_detection_returns_none_when_undetermined():
    texts = {
        "this is going to the moon": "en",
        "BUGÜN BORSA ÇOK KÖTÜ": "tr",
        "bence cok iyi degil": "tr",
        "das ist heute nicht gut": "other",
        "биткоин растёт сегодня": "other",
        "$BTC 🚀 https://example.com/the/and": None,
    }
    assert detect_languages(pl.Series(list(texts))).to_list() == list(texts.values())
    assert detect_main_language(pl.Series(list(texts))) == "tr"
