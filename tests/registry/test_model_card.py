import shutil
from pathlib import Path

import mlflow
import pytest

from moodvane.evaluation.report.decision import compute_report_id, format_decision_stylesheet
from moodvane.inference.bundle import Bundle
from moodvane.registry.model_card import CARD_FILE
from moodvane.stages import register
from tests.support.servers import run_cli
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

pytestmark = pytest.mark.usefixtures("store")

CHAMPION_DIRECTORY = Path("models/champion")
POOR, GOOD = build_keyword_bundle(range(3), "poor"), build_keyword_bundle(range(9), "good")


def run_study(bundle, **summary):
    study = SyntheticStudy(**summary).add_contender(bundle.manifest.name, bundle)
    study.run_evaluate()
    study.run_register()
    return study


def read_local_card():
    return (CHAMPION_DIRECTORY / CARD_FILE).read_text(encoding="utf-8")


def read_registered_card(number):
    directory = mlflow.artifacts.download_artifacts(f"models:/sentiment/{number}")
    return Path(directory, CARD_FILE).read_text(encoding="utf-8")


def test_card_describes_version_and_follows_promotion_and_rollback():
    test = generate_keyword_posts(300, "private")
    classes = {"train": {"negative": 1000, "positive": 234}}
    run_study(GOOD, test=test, classes=classes, origins={"person": 34, "model": 1200})
    card = read_local_card()
    assert card == read_registered_card(1) and Bundle.read(CHAMPION_DIRECTORY) == GOOD
    for fragment in (
        GOOD.hash,
        "train posts: 1,234 (1,000 negative, 234 positive)",
        "34 by people, 1,200 by a model\n",
        "| Accuracy | 0.933 (0.",
        "| 2020-02 | 29 | too few posts |",
        "posts a second",
        "There was no previous champion.",
    ):
        assert fragment in card
    assert "private" not in card

    run_study(POOR, test=test)
    assert read_local_card() == card and "The champion stays version 1" in read_registered_card(2)
    run_cli("promote")
    assert read_local_card() == read_registered_card(2)
    assert "The champion stays" in read_local_card() and "Promoted manually" in read_local_card()
    run_cli("rollback")
    assert read_local_card().startswith(card + "- Replaced as champion by version 2 (poor).\n- Rolled back")
    assert read_registered_card(2).endswith("- Rolled back manually to version 1 (good).\n")


def test_version_without_card_gets_one_from_its_manifest():
    run_study(GOOD)
    for path in list(Path().rglob(CARD_FILE)):
        path.unlink()
    run_cli("promote", "champion")
    assert read_local_card() == read_registered_card(1)
    assert "No evaluation was recorded" in read_local_card() and "no previous champion" in read_local_card()


def test_imported_champion_keeps_its_card(monkeypatch):
    run_study(GOOD)
    card = read_local_card()
    shutil.copytree(CHAMPION_DIRECTORY, "clone" / CHAMPION_DIRECTORY)
    monkeypatch.chdir("clone")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    run_study(POOR)
    assert read_local_card() == read_registered_card(1)
    assert read_local_card() == card + "- Imported from the workspace's champion directory.\n"


def test_mlflow_report_has_latest_decision_and_local_page_is_not_modified():
    study = SyntheticStudy().add_contender("good", GOOD)
    study.run_evaluate()
    page = Path("reports/index.html").read_bytes()
    first, second = study.run_register(), study.run_register()
    (logged_page,) = (path.read_text(encoding="utf-8") for path in Path("mlartifacts").rglob("index.html"))
    assert second.reason in logged_page and first.reason not in logged_page
    assert Path("reports/index.html").read_bytes() == page


@pytest.mark.slow
def test_browser_shows_only_the_decision_of_the_current_report(monkeypatch):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()

        def read_decision():
            page.goto(Path("reports/index.html").resolve().as_uri())
            return page.locator(".decision").aria_snapshot()

        run_study(POOR)
        assert "promoted. The champion is now version 1" in read_decision()
        assert "has no decision" not in read_decision()
        study = SyntheticStudy().add_contender("good", GOOD)
        report_id = compute_report_id(study.run_evaluate())
        assert "has no decision" in read_decision() and "version 1" not in read_decision()

        reason = 'düşüş "; } body { display: none } <b>'
        Path("reports/decision.css").write_text(format_decision_stylesheet(report_id, "Headline.", reason))
        assert reason in read_decision().replace('\\"', '"')

        monkeypatch.setattr(register, "register_challenger", None)
        with pytest.raises(TypeError):
            study.run_register()
        assert "has no decision" in read_decision()
