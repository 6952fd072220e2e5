import pytest

from moodvane.errors import MoodvaneError
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.stage_output import count_values
from moodvane.settings.data import AnnotateSettings, ScrapeSettings
from moodvane.workspace import example_data


@pytest.mark.slow
def test_example_includes_raw_ratings_and_attribution(tmp_path):
    example_data.fetch_example(tmp_path)
    reading = read_data(tmp_path, ScrapeSettings())
    assert reading.votes["id"].value_counts()["count"].min() >= 20
    labels = resolve_labels(reading, AnnotateSettings())["label"]
    assert count_values(labels) == {"negative": 1087, "neutral": 768, "positive": 2345}
    assert "Hutto" in (tmp_path / "LICENSE").read_text("utf-8")


def test_package_with_wrong_hash_is_rejected(tmp_path, monkeypatch):
    (tmp_path / "vaderSentiment-3.3.2.tar.gz").write_bytes(b"something else")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(MoodvaneError, match=r"(?s)--data.*DO NOT MATCH THE HASHES"):
        example_data.fetch_example(tmp_path / "data")
    assert not (tmp_path / "data").exists()
