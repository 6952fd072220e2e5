"""The register stage over successive runs, on a real MLflow store."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import moodvane
from moodvane.cli import main
from moodvane.inference.bundle import Bundle
from moodvane.registry.gate_history import record_attempt
from moodvane.registry.model_registry import Registry
from tests.support.bundles import CLASS_KEYWORDS, generate_posts, train_linear_bundle
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

pytestmark = pytest.mark.usefixtures("store")

CHAMPION, CHALLENGER = build_keyword_bundle([0], "first"), build_keyword_bundle([0, 1], "second")
OLD_POSTS = generate_keyword_posts(120, "old", keywords=[0])


def run_register(bundle, test=OLD_POSTS):
    """Run the register stage with `bundle` as the winner. Only the first call evaluates, to save time."""
    study = SyntheticStudy(test).add_contender("linear", bundle)
    if not Path("reports/leaderboard.json").exists():
        study.run_evaluate()
    return study.run_register()


def test_attempts_lower_alpha_retries_do_not_and_new_posts_restore_it(store):
    first_twin, second_twin = (build_keyword_bundle([0], name) for name in ("twin-1", "twin-2"))
    run_register(CHAMPION)
    first_reason = run_register(first_twin).reason
    assert "alpha = 0.05)" in first_reason
    assert "alpha = 0.017)" in run_register(second_twin).reason
    assert run_register(first_twin).reason == first_reason
    assert len(store.get_registered_model("sentiment").tags) == 2

    # The dates of these posts precede the others': only the registry's record identifies them as new.
    backfilled_posts = generate_keyword_posts(30, "backfilled", keywords=[1], first_day=-100)
    decision = run_register(CHALLENGER, pl.concat([OLD_POSTS, backfilled_posts]))
    assert decision.promoted
    assert "on the 30 that arrived since the champion was trained" in decision.reason
    assert "alpha = 0.035)" in decision.reason


def test_deleted_record_is_skipped_with_warning(store, capsys):
    import mlflow

    run_register(CHAMPION), run_register(CHALLENGER)
    shutil.rmtree("mlartifacts")
    with mlflow.start_run():
        history = record_attempt(Registry(store, "sentiment"), CHALLENGER, CHAMPION, OLD_POSTS.head(99))
    assert (history.attempts, history.champion_split) == ([], None)
    assert "lost its artifact" in capsys.readouterr().err


def test_dvc_experiment_changes_neither_registry_nor_local_champion(store, monkeypatch):
    from dvc.env import DVC_EXP_BASELINE_REV

    run_register(CHAMPION)
    monkeypatch.setenv(DVC_EXP_BASELINE_REV, "c0ffee")
    decision = run_register(CHALLENGER, generate_keyword_posts(120, keywords=[1]))
    assert (decision.promoted, decision.version, decision.experiment) == (False, None, True)
    model = store.get_registered_model("sentiment")
    assert ({alias: int(number) for alias, number in model.aliases.items()}, model.tags) == (
        {"champion": 1, "challenger": 1},
        {},
    )
    assert len(Registry(store, "sentiment").list_versions()) == 1
    assert moodvane.load().manifest.name == "first"


def test_drift_then_labels_then_retraining_promotes_linear_model(in_tmp):
    def retrain(posts, name):
        bundle = Bundle.read(train_linear_bundle(posts.drop("created_at"), in_tmp / name))
        test = pl.read_parquet(in_tmp / name / "test" / "posts.parquet")
        return run_register(bundle, test)

    def run_monitor(posts):
        posts.select("text").write_csv("incoming.csv")
        return CliRunner().invoke(main, ["monitor", "incoming.csv"])

    def generate_slang_posts(post_count, seed):
        slang = {"negative": "rekt", "neutral": "crabbing", "positive": "wagmi"}
        replacements = {word: slang[label] for label, words in CLASS_KEYWORDS.items() for word in words}
        return generate_posts(post_count, seed).with_columns(pl.col("text").str.replace_many(replacements))

    old_posts, new_posts = generate_posts(1200), generate_slang_posts(300, seed=1)
    assert retrain(old_posts, "initial").promoted
    assert run_monitor(new_posts).exit_code == 3
    assert "wagmi" in Path("reports/monitor/drift.html").read_text("utf-8")

    decision = retrain(pl.concat([old_posts, new_posts]), "retrained")
    assert decision.promoted and "arrived since the champion was trained" in decision.reason
    assert [item.label for item in moodvane.load().predict(["$BTC is wagmi", "$BTC is rekt"])] == [
        "positive",
        "negative",
    ]
    assert run_monitor(generate_slang_posts(300, seed=2)).exit_code == 0
