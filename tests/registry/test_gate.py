import polars as pl
import pytest

from moodvane.evaluation.bootstrap import get_duplicate_groups
from moodvane.evaluation.leaderboard import Speed
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.registry import gate
from moodvane.registry.gate_history import GateHistory
from moodvane.registry.gate_messages import format_gate_result
from moodvane.settings.evaluation import RegisterSettings, SpeedLimits
from tests.support.synthetic_models import build_keyword_bundle, generate_keyword_posts

POSTS = generate_keyword_posts(300)
GOOD, POOR = build_keyword_bundle(range(9), "good"), build_keyword_bundle(range(5), "poor")


def run_gate(challenger, champion, posts=POSTS, weak_labels=False, get_history=GateHistory, **limits):
    result = gate.evaluate_gate(
        Model(challenger),
        Model(champion),
        posts,
        weak_labels,
        SpeedLimits(**limits),
        RegisterSettings(),
        get_history,
    )
    return result.passed, format_gate_result(result)


def test_gate_passes_significant_gain_and_rejects_loss_or_tie():
    assert run_gate(GOOD, POOR)[0]
    assert not run_gate(POOR, GOOD)[0]
    assert not run_gate(GOOD, build_keyword_bundle(range(9), "twin"))[0]


def test_gate_rejects_insignificant_gain():
    posts = pl.concat(
        [
            generate_keyword_posts(33, "a", keywords=[0]),
            generate_keyword_posts(27, "b", keywords=[1]),
            generate_keyword_posts(90, "c", keywords=[2]),
        ]
    )
    passed, reason = run_gate(build_keyword_bundle([0, 2]), build_keyword_bundle([1, 2]), posts)
    assert not passed and "is +0.0" in reason and "no significant gain" in reason


def test_gate_excludes_posts_that_either_model_was_fitted_on():
    fitted_posts = generate_keyword_posts(150, "fitted_posts", keywords=[7])
    posts = pl.concat([fitted_posts, generate_keyword_posts(90, "new", keywords=[0])])
    assert run_gate(GOOD, POOR, posts)[0]
    for pair in (
        (build_keyword_bundle(range(9), fitted=fitted_posts), POOR),
        (GOOD, build_keyword_bundle(range(5), fitted=fitted_posts)),
    ):
        passed, reason = run_gate(*pair, posts)
        assert not passed and "on 90 test posts" in reason


def test_gate_rejects_significant_loss_on_recent_posts():
    posts = pl.concat(
        [
            generate_keyword_posts(60, "new", keywords=[1], first_day=900),
            generate_keyword_posts(240, "old", keywords=[0]),
        ]
    )
    passed, reason = run_gate(build_keyword_bundle([0]), build_keyword_bundle([1]), posts)
    assert not passed and "significantly worse on the newest 75" in reason
    assert run_gate(
        build_keyword_bundle([0]), build_keyword_bundle([1]), posts.with_columns(created_at=None)
    )[0]


OLD_POSTS = generate_keyword_posts(600, "old", keywords=[0, 1, 2])
NEW_POSTS = generate_keyword_posts(30, "new", keywords=[3], first_day=900)


@pytest.mark.parametrize("has_record", [True, False])
def test_gain_on_new_posts_promotes_unless_older_posts_show_loss(has_record):
    champion, posts, history = build_keyword_bundle([0, 1]), pl.concat([OLD_POSTS, NEW_POSTS]), GateHistory()
    if has_record:
        posts = posts.with_columns(created_at=None)
        history = GateHistory(champion_split=get_duplicate_groups(OLD_POSTS).to_numpy())
    else:
        origin = champion.manifest.origin.model_copy(update={"cutoff": "2022-01-01T00:00:00Z"})
        files = {name: champion.files[name] for name in champion.manifest.files}
        champion = Bundle.build(champion.manifest.model_copy(update={"origin": origin}), files)
    passed, reason = run_gate(build_keyword_bundle([0, 2, 3]), champion, posts, get_history=lambda: history)
    assert passed and "on the 30 that arrived since" in reason
    passed, reason = run_gate(build_keyword_bundle([0, 3]), champion, posts, get_history=lambda: history)
    assert not passed and "significantly worse" in reason


def test_gate_scores_each_post_towards_its_target():
    # As a whole, every text is negative to both models.
    posts = POSTS.with_columns(
        text="$BTC " + pl.col("text") + ", but $ETH nega nega negb negc", target=pl.lit("$BTC")
    )
    assert run_gate(GOOD, POOR, posts)[0]
    assert not run_gate(GOOD, POOR, posts.drop("target"))[0]


def test_gate_records_no_attempt_without_comparison():
    assert not run_gate(GOOD, POOR, POSTS.head(30), get_history=pytest.fail)[0]


def test_gate_requires_manual_promotion_when_models_are_not_comparable():
    for passed, reason in (
        run_gate(GOOD, POOR, weak_labels=True),
        run_gate(GOOD, build_keyword_bundle([0], labels=("negative", "positive"))),
        run_gate(GOOD, POOR, pl.concat([POSTS.head(30)] * 10)),
    ):
        assert not passed and "moodvane promote" in reason


def test_gate_promotes_challenger_when_only_champion_violates_speed_limit(monkeypatch):
    throughputs = {"good": 100, "poor": 1000}
    monkeypatch.setattr(
        gate,
        "measure_speed",
        lambda model, *_: Speed(posts_per_second=throughputs[model.manifest.name], latency_ms=1),
    )
    assert run_gate(POOR, GOOD, min_posts_per_second=500)[0]
    assert not run_gate(POOR, GOOD, min_posts_per_second=50)[0]
    assert not run_gate(POOR, GOOD, min_posts_per_second=5000)[0]
