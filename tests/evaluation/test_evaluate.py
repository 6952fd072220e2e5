import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from moodvane.errors import MoodvaneError
from moodvane.evaluation import contender_scoring
from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry, Speed
from moodvane.evaluation.report.console import print_leaderboard
from moodvane.evaluation.training_result import EpochMetrics, Repeat
from moodvane.settings.loading import parse_settings
from moodvane.tracking.ui_state import get_comparison_url
from moodvane.utils.atomic_io import read_json
from tests.support.bundles import generate_posts, preprocess_posts
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

pytestmark = pytest.mark.usefixtures("store")


def test_evaluate_writes_leaderboard_tables_report_and_mlflow_metrics(store, capsys):
    run_id = store.create_run(store.get_experiment_by_name("moodvane").experiment_id).info.run_id
    study = SyntheticStudy(copies=1234)
    study.add_contender("cgwelstm", build_keyword_bundle(range(8)), tuned=4, run_id=run_id)
    study.add_contender(
        "cgwelstm-v1",
        build_keyword_bundle(range(1, 9), words={"x": "neutral", "y": "neutral"}),
        reconstruction=True,
    )
    study.add_contender("cgwelstm-v2", build_keyword_bundle(range(4)), run_id="0" * 32, left_out=5678)
    study.add_contender("majority", build_keyword_bundle([])).add_contender(
        "han", status="failed", error="Out of memory."
    )
    study.add_contender("truncated", build_keyword_bundle(range(10)))
    Path("trained/truncated/bundles/0/model.onnx").write_bytes(b"")
    leaderboard = study.run_evaluate(ablations=parse_settings({"study": "quick"}).evaluate.ablations)

    standings = {entry.name: leaderboard.get_standing(entry) for entry in leaderboard.contenders}
    assert {standings.pop("cgwelstm"), standings.pop("cgwelstm-v1")} == {"winner", "tied"}
    assert standings == {"cgwelstm-v2": "worse", "majority": "worse", "truncated": "failed", "han": "failed"}
    assert "showed no significant difference" in leaderboard.verdict and "one seed" in leaderboard.verdict
    accuracy = 0.8 + 0.2 / 3
    assert read_json(Path("reports/metrics.json"))["test_accuracy"] == pytest.approx(accuracy, abs=1e-6)
    assert store.get_run(run_id).data.metrics["test_accuracy"] == pytest.approx(accuracy, abs=1e-6)
    experiment = store.get_experiment_by_name("moodvane")
    view = experiment.tags[f"mlflow.sharedViewState.{get_comparison_url(experiment).rpartition('=')[2]}"]
    listed_runs = store.search_runs([experiment.experiment_id], json.loads(view)["searchFilter"])
    assert [listed_run.info.run_id for listed_run in listed_runs] == [run_id]

    predictions = pl.read_csv("reports/tables/predictions.csv")
    assert (predictions["by cgwelstm"] == predictions["label"]).mean() == pytest.approx(accuracy)
    assert pl.read_parquet("reports/tables/probabilities.parquet").height == 4 * 300
    assert pl.read_csv("reports/tables/leaderboard.csv")["name"].to_list() == [
        e.name for e in leaderboard.contenders
    ]
    page = Path("reports/index.html").read_text(encoding="utf-8")
    for fragment in (
        "1,234",
        "cgwelstm: 4 trials",
        "A reconstruction",
        "cgwelstm-v2 was trained on a random sample: its budget excluded 5,678",
        "Out of memory.",
        "is missing or corrupt",
        "helps",
        "Group-wise enhancement",
        "includes the effect of tuning",
    ):
        assert fragment in page

    print_leaderboard(Path("reports/leaderboard.json"))
    printed = capsys.readouterr().out
    assert "han failed: Out of memory." in printed and leaderboard.verdict in printed


def test_winner_is_selected_on_validation_split():
    study = SyntheticStudy(validation=generate_keyword_posts(90, "valid", keywords=[0, 1]))
    leaderboard = (
        study.add_contender("narrow", build_keyword_bundle([0, 1]))
        .add_contender("wide", build_keyword_bundle(range(1, 10)))
        .run_evaluate()
    )
    assert leaderboard.winner == "narrow"
    assert "wide scored significantly higher" in leaderboard.verdict


def test_repeats_are_averaged_deterministically():
    study = SyntheticStudy(weak_labels=True).add_contender(
        "a", build_keyword_bundle(range(10)), build_keyword_bundle(range(4)), build_keyword_bundle(range(7))
    )
    first, second = (
        study.add_contender("b", build_keyword_bundle(range(5))).run_evaluate(),
        study.run_evaluate(),
    )
    assert first.winning_entry.test["accuracy"] == pytest.approx(0.7 + 0.3 / 3)
    assert "b showed no significant difference" in first.verdict and "3 repeats" in first.verdict
    assert "agreement with the labeller" in first.verdict
    timing_fields = {"contenders": {"__all__": {"timings"}}}
    assert first.model_dump(exclude=timing_fields) == second.model_dump(exclude=timing_fields)


@pytest.mark.parametrize(
    ("limits", "winner", "registered"),
    [
        ({"min_posts_per_second": 500}, "fast", True),
        ({"max_latency_ms": 2}, "fast", True),
        ({"min_posts_per_second": 5000}, "slow", False),
    ],
)
def test_winner_is_best_contender_within_speed_limits(monkeypatch, limits, winner, registered):
    throughputs = {"slow": 100, "fast": 1000, "majority": 10**6}

    def get_fixed_speed(model, texts, limits):
        throughput = throughputs[model.manifest.name]
        return Speed(posts_per_second=throughput, latency_ms=1000 / throughput)

    monkeypatch.setattr(contender_scoring, "measure_speed", get_fixed_speed)
    study = SyntheticStudy()
    for name, keyword_count in (("slow", 10), ("fast", 6), ("majority", 0)):
        study.add_contender(name, build_keyword_bundle(range(keyword_count), name))
    leaderboard = study.run_evaluate(**limits)
    assert leaderboard.winner == winner and "speed limit" in leaderboard.verdict
    assert ("That costs" in Path("reports/index.html").read_text(encoding="utf-8")) == registered
    assert study.run_register().promoted == registered


def test_verdict_never_truncates_tied_baseline():
    study = SyntheticStudy()
    for name in (*(f"a-long-name-for-network-{index}" for index in range(5)), "linear"):
        study.add_contender(name, build_keyword_bundle(range(5)))
    assert (
        "; linear, a-long-name-for-network-1, a-long-name-for-network-2 and 2 others"
        in study.run_evaluate().verdict
    )


def test_report_reads_real_preprocess_output(in_tmp):
    posts = generate_posts(240).with_columns(pl.col("text").str.replace("great", "güzel"))
    splits = pl.Series(["train", "train", "validation", "test"] * 60)
    posts = pl.concat(
        [posts.with_columns(split=splits), posts[3].with_columns(id=pl.lit("copy"), split=pl.lit("train"))]
    )
    study = SyntheticStudy()
    study.preprocess_directory, study.test_directory = preprocess_posts(posts, in_tmp / "real")
    study.add_contender("linear", build_keyword_bundle([0])).run_evaluate()
    page = Path("reports/index.html").read_text(encoding="utf-8")
    assert "own split column is followed" in page and "1 with a duplicate in another split" in page
    assert ">güzel<" in page and ">guzel<" not in page


def test_report_tests_only_declared_ablations_of_scored_contenders():
    study = SyntheticStudy()
    for name, keyword_count in (("full", 9), ("small", 2), ("cgwelstm", 8), ("cgwelstm-v1", 3)):
        study.add_contender(name, build_keyword_bundle(range(keyword_count)))
    study.run_evaluate(
        ablations={"full": {"small": "Depth", "absent": "Width"}, "absent": {"small": "Depth"}}
    )
    page = Path("reports/index.html").read_text(encoding="utf-8")
    assert page.count("Ablations of") == 1 and "Ablations of full" in page
    assert "<td>Depth</td>" in page and "Width" not in page
    assert read_json(Path("reports/leaderboard.json"))["limits"].keys() == {
        "min_posts_per_second",
        "max_latency_ms",
    }


def test_report_plots_learning_curves_from_training_history():
    metrics = dict.fromkeys(EpochMetrics.model_fields.keys() - {"epoch"}, 0.5)
    history = [EpochMetrics(epoch=epoch, **metrics) for epoch in (1, 2)]
    repeat = Repeat(seed=0, fold=0, seconds=1, best_epoch=1, history=history)
    SyntheticStudy().add_contender("cnn", build_keyword_bundle([0]), repeats=[repeat]).run_evaluate()
    assert Path("reports/index.html").read_text(encoding="utf-8").count(' against epoch"') == 3


def test_roc_data_omits_class_absent_from_test_split():
    study = SyntheticStudy(test=generate_keyword_posts(60, labels=("negative", "positive")))
    study.add_contender("linear", build_keyword_bundle(range(5))).run_evaluate()
    roc = pl.read_csv("reports/plots/roc.csv")
    assert roc.columns == ["label", "false_positive_rate", "true_positive_rate"]
    assert set(roc["label"]) == {"negative", "positive"}


def test_verdict_reports_failures_first_and_limits_its_claim():
    study = SyntheticStudy().add_contender("cnn", build_keyword_bundle(range(9)))
    study.add_contender("majority", build_keyword_bundle([]))
    assert "significantly better than every other contender" in study.run_evaluate().verdict
    verdict = study.add_contender("han", status="failed", error="NaN loss.").run_evaluate().verdict
    assert verdict.startswith("1 of 3 contenders failed: han. cnn wins")
    assert "every other" not in verdict
    assert "<h1>1 of 3 contenders failed: han.</h1>" in Path("reports/index.html").read_text(encoding="utf-8")


def test_evaluate_writes_report_and_raises_when_every_network_failed():
    study = SyntheticStudy().add_contender("linear", build_keyword_bundle(range(9)))
    study.add_contender("han", status="failed", error="NaN loss.")
    study.add_contender("renamed", build_keyword_bundle(range(9)), architecture="cnn")
    Path("trained/renamed/bundles/0/model.onnx").write_bytes(b"")
    with pytest.raises(MoodvaneError, match=r"Every network failed.*\n  han: NaN loss.\n  renamed: \w"):
        study.run_evaluate()
    assert Leaderboard.read(Path("reports/leaderboard.json")).winner == "linear"
    assert "NaN loss." in Path("reports/index.html").read_text(encoding="utf-8")


def test_only_encoder_fails_run_unless_its_download_failed():
    study = SyntheticStudy().add_contender("linear", build_keyword_bundle(range(9)))
    study.add_contender("distilled", status="failed", error="No teacher.")
    with pytest.raises(MoodvaneError, match=r"Every network failed.*\n  encoder: NaN loss."):
        study.add_contender("encoder", status="failed", error="NaN loss.").run_evaluate()
    study.add_contender("encoder", status="failed", error="No connection.", retry=True)
    assert study.run_evaluate().winner == "linear"


def test_evaluate_succeeds_with_failures_in_study_without_networks():
    study = SyntheticStudy().add_contender("linear", build_keyword_bundle(range(9)))
    leaderboard = study.add_contender("ensemble", status="failed", error="No members.").run_evaluate()
    assert leaderboard.winner == "linear"


def test_entry_takes_baseline_roles_from_its_architecture():
    def get_roles(name, architecture):
        entry = LeaderboardEntry(name=name, architecture=architecture, status="ok")
        return entry.is_baseline, entry.is_constant

    assert get_roles("linear", "linear") == (True, False)
    assert get_roles("prior", "majority") == (False, True)
    assert get_roles("linear", "cnn") == get_roles("removed", "removed") == (False, False)


def test_evaluate_lists_errors_when_all_contenders_failed():
    with pytest.raises(MoodvaneError, match="han: No GPU"):
        SyntheticStudy().add_contender("han", status="failed", error="No GPU.").run_evaluate()


INJECTION_TEXTS = ["=1+1", "<script>document.title='ran'</script>", "$5 to $6", "<img src=x> {{ 7*7 }} &amp;"]


def build_injection_study():
    """Build a study whose model misclassifies exactly `INJECTION_TEXTS`, so that the report includes them."""
    texts = pl.Series([*INJECTION_TEXTS, *generate_keyword_posts(60)["text"][4:]])
    label = pl.when(pl.int_range(pl.len()) < 4).then(pl.lit("positive")).otherwise("label")
    study = SyntheticStudy(test=generate_keyword_posts(60).with_columns(text=texts, label=label))
    return study.add_contender("a_b", build_keyword_bundle(range(10))).add_contender(
        "c", status="failed", error="<b>bold</b>"
    )


def test_posts_are_escaped_in_tables_and_not_logged_to_mlflow():
    build_injection_study().run_evaluate()
    assert pl.read_csv("reports/tables/predictions.csv")["text"][:3].to_list() == [
        "'=1+1",
        *INJECTION_TEXTS[1:3],
    ]
    assert r"a\_b & " in Path("reports/tables/leaderboard.tex").read_text(encoding="utf-8")
    logged = [path for path in Path("mlartifacts").rglob("*") if path.is_file()]
    assert "index.html" in {path.name for path in logged}
    assert "document" in Path("reports/index.html").read_text(encoding="utf-8")
    assert not any("document" in path.read_text(encoding="utf-8") for path in logged)


@pytest.mark.slow
def test_posts_are_escaped_in_browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    build_injection_study().run_evaluate()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("reports/index.html").resolve().as_uri())
        page_text = page.inner_text("body")
        assert all(text in page_text for text in [*INJECTION_TEXTS, "<b>bold</b>"])
        assert page.locator("script, img").count() == 0
        assert requests == [
            Path("reports", name).resolve().as_uri() for name in ("index.html", "decision.css")
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
