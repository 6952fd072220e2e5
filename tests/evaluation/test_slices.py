from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.slices import score_slices
from moodvane.settings.base import LABELS
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

NO_ASSETS = pl.DataFrame(schema={"row": pl.UInt32, "asset": pl.String})


def score_by_name(posts, is_correct, assets=NO_ASSETS):
    sample = BootstrapSample(posts, LABELS)
    scores = score_slices(sample, np.eye(3)[(sample.targets + ~is_correct) % 3], assets)
    return {key: {item.name: item for item in slices} for key, slices in scores.slices.items()}


def test_slice_metrics_match_scikit_learn_and_counts_cover_all_posts():
    posts = generate_keyword_posts(900).with_columns(
        pl.when(pl.int_range(900) < 890).then("created_at"),
        text=pl.col("text").str.pad_end(pl.int_range(900) // 3 + 1, "x"),
    )
    is_correct = np.random.default_rng(0).random(900) < 0.7
    slices = score_by_name(posts, is_correct)
    for attribute in ("month", "length"):
        assert sum(item.post_count for item in slices[attribute].values()) == 900
    assert (len(slices["month"]), slices["month"]["no date"].post_count, slices["asset"]) == (26, 10, {})
    targets, longest = np.arange(600, 900) % 3, slices["length"]["over 200 characters"]
    expected = f1_score(targets, (targets + ~is_correct[600:]) % 3, average="macro")
    assert (longest.post_count, longest.metrics["macro_f1"]) == (300, pytest.approx(expected, abs=1e-6))
    low, high = longest.intervals["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (0.7 * 0.3 / 300) ** 0.5, rel=0.15)


def test_slice_size_counts_distinct_posts_and_perfect_accuracy_has_interval():
    posts = generate_keyword_posts(60)
    months = score_by_name(pl.concat([posts, posts]), np.ones(120, bool))["month"]
    assert (months["2020-02"].post_count, months["2020-02"].metrics) == (58, {})
    assert months["2020-01"].intervals["accuracy"] == pytest.approx((31 / (31 + 1.96**2), 1), abs=1e-4)


@pytest.mark.usefixtures("store")
def test_report_slices_first_repeat_by_target_column_and_cashtag():
    index = pl.int_range(300)
    test = generate_keyword_posts(300).with_columns(
        text=pl.when(index < 90).then(pl.col("text") + " $BTC").otherwise("text"),
        asset=pl.when(index.is_between(90, 99)).then(pl.lit("<i>")),
        target=pl.when(index == 0).then(pl.lit("Jane Roe")),
    )
    bundles = build_keyword_bundle(range(10)), build_keyword_bundle(range(2))
    study = SyntheticStudy(test=test).add_contender("a", *bundles)
    leaderboard = study.add_contender("b", bundles[1], tuned=4).run_evaluate()
    scores = leaderboard.winner_scores
    counts = {item.name: item.post_count for item in scores.slices["asset"]}
    assert counts == {"BTC": 89, "<I>": 10, "other assets": 1, "no asset": 200}
    assert scores.overall.metrics["accuracy"] == 1 > leaderboard.winning_entry.test["accuracy"]
    page = Path("reports/index.html").read_text(encoding="utf-8")
    assert "<td>&lt;I&gt;</td>" in page and "too few posts" in page
    assert "tuned for b, but not for a." in leaderboard.verdict
