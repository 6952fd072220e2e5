"""Posts collected from X are scored, but reach no training or labelling without `scrape.train_on_x`."""

from pathlib import Path

import polars as pl
import pytest

from moodvane.collection.collect import collect_posts
from moodvane.collection.purge import COLLECTED_DIRECTORY
from moodvane.errors import DataFormatError
from moodvane.posts.annotation.votes import read_data
from moodvane.posts.readers.reader import stream_posts
from moodvane.posts.stage_summaries import ScrapeSummary
from moodvane.settings.data import ScrapeSettings
from moodvane.stages.scrape import scrape
from tests.support.platforms import TEN_MINUTES, generate_texts
from tests.support.servers import run_cli

DATA_DIRECTORY, OUTPUT_DIRECTORY = Path("data"), Path("scraped")


@pytest.fixture(autouse=True)
def collection(platforms, in_tmp):
    platforms.publish_posts(generate_texts(3, "#btc quokka"), TEN_MINUTES)
    collect_posts(COLLECTED_DIRECTORY, platforms.build_settings("x"))


@pytest.mark.parametrize("is_moved", [False, True])
def test_scrape_counts_x_posts_and_stores_none(platforms, is_moved):
    if is_moved:
        COLLECTED_DIRECTORY.rename("data/archive")
    platforms.publish_posts(["#eth is up"], TEN_MINUTES)
    collect_posts(COLLECTED_DIRECTORY, platforms.build_settings("mastodon", terms=["#eth"]))
    Path("data/own.csv").write_text("text,label,source\nlicensed post,positive,x\n")

    scrape(DATA_DIRECTORY, OUTPUT_DIRECTORY, ScrapeSettings())
    summary = ScrapeSummary.read(OUTPUT_DIRECTORY)
    assert (summary.row_count, summary.post_count, summary.dropped_counts) == (5, 2, {"collected from X": 3})
    assert not any(
        "quokka" in str(pl.read_parquet(path).rows()) for path in OUTPUT_DIRECTORY.glob("*.parquet")
    )

    scrape(DATA_DIRECTORY, OUTPUT_DIRECTORY, ScrapeSettings(train_on_x=True))
    assert ScrapeSummary.read(OUTPUT_DIRECTORY).post_count == 5


def test_label_export_omits_x_posts():
    Path("data/own.csv").write_text("text\nan unlabelled post\n")
    assert "3 posts collected from X are excluded" in run_cli("label", "export", "batch.csv").output
    assert pl.read_csv("batch.csv")["text"].to_list() == ["an unlabelled post"]


def test_only_x_posts_can_be_scored_but_not_trained_on():
    with pytest.raises(DataFormatError, match=r"no other posts.*scrape\.train_on_x"):
        scrape(DATA_DIRECTORY, OUTPUT_DIRECTORY, ScrapeSettings())
    assert read_data(DATA_DIRECTORY, ScrapeSettings()).posts.height == 3
    assert pl.concat(stream_posts(DATA_DIRECTORY, ScrapeSettings())).height == 3
