"""Reading, votes and weak labels with the user's own classes."""

import polars as pl
import pytest

from moodvane.errors import DataFormatError, SettingsError
from moodvane.posts.annotation.labellers import adapt_to_classes, create_vader_labeller
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.readers.label_mapping import resolve_label_values
from moodvane.settings.data import AnnotateSettings, ScrapeSettings
from moodvane.settings.loading import parse_settings
from tests.support.reading import read_sample, write_sample
from tests.support.servers import run_cli

GRADES = ["very negative", "negative", "neutral", "positive", "very positive"]


def build_csv(labels):
    return "text,label\n" + "".join(f"post {index},{label}\n" for index, label in enumerate(labels))


@pytest.mark.parametrize(
    "classes",
    [
        GRADES,
        ["bullish", "bearish", "spam"],
        ["A+", "A", "A-", "a"],
        ["-1", "0", "+1"],
        ["か", "が", "😀", "😡", "दिल", "दल"],
        ["disputed", "off-topic", "unlabelled", "NA", "null", "?", "score", "label"],
    ],
)
def test_each_class_is_read_as_itself(tmp_path, classes):
    result = read_sample(tmp_path, build_csv(classes), classes=classes)
    assert resolve_labels(result, AnnotateSettings())["label"].to_list() == classes
    assert not result.files[0].notes


def test_values_match_classes_by_case_and_separator_only():
    values = ["Very_Good", "__label__very-good", "1.0", "A-", "very positive", "pos", "spam", "n/a", "bad"]
    assert resolve_label_values(values, {"BAD": "1"}, ["very good", "1", "A+", "positive"]) == {
        "Very_Good": "very good",
        "__label__very-good": "very good",
        "1.0": "1",
        "pos": "positive",
        "spam": "off-topic",
        "n/a": None,
        "bad": "1",
    }


def test_unknown_label_error_offers_classes(tmp_path):
    with pytest.raises(DataFormatError, match="--classes 'joy,mild anger'"):
        read_sample(tmp_path, build_csv(["mild anger", "joy"]))
    with pytest.raises(DataFormatError, match=r"(?s)'fear'.*Map each to joy, anger, off-topic.*--classes"):
        read_sample(tmp_path, build_csv(["fear", "joy"]), classes=["joy", "anger"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("posts.csv", build_csv(GRADES)),
        ("train.txt", "".join(f"({grade} (2 film) (2 {grade}))\n" for grade in range(5))),
    ],
)
def test_grades_are_merged_with_a_note_unless_they_are_classes(tmp_path, name, content):
    path = write_sample(tmp_path, content, name)
    output = run_cli("inspect", path).output
    assert "'very negative' were merged into negative (--classes" in output
    assert "2 negative, 1 neutral, 2 positive" in output
    output = run_cli("inspect", path, "--classes", ", ".join(GRADES)).output
    assert "were merged" not in output
    assert "1 very negative, 1 very positive" in output


def test_headerless_file_is_recognized_by_its_classes(tmp_path):
    result = read_sample(
        tmp_path, "joy\tfine day\nanger\tlate again\n", "posts.tsv", classes=["joy", "anger"]
    )
    assert result.posts["label"].to_list() == ["joy", "anger"]


def test_consensus_on_a_class_named_disputed_is_kept(tmp_path):
    content = "text,rater_1,rater_2\na,disputed,disputed\nb,disputed,settled\nc,spam,spam\n"
    result = read_sample(tmp_path, content, classes=["disputed", "settled"])
    assert resolve_labels(result, AnnotateSettings()).select("text", "label").rows() == [("a", "disputed")]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ('text,ratings\na,"[-1, 2]"\n', {}, "Ratings give the classes"),
        ("text,label\na,spam\n", {"drop_off_topic": False}, "labels off-topic posts neutral"),
    ],
)
def test_votes_cannot_add_a_default_class(tmp_path, content, settings, message):
    with pytest.raises(SettingsError, match=message):
        resolve_labels(read_sample(tmp_path, content, classes=["joy", "anger"]), AnnotateSettings(**settings))


def test_labels_imported_under_other_classes_need_a_mapping(tmp_path):
    write_sample(tmp_path, "id,text\n1,fine day\n")
    (tmp_path / "labels").mkdir()
    annotation = {"id": "1", "text": "fine day", "label": "positive", "annotator": "a"}
    pl.DataFrame([annotation]).write_parquet(tmp_path / "labels" / "000001-a.parquet")
    with pytest.raises(DataFormatError, match="'positive'"):
        read_data(tmp_path, ScrapeSettings(classes=["joy", "anger"]))
    result = read_data(tmp_path, ScrapeSettings(classes=["joy", "anger"], labels={"positive": "joy"}))
    assert result.votes["label"].to_list() == ["joy"]


def test_weak_labeller_is_mapped_to_the_classes():
    vader, classes = create_vader_labeller(0.05), ["bullish", "bearish", "spam"]
    with pytest.raises(SettingsError, match="Map its labels to classes"):
        adapt_to_classes(vader, classes, {})
    labeller = adapt_to_classes(vader, classes, {"positive": "bullish", "negative": "bearish"})
    assert labeller.predict_labels(pl.Series(["great", "awful", "table"])).to_list() == [
        "bullish",
        "bearish",
        None,
    ]


@pytest.mark.parametrize(
    ("scrape", "message"),
    [
        ({"classes": ["a"]}, "2 to 100 classes, not 1"),
        ({"classes": list(range(101))}, "2 to 100 classes, not 101"),
        ({"classes": ["a", "a "]}, "'a' is repeated"),
        ({"classes": ["a", "b,c"]}, "without commas"),
        ({"classes": ["a", "b"], "class_values": {"a": 1}}, "exactly the classes: a, b"),
        ({"classes": ["a", "b"], "class_values": {"a": 1, "b": 5}}, "less than or equal to 1"),
        ({"labels": {0: "joy"}}, "--classes"),
    ],
)
def test_invalid_class_settings_are_rejected(scrape, message):
    with pytest.raises(SettingsError, match=message):
        parse_settings({"scrape": scrape})
