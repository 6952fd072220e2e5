import pytest

from moodvane.errors import DataFormatError
from tests.support.reading import get_rows, read_sample

NUMERIC_LABELS_CSV = "text,label\nshares sink,0\nshares soar,1\nshares listed,2\nshares dive,0\n"


def test_label_aliases_need_no_mapping(tmp_path):
    words = {
        "positive": ["Bullish", "POSITIVE", "olumlu", " pos", "Very Positive"],
        "negative": ["bearish", "OLUMSUZ", "NEGATİF"],
        "neutral": ["nötr", "NOTR", "Tarafsız"],
        None: ["", "N/A", "unlabeled"],
    }
    pairs = [(word, label) for label, aliases in words.items() for word in aliases]
    content = "text,label\n" + "".join(f"post {index},{word}\n" for index, (word, _) in enumerate(pairs))
    assert read_sample(tmp_path, content).posts["label"].to_list() == [label for _, label in pairs]


def test_numeric_label_error_shows_example_of_each_value(tmp_path):
    with pytest.raises(DataFormatError) as error_info:
        read_sample(tmp_path, NUMERIC_LABELS_CSV)
    for fragment in (
        "'0' (2 rows), for example 'shares sink'",
        "shares soar",
        "shares listed",
        "scrape.labels",
    ):
        assert fragment in str(error_info.value)


@pytest.mark.parametrize("values", [(-1, 0, 1), (0, 2, 4), (0, 1), (True, False)])
def test_conventional_numeric_labels_require_mapping(tmp_path, values):
    with pytest.raises(DataFormatError, match="need a mapping"):
        read_sample(tmp_path, "text,label\n" + "".join(f"post,{value}\n" for value in values))


@pytest.mark.parametrize("order", [("negative", "neutral", "positive"), ("negative", "positive", "neutral")])
def test_explicit_mapping_is_applied(tmp_path, order):
    result = read_sample(tmp_path, NUMERIC_LABELS_CSV.replace(",1", ",1.0"), labels=dict(enumerate(order)))
    assert result.posts["label"].to_list() == [*order, order[0]]


def test_incomplete_mapping_reports_unmapped_values(tmp_path):
    with pytest.raises(DataFormatError, match=r"sets:\n  '2'.*\nMap"):
        read_sample(tmp_path, NUMERIC_LABELS_CSV, labels={0: "negative", 1: "positive"})


def test_labels_are_independent_of_row_order(tmp_path):
    lines = ["soar,bullish", "sink,bearish", "listed,neutral"]
    forward, backward = (read_sample(tmp_path, "\n".join(["text,label", *lines[::step]])) for step in (1, -1))
    assert get_rows(forward) == [("soar", "positive"), ("sink", "negative"), ("listed", "neutral")]
    assert forward.posts.equals(backward.posts.reverse())
