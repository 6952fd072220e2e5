"""Labels that a file declares as model-made."""

import logging

import polars as pl
import pytest

from moodvane.errors import DataFormatError
from moodvane.inference.bundle import Bundle
from moodvane.labelling.label_export import export_batch
from moodvane.labelling.label_import import import_annotations
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.readers.reader import read_posts
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.schema import Settings
from tests.support.bundles import generate_posts, preprocess_posts, train_linear_bundle

MODEL_POSTS = generate_posts(400).with_columns(label_origin=pl.lit("model"))


def test_setting_applies_to_rows_without_label_origin(tmp_path):
    (tmp_path / "posts.csv").write_text("text,label,label_origin\na,pos,\nb,pos,Human\nc,pos,model\n")
    origins = read_posts(tmp_path, ScrapeSettings(label_origin="model")).posts["label_origin"]
    assert origins.to_list() == ["model", None, "model"]


def test_unknown_label_origin_is_rejected(tmp_path):
    (tmp_path / "posts.csv").write_text("text,label,label_origin\na,pos,gpt\n")
    with pytest.raises(DataFormatError, match="person or model, got 'gpt'"):
        read_posts(tmp_path, ScrapeSettings())


def test_model_made_labels_train_and_are_named_in_log_and_bundle(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "moodvane"):
        origin = Bundle.read(train_linear_bundle(MODEL_POSTS, tmp_path)).manifest.origin
    assert "Labelled 400 by a model" in caplog.text
    assert origin.weak_labels
    assert list(origin.label_origins) == ["model"]


def test_evaluation_uses_human_labels_although_model_made_labels_have_given_splits(tmp_path):
    model_posts = MODEL_POSTS.with_columns(split=pl.Series(["train", "train", "validation", "test"] * 100))
    human_posts = generate_posts(300, seed=1).with_columns(split=pl.lit("train"))
    directory, test_directory = preprocess_posts(
        pl.concat([model_posts, human_posts], how="diagonal"), tmp_path
    )
    dataset = PreprocessedDataset(directory)
    assert {*dataset.validation["origin"], *pl.read_parquet(test_directory / "posts.parquet")["origin"]} == {
        "person"
    }
    assert set(dataset.summary.origin_counts) == {"model", "person"}


def test_imported_annotation_replaces_model_made_label(tmp_path):
    data_directory, sheet_path, settings = tmp_path / "data", tmp_path / "sheet.csv", Settings()
    data_directory.mkdir()
    MODEL_POSTS.write_csv(data_directory / "posts.csv")
    export_batch(data_directory, sheet_path, settings, count=10)
    pl.read_csv(sheet_path).with_columns(label=pl.lit("neutral")).write_csv(sheet_path)
    import_annotations(data_directory, [sheet_path], settings, settings.scrape)
    posts = resolve_labels(read_data(data_directory, settings.scrape), settings.annotate)
    assert posts.filter(pl.col("label_origin").is_null())["label"].to_list() == ["neutral"] * 10
