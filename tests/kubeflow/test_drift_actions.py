"""The action that the scheduled drift check chooses, without a cluster."""

from pathlib import Path

import polars as pl
import pytest

from moodvane.inference.model import Model
from moodvane.kubeflow import scheduled_steps
from moodvane.settings.schema import Settings
from tests.support.bundles import generate_posts


@pytest.mark.parametrize(("mislabelled_count", "expected_action"), [(0, "nothing"), (6, "label")])
def test_inconclusive_check_requests_labels_only_for_suspected_quality_loss(
    mislabelled_count, expected_action, bundle, store, monkeypatch
):
    monkeypatch.setattr(scheduled_steps, "_load_champion", lambda _: Model(bundle))
    label, is_mislabelled = pl.col("label"), pl.int_range(pl.len()) < mislabelled_count
    wrong_label = label.replace(["negative", "neutral", "positive"], ["neutral", "positive", "negative"])
    posts = generate_posts(60, seed=5).with_columns(
        label=pl.when(is_mislabelled).then(wrong_label).otherwise(label),
        text=pl.col("text") + pl.Series([" zorblat"] * 5 + [""] * 55),
    )
    Path("data").mkdir()
    posts.write_csv("data/posts.csv")
    assert scheduled_steps.check_for_drift(Path("data"), Path("page"), Settings()) == expected_action
    page = Path("page").read_text("utf-8")
    assert "Inconclusive" in page and "zorblat" not in page
