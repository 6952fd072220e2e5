"""The scrape and annotate stages, from a data directory to one label per post."""

import json

import polars as pl
import pytest

from moodvane.errors import MoodvaneError
from moodvane.posts.annotation.labellers import create_vader_labeller
from moodvane.settings.data import AnnotateSettings, ScrapeSettings
from moodvane.stages.annotate import annotate
from moodvane.stages.scrape import scrape
from moodvane.utils.atomic_io import hash_files, read_json
from tests.support.bundles import generate_posts
from tests.support.reading import write_sample

VOTES = {
    "all agree": ["pos", "pos", "pos"],
    "two agree": ["neg", "neg", "neutral"],
    "=none agree": ["pos", "neg", "neutral"],
    "an advert": ["spam", "spam", "spam"],
}
WIDE_CSV = "text,annotator_1,annotator_2,annotator_3\n" + "".join(
    f"{text},{','.join(votes)}\n" for text, votes in VOTES.items()
)
VOTE_FORMATS = {
    "column per annotator": {"a.csv": WIDE_CSV},
    "row per vote": {
        "a.csv": "text,rater,label\n"
        + "".join(
            f"{text},{index},{vote}\n" for text, votes in VOTES.items() for index, vote in enumerate(votes)
        )
    },
    "file per annotator": {
        f"{index}.csv": "text,label\n" + "".join(f"{text},{votes[index]}\n" for text, votes in VOTES.items())
        for index in range(3)
    },
    "vote list": {"a.json": json.dumps([{"text": text, "votes": votes} for text, votes in VOTES.items()])},
}
TURKISH_CSV = "text\nbugün hisse çok kötü\nbu şirket gerçekten harika\nyine düşüş var ama sorun değil\n"


class AnnotateRun:
    def __init__(self, directory, files, language="auto", **settings):
        for name, content in ({"a.csv": files} if isinstance(files, str) else files).items():
            write_sample(directory / "data", content, name)
        self.output = directory / "annotate"
        scrape(directory / "data", directory / "scrape", ScrapeSettings())
        annotate(directory / "scrape", self.output, AnnotateSettings(**settings), language)
        self.posts = pl.read_parquet(self.output / "posts.parquet")
        self.labels = dict(self.posts.select("text", "label").rows())
        self.dropped = dict(pl.read_parquet(self.output / "dropped.parquet").select("text", "reason").rows())
        self.summary = read_json(self.output / "summary.json")


@pytest.mark.parametrize("vote_format", VOTE_FORMATS)
def test_majority_consensus_is_independent_of_vote_format(tmp_path, vote_format):
    result = AnnotateRun(tmp_path, VOTE_FORMATS[vote_format])
    assert result.labels == {"all agree": "positive", "two agree": "negative"}
    assert result.dropped == {"=none agree": "disputed", "an advert": "off-topic"}
    metrics = result.summary["agreement"]
    assert (metrics["votes"], metrics["unanimous"]) == (12, 0.5)
    assert metrics["krippendorff_alpha"] == pytest.approx(1 - 5 / (106 / 11), abs=1e-4)
    assert (metrics["cohen_kappa"] is None) == (vote_format == "vote list")


def test_unanimous_consensus_lists_disputed_posts(tmp_path):
    result = AnnotateRun(tmp_path, WIDE_CSV, consensus="unanimous")
    assert result.labels == {"all agree": "positive"}
    assert pl.read_csv(result.output / "disputed.csv").select("text", "cast").rows() == [
        ("two agree", "annotator_1: negative, annotator_2: negative, annotator_3: neutral"),
        ("'=none agree", "annotator_1: positive, annotator_2: negative, annotator_3: neutral"),
    ]


def test_drop_neutral_and_drop_off_topic_settings(tmp_path):
    content = "text,label\nup,pos\nflat,neutral\nadvert,irrelevant\n"
    assert AnnotateRun(tmp_path, content, drop_neutral=True).dropped == {
        "flat": "neutral",
        "advert": "off-topic",
    }
    assert AnnotateRun(tmp_path, content, drop_off_topic=False).labels["advert"] == "neutral"


def test_ratings_are_aggregated_by_mean(tmp_path):
    result = AnnotateRun(tmp_path, 'text,ratings\nup,"[0, 1]"\nflat,"[-2, 2, 1]"\ndown,"[-4, 0, 0]"\n')
    assert result.labels == {"up": "positive", "flat": "neutral", "down": "negative"}


def test_other_rating_scale_requires_neutral_ratings(tmp_path):
    stars = "text,ratings\nup,5;4\nflat,3;3\ndown,1;2\n"
    with pytest.raises(MoodvaneError, match=r"range from 1 to 5.*neutral_ratings"):
        AnnotateRun(tmp_path, stars)
    labels = AnnotateRun(tmp_path, stars, neutral_ratings=(2.5, 3.5)).labels
    assert labels == {"up": "positive", "flat": "neutral", "down": "negative"}


def test_repeated_rows_do_not_count_as_agreement(tmp_path):
    result = AnnotateRun(tmp_path, "id,text,label\n1,up,pos\n1,up,pos\n2,down,neg\n")
    assert result.summary["agreement"] is None
    assert result.summary["earlier"]["scrape"]["dropped"] == {"repeated": 1}


def test_imported_label_overrides_file_votes_and_resolves_dispute(tmp_path):
    (tmp_path / "data/labels").mkdir(parents=True)
    annotations = {
        "id": "x",
        "text": ["all agree", "=none agree", "gone"],
        "label": "neutral",
        "annotator": "me",
    }
    pl.DataFrame(annotations).write_parquet(tmp_path / "data/labels/1.parquet")
    result = AnnotateRun(tmp_path, WIDE_CSV)
    assert result.labels == {"all agree": "neutral", "two agree": "negative", "=none agree": "neutral"}
    assert result.summary["earlier"]["scrape"]["dropped"] == {"imported labels without a post": 1}


def test_recheck_replaces_first_annotation(tmp_path):
    (tmp_path / "data/labels").mkdir(parents=True)
    annotations = {"text": "up", "label": ["negative", "positive"], "annotator": ["a", "b"], "round": [0, 1]}
    pl.DataFrame(annotations).write_parquet(tmp_path / "data/labels/1.parquet")
    assert AnnotateRun(tmp_path, "text\nup\n").labels == {"up": "positive"}


def test_scrape_rejects_missing_column(tmp_path):
    write_sample(tmp_path / "data", "text,Mood\nup,pos\n")
    with pytest.raises(MoodvaneError, match=r"no column 'Mod'\. Did you mean Mood"):
        scrape(tmp_path / "data", tmp_path / "out", ScrapeSettings(columns={"label": "Mod"}))


def test_annotate_output_is_deterministic(tmp_path):
    first, second = (AnnotateRun(tmp_path / name, VOTE_FORMATS["file per annotator"]) for name in "ab")
    assert hash_files(first.output) == hash_files(second.output)


def test_vader_labels_only_posts_without_human_label(tmp_path):
    content = (
        "text,label\ngreat news,neg\nRT @a: great news,\nwhat a great day,\nan awful loss,\nthe chart,\n"
    )
    result = AnnotateRun(tmp_path, content, labeller="vader")
    assert result.posts.select("label", "origin").rows() == [
        ("negative", "person"),
        (None, None),
        ("positive", "vader"),
        ("negative", "vader"),
        ("neutral", "vader"),
    ]
    strict = AnnotateRun(tmp_path, content, labeller="vader", vader_threshold=0.7)
    assert strict.labels["what a great day"] == "neutral"


def test_vader_truncates_long_text():
    texts = pl.Series(["good".ljust(3_000) + "awful " * 5, "good " + "awful " * 5])
    assert create_vader_labeller(0.05).predict_labels(texts).to_list() == ["positive", "negative"]


def test_vader_rejects_turkish_unless_poor_coverage_is_allowed(tmp_path):
    with pytest.raises(MoodvaneError, match=r"coverage is 0%.*in tr.*label export.*allow_poor_coverage"):
        AnnotateRun(tmp_path, TURKISH_CSV, labeller="vader")
    result = AnnotateRun(tmp_path, TURKISH_CSV, labeller="vader", allow_poor_coverage=True)
    assert result.summary["labeller"] == {"name": "vader", "coverage": 0}
    assert result.summary["origins"] == {"vader": 3}


def test_emoticon_labeller_removes_emoticons_from_text(tmp_path):
    content = "text\nyükseliş :)\n😢 düşüş\nboth :) :(\nsee https://example.com\n:D\n"
    result = AnnotateRun(tmp_path, content, labeller="emoticons")
    assert result.labels == {
        "yükseliş": "positive",
        "düşüş": "negative",
        "both :) :(": None,
        "see https://example.com": None,
    }
    assert result.dropped == {":D": "nothing but emoticons"}


def test_model_labeller_requires_confidence_and_matching_language(tmp_path, bundle):
    expected = generate_posts(40, seed=5)
    content = expected.select("text").write_csv() + "the market is\n"
    result = AnnotateRun(tmp_path, content, labeller="model", model=str(bundle), min_confidence=0.9)
    assert result.posts["label"].to_list() == [*expected["label"], None]
    assert result.posts["origin"][0].startswith("model ")
    with pytest.raises(MoodvaneError, match="does not cover"):
        AnnotateRun(tmp_path, TURKISH_CSV, labeller="model", model=str(bundle))
