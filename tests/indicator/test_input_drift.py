import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from moodvane.indicator import input_drift
from moodvane.indicator.reconciliation import InputScope
from moodvane.indicator.runner import update_index
from moodvane.posts.schema import conform_to_schema
from moodvane.settings.indicator import IndicatorSettings
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")
UNKNOWN_WORDS = " delayed luggage boarding airport gate"


def create_posts(count, suffix=""):
    created_at = datetime(2025, 1, 6, 9, tzinfo=UTC)
    return generate_posts(count, seed=3).with_columns(
        pl.col("text") + suffix, created_at=created_at, asset=pl.lit("A")
    )


def check_posts(model, *batches):
    return update_index(map(conform_to_schema, batches), model, IndicatorSettings(), InputScope()).drift


def test_unfamiliar_posts_are_reported_in_every_output(run_indicator):
    create_posts(200, UNKNOWN_WORDS).write_csv("posts.csv")
    assert "unlike those that the model knows" in run_indicator("posts.csv", "--publish", "site")
    drift = json.loads(Path("site/indicator.json").read_text())["drift"]
    assert (drift["verdict"], drift["unfamiliar"], drift["differences"][0]) == ("drift", True, "unknown")
    assert '<details id="drift" class="note" open>' in Path("reports/indicator/index.html").read_text("utf-8")


def test_one_sided_market_is_no_drift(model):
    drift = check_posts(model, create_posts(900).filter(label="negative"))
    assert drift.result.post_count > 200
    assert "classes" not in drift.to_dict()["differences"]
    assert not drift.is_unfamiliar


def test_difference_in_style_is_named_without_warning(model):
    drift = check_posts(model, create_posts(200, " for this week after news from here"))
    assert "length" in drift.summary
    assert (drift.verdict, drift.is_unfamiliar) == ("drift", False)


def test_small_sample_is_inconclusive(model):
    drift = check_posts(model, create_posts(50, UNKNOWN_WORDS))
    assert drift.to_dict() == {"verdict": "inconclusive", "unfamiliar": False, "differences": []}


def test_sample_is_bounded_and_independent_of_batches(model):
    posts = create_posts(2500)
    drift = check_posts(model, posts)
    assert 900 < drift.result.post_count <= input_drift._SAMPLE_SIZE
    assert check_posts(model, posts[1200:], posts[:1200]).to_dict(details=True) == drift.to_dict(details=True)
