"""A model with 100 classes of awkward spellings, from `init` to each consumer of its bundle."""

import json
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kserve import InferInput, InferRequest
from prometheus_client import REGISTRY

import moodvane
from moodvane import paths
from moodvane.inference.bundle import MANIFEST_FILE, Bundle
from moodvane.inference.model import Model
from moodvane.monitoring.drift import compare_profiles
from moodvane.monitoring.profile import Profile
from moodvane.registry.gate import NewClassValues, evaluate_gate
from moodvane.serving import protocol
from moodvane.serving.metrics import DriftMetrics
from moodvane.settings.loading import load_settings, read_yaml
from moodvane.workspace.params_file import update_params
from tests.support.servers import run_cli

NAMES = [
    "score",
    "label",
    "id",
    "macro",
    "length",
    "en",
    "çok iyi",
    "怒り",
    "<b>",
    "^a.*$",
    "A+",
    "A-",
    'a/../"b"',
]
CLASSES = [*NAMES, *(f"topic {index}" for index in range(100 - len(NAMES)))]
VALUES = dict(zip(CLASSES, np.linspace(-1, 1, 100).tolist(), strict=True))


def get_text(class_index, post_index=0):
    keyword, suffix = (
        "".join(chr(97 + int(digit)) for digit in f"{index:02}") for index in (class_index, post_index)
    )
    return f"this is the key{keyword} and the word{suffix}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A workspace whose stages ran in this process, without DVC."""
    from moodvane.stages import annotate, evaluate, preprocess, register, scrape, train, validate
    from moodvane.tracking.runs import prepare_store
    from moodvane.training.plan import resolve_contenders

    directory = tmp_path_factory.mktemp("classes")
    splits = ["train"] * 6 + ["validation"] * 2 + ["test"] * 2
    rows = [
        (get_text(class_index, post_index), name, split, "2024-01-01 12:00", "BTC")
        for class_index, name in enumerate(CLASSES)
        for post_index, split in enumerate(splits)
    ]
    posts = pl.DataFrame(rows, ["text", "label", "split", "created_at", "asset"], orient="row")
    posts.write_csv(directory / "posts.csv")
    with chdir(directory), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        run_cli("init", ".", "--data", "posts.csv", "--language", "en", "--classes", ",".join(CLASSES))
        update_params(directory, {"contenders": ["linear"]})
        settings = load_settings()
        prepare_store(settings.tracking)
        scrape.scrape(paths.DATA_DIRECTORY, paths.SCRAPE_DIRECTORY, settings.scrape)
        annotate.annotate(paths.SCRAPE_DIRECTORY, paths.ANNOTATE_DIRECTORY, settings.annotate, "en")
        validate.validate(
            paths.ANNOTATE_DIRECTORY,
            paths.VALIDATE_DIRECTORY,
            paths.DATA_DOCS_DIRECTORY,
            settings.validate_,
            "en",
        )
        prepared, test = paths.PREPROCESS_DIRECTORY, paths.TEST_SPLIT_DIRECTORY
        preprocess.preprocess(paths.VALIDATE_DIRECTORY, prepared, test, settings.preprocess, ["default"])
        directories = {}
        for contender in resolve_contenders(settings):
            output = directories[contender.name] = paths.TRAIN_DIRECTORY / contender.name
            output.mkdir(parents=True)
            train.train(
                prepared, paths.EMBED_DIRECTORY, paths.TUNE_DIRECTORY, output, contender, settings.tracking
            )
        evaluate.evaluate(
            prepared, test, directories, paths.REPORTS_DIRECTORY, settings.evaluate, settings.tracking
        )
        results = (paths.LEADERBOARD_FILE, paths.DECISION_FILE, paths.CHAMPION_DIRECTORY)
        register.register(test, prepared, directories, *results, settings.register_, settings.tracking)
    return directory


@pytest.fixture
def model(root, monkeypatch):
    monkeypatch.chdir(root)
    return moodvane.load(root / paths.CHAMPION_DIRECTORY)


def test_model_predicts_the_classes_in_order_without_a_score(model):
    predictions = model.predict(map(get_text, range(100)))
    assert [prediction.label for prediction in predictions] == list(model.labels) == CLASSES
    assert predictions[0].score is None
    assert np.mean([prediction.probabilities[prediction.label] for prediction in predictions]) > 0.9
    assert "score" not in model.predict_frame(pl.DataFrame({"text": [get_text(0)]}))
    assert run_cli("predict", get_text(6)).stdout.split() == f"çok iyi {get_text(6)}".split()
    assert json.loads(run_cli("predict", "--jsonl", get_text(6)).stdout)["score"] is None
    assert "scrape.class_values" in run_cli("indicator", "posts.csv", fails=True).output


def test_scrape_depends_on_the_classes_under_any_pipeline_file(root):
    assert "classes" in read_yaml(root / "params.yaml")["scrape"]
    assert "scrape" in read_yaml(root / "dvc.yaml")["stages"]["scrape"]["params"]


def test_report_lists_classes_as_rows_and_omits_directional_tests(root):
    page = (root / "reports" / "index.html").read_text("utf-8")
    assert "<td>&lt;b&gt;</td>" in page
    assert "Swapped ticker" in page
    assert not any(text in page for text in ('<table class="matrix', "ROC: ", "<b>Negation"))
    columns = pl.read_parquet(root / "reports" / "tables" / "probabilities.parquet").columns
    assert columns[5:9] == ["score", "probability_label", "probability_id", "macro"]


def test_score_command_uses_the_classes_of_the_model(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("posts.csv").write_text(f"text,label\n{get_text(3)},macro\n{get_text(3, 1)},score\n")
    scores = json.loads(
        run_cli("score", "posts.csv", "--json", "--model", root / paths.CHAMPION_DIRECTORY).stdout
    )
    assert (scores["macro_recall"], scores["class_macro_recall"], scores["score_recall"]) == (0.5, 1, 0)


def test_pyfunc_columns_are_unique(root, model):
    mlflow.set_tracking_uri(f"sqlite:///{root / 'mlflow.db'}")
    pyfunc = mlflow.pyfunc.load_model(f"models:/{load_settings().register_.name}@champion")
    frame = pyfunc.predict(pd.DataFrame({"text": [get_text(1)]}))
    assert list(frame.columns[:4]) == ["label", "score", "probability_score", "probability_label"]
    assert frame["label"][0] == "label"
    assert frame["score"].isna().all()


def test_server_omits_the_score_tensor_and_keeps_signals_distinct(model):
    request = InferRequest("sentiment", [InferInput("text", [1], "BYTES", [get_text(7)])])
    response = protocol.build_v2_response(request, model.predict([get_text(7)]), model)
    outputs = {output["name"]: output for output in response.to_rest()[0]["outputs"]}
    assert "score" not in outputs
    assert outputs["probabilities"]["parameters"]["labels"].split(",") == CLASSES
    DriftMetrics(model)
    for signal, expected in (("class_length", 0.01), ("length", model.bundle.reference["length"]["mean"])):
        labels = {"model_version": model.version, "signal": signal}
        assert REGISTRY.get_sample_value("moodvane_reference", labels) == pytest.approx(expected)


def test_class_values_give_a_score_and_pass_the_gate(model):
    manifest = model.manifest.model_copy(update={"class_values": tuple(VALUES.values())})
    files = {name: content for name, content in model.bundle.files.items() if name != MANIFEST_FILE}
    challenger = Model(Bundle.build(manifest, files))
    (prediction,) = challenger.predict(get_text(99))
    expected = sum(VALUES[name] * probability for name, probability in prediction.probabilities.items())
    assert prediction.score == pytest.approx(expected)
    settings = load_settings()
    result = evaluate_gate(challenger, model, pl.DataFrame(), False, settings.evaluate, settings.register_)
    assert result == NewClassValues()


def test_sampling_noise_over_many_classes_is_not_drift(model):
    random, limits = np.random.default_rng(0), load_settings().monitor.limits
    profile = Profile.model_validate(model.bundle.reference)
    for _ in range(20):
        reference, current = (
            profile.model_copy(update={"classes": dict(zip(CLASSES, counts, strict=True))})
            for counts in random.multinomial(profile.post_count, [0.01] * 100, size=2).tolist()
        )
        assert compare_profiles(reference, current, limits).verdict != "drift"


def test_annotation_workbook_offers_the_classes(model, tmp_path):
    from moodvane.labelling.project_classes import get_project_classes
    from moodvane.labelling.spreadsheet import read_annotations, write_workbook

    settings = load_settings()
    assert get_project_classes(pl.Series(["macro"]), settings) == CLASSES
    write_workbook(pl.DataFrame({"key": NAMES, "text": NAMES, "label": NAMES}), tmp_path / "a.xlsx", CLASSES)
    assert read_annotations(tmp_path / "a.xlsx", settings.scrape, "a")["label"].to_list() == NAMES
