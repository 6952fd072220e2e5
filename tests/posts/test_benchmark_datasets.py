"""Public sentiment datasets parse in their original formats."""

import pytest

from moodvane.posts.readers.reader import read_posts
from moodvane.settings.data import ScrapeSettings
from tests.support.file_builders import build_tar, build_zip
from tests.support.reading import get_rows, read_sample


def test_sentiment140_original_format(tmp_path):
    line = '"{}","146781036{}","Mon Apr 06 22:19:45 PDT 2009","NO_QUERY","someone","{}"\n'.format
    content = (line(0, 1, "café shut, again") + line(2, 2, "so so")).encode("latin-1")
    result = read_sample(tmp_path, content + line(4, 3, "♫ yes").encode())
    assert get_rows(result) == [
        ("café shut, again", "negative"),
        ("so so", "neutral"),
        ("♫ yes", "positive"),
    ]
    assert get_rows(result, "id", "created_at")[0] == ("1467810361", "2009-04-07 05:19")


def test_us_airline_original_format(tmp_path):
    content = (
        "tweet_id,airline_sentiment,airline_sentiment_confidence,negativereason,airline,"
        "airline_sentiment_gold,name,retweet_count,text,tweet_coord,tweet_created,user_timezone\n"
        "570000000000000001,negative,0.68,Late,Delta,,someone,0,late again,,2015-02-24 11:35:52 -0800,\n"
    )
    assert get_rows(read_sample(tmp_path, content), "id", "text", "label", "asset", "created_at") == [
        ("570000000000000001", "late again", "negative", "Delta", "2015-02-24 19:35")
    ]


def test_imdb_original_format(tmp_path):
    files = {
        "aclImdb/train/pos/0_9.txt": "A joy.<br />See it.",
        "aclImdb/train/unsup/0_0.txt": "Hm.",
        "aclImdb/test/neg/0_2.txt": "Dull.",
        "aclImdb/train/urls_pos.txt": "no review",
        "aclImdb/imdb.vocab": "the",
    }
    assert get_rows(
        read_sample(tmp_path, build_tar(files), "aclImdb_v1.tar.gz"), "text", "label", "split"
    ) == [
        ("Dull.", "negative", "test"),
        ("A joy.<br />See it.", "positive", "train"),
        ("Hm.", None, "train"),
    ]


def test_treebank_keeps_parse_trees_and_masks_labels(tmp_path):
    files = {"trees/dev.txt": "(1 (2 a) (1 (0 dull) (2 film)))\n", "trees/train.txt": "(4 (4 Fine) (2 4))\n"}
    assert get_rows(read_sample(tmp_path, build_zip(files), "trees.zip"), "text", "label", "split") == [
        ("(X (X a) (X (X dull) (X film)))", "negative", "validation"),
        ("(X (X Fine) (X 4))", "positive", "train"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row_count"),
    [
        ("crypto-reddit.csv.gz", 562),
        ("crypto-tweets-2018.csv.gz", 77_493),
        ("finance-tweets.csv.gz", 11_931),
        ("imdb-10k.csv.gz", 10_000),
        ("sd4a.csv.gz", 35_112),
        ("sentiment140-100k.csv.gz", 100_000),
        ("sst-trees.tar.gz", 11_855),
        ("stocktwits-2020.csv.gz", 10_000),
        ("turkish-universities.csv.gz", 11_020),
        ("tweeteval.csv.gz", 61_849),
        ("us-airline.csv.gz", 14_640),
    ],
)
def test_public_datasets_parse_with_default_settings(shared, name, row_count):
    result = read_posts(shared / "data" / name, ScrapeSettings())
    assert result.posts.height + result.dropped.height == row_count
    assert set(result.dropped["reason"]) <= {"repeated"}
    merges_grades = name == "sst-trees.tar.gz"  # Its five grades become the three default classes.
    assert any(file.notes for file in result.files) == merges_grades
