import html
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from prometheus_client import REGISTRY

from moodvane.cli import main
from moodvane.inference.bundle import REFERENCE_FILE, Bundle
from moodvane.inference.model import Model
from moodvane.monitoring.drift import compare_profiles
from moodvane.monitoring.drift_check import check_drift, drop_biased_labels, select_new_posts
from moodvane.monitoring.profile import Histogram, Profile, build_reference, compute_profile
from moodvane.monitoring.report import write_report
from moodvane.monitoring.shift_estimate import ShiftEstimate
from moodvane.posts.readers.reader import ReadResult
from moodvane.posts.schema import VOTE_SCHEMA, conform_to_schema
from moodvane.serving.metrics import DriftMetrics
from moodvane.settings.monitor import Limits, MonitorSettings
from moodvane.settings.schema import Settings
from tests.support.bundles import CLASS_KEYWORDS, generate_posts

TEXT, LABEL, TIME = pl.col("text"), pl.col("label"), pl.col("created_at")
OOV_TEXT = TEXT + " zorblat quuxify"


@pytest.fixture(scope="module")
def bundle(bundle, tmp_path_factory):
    """The shared bundle, with a reference that is large enough to rule out drift."""
    model, validation = Model(bundle), generate_posts(3000, seed=11)
    reference = json.dumps(build_reference(model, validation["text"], validation["label"])).encode()
    files = {name: model.bundle.files[name] for name in model.manifest.files} | {REFERENCE_FILE: reference}
    Bundle.build(model.manifest, files).write(directory := tmp_path_factory.mktemp("monitored") / "bundle")
    return directory


@pytest.fixture(scope="module")
def model(bundle):
    return Model(bundle)


@pytest.fixture(scope="module")
def posts():
    return generate_posts(600, seed=7)


def run_check(posts, model, days=None, **settings):
    return check_drift(select_new_posts(posts, model, days), model, MonitorSettings(**settings))


def get_alarms(drift):
    return {signal.name for signal in drift.signals if signal.alarm}


@pytest.mark.parametrize(
    ("size", "expected"), [(100, "inconclusive"), (500, "no drift"), (10_000, "no drift")]
)
def test_in_distribution_batches_raise_no_alarm(model, size, expected):
    assert run_check(generate_posts(size, seed=size), model).verdict == expected


def build_profile(post_count, recall=0.7, turkish_fraction=0.0):
    """Build the profile of `post_count` posts in two balanced classes, without sampling noise."""
    half, turkish_count = post_count // 2, round(post_count * turkish_fraction)
    histogram, correct_count = Histogram(edges=[0], counts=[half, half], mean=0), round(half * recall)
    return Profile(
        post_count=post_count,
        unknown=histogram,
        length=histogram,
        confidence=histogram,
        language={"en": post_count - turkish_count, "tr": turkish_count, "other": 0, "undetermined": 0},
        classes={"negative": half, "positive": half},
        confusion=[[correct_count, half - correct_count], [half - correct_count, correct_count]],
    )


@pytest.mark.parametrize(
    ("name", "change"), [("quality", {"recall": 0.6}), ("language", {"turkish_fraction": 0.2})]
)
def test_unresolved_shift_is_inconclusive_until_required_posts_arrive(name, change):
    drift = compare_profiles(build_profile(402), build_profile(100, **change), Limits())
    signal = next(signal for signal in drift.signals if signal.name == name)
    assert (drift.verdict, signal.verdict) == ("inconclusive", "inconclusive")
    assert f"requires about {signal.required_post_count:,} " in "".join(drift.reasons)
    larger = compare_profiles(
        build_profile(402), build_profile(signal.required_post_count, **change), Limits()
    )
    assert get_alarms(larger) == {name}


def test_no_drift_requires_enough_current_and_reference_posts():
    small = compare_profiles(build_profile(2000), build_profile(100), Limits())
    assert small.verdict == "inconclusive"
    larger = compare_profiles(build_profile(2000), build_profile(small.required_post_count), Limits())
    assert (larger.verdict, larger.reasons, larger.required_post_count) == ("no drift", [], None)
    unresolvable = compare_profiles(build_profile(100), build_profile(100_000), Limits())
    assert (unresolvable.verdict, unresolvable.required_post_count) == ("inconclusive", None)
    assert "more validation posts" in unresolvable.reasons[0]


@pytest.mark.parametrize("post_count", [100, 2000])
def test_shift_at_limit_is_ruled_out_in_at_most_five_percent_of_samples(post_count):
    rng = np.random.default_rng(0)
    upper_bounds = [
        ShiftEstimate.from_proportions(
            rng.binomial(402, 0.3) / 402, rng.binomial(post_count, 0.4) / post_count, 402, post_count
        ).upper_bound
        for _ in range(4000)
    ]
    assert np.mean(np.less_equal(upper_bounds, 0.1)) == pytest.approx(0.05, abs=0.012)


def test_unknown_words_exclude_personal_data(posts, model):
    suffix = (
        " (wagmi) FTX! Satoshi @vitalik vitalik #hodlers ann@example.com example.com/xyzzy 5550100 u/someone"
    )
    batch = posts.head(20).with_columns(
        text=TEXT + suffix + pl.Series([" rareword"] * 4 + [" spamword"] * 16),
        author=pl.Series(["a", "b", "c", "d"] + ["e"] * 16),
    )
    assert run_check(batch, model).unknown_words == {"ftx": 20, "wagmi": 20}


@pytest.mark.parametrize(
    ("signal", "change"),
    [
        ("unknown", {"text": OOV_TEXT}),
        ("length", {"text": TEXT + " and we have it today for this week"}),
        ("language", {"text": TEXT + " bu çok güzel bir şey değil ama yine yükseliyor"}),
        (
            "classes",
            {
                "text": TEXT.str.replace_many(CLASS_KEYWORDS["positive"], CLASS_KEYWORDS["negative"]),
                "label": None,
            },
        ),
        ("confidence", {"text": TEXT + " great awful flat"}),
        ("quality", {"label": LABEL.shuffle(0)}),
    ],
)
def test_each_signal_detects_its_shift_unless_disabled(posts, model, signal, change):
    changed = posts.with_columns(**change)
    drift = run_check(changed, model)
    assert drift.verdict == "drift"
    assert signal in get_alarms(drift)
    assert signal not in get_alarms(run_check(changed, model, limits={signal: 1}))


def test_small_shift_raises_no_alarm_at_any_sample_size(posts, model):
    perturbed = posts.with_columns(text=pl.when(pl.int_range(pl.len()) < 30).then(OOV_TEXT).otherwise(TEXT))
    reference, current = (
        compute_profile(model, sample["text"], sample["label"]).model_copy(update={"post_count": 10**9})
        for sample in (posts, perturbed)
    )
    unknown = compare_profiles(reference, current, Limits()).signals[0]
    assert (unknown.shift, unknown.alarm) == (pytest.approx(0.05), False)
    assert unknown.estimate.sampling_error < 0.001


def test_class_prior_shift_raises_no_quality_alarm(posts, model):
    imbalanced = pl.concat([posts.filter(label="negative"), posts.head(60)])
    assert get_alarms(run_check(imbalanced, model)) == {"classes"}


def test_model_made_labels_are_not_compared_with_human_reference(posts, model):
    mislabelled = posts.with_columns(pl.col("label").shuffle(seed=0))
    assert get_alarms(run_check(mislabelled, model)) == {"quality"}
    drift = run_check(mislabelled.with_columns(label_origin=pl.lit("model")), model)
    assert "quality" not in [signal.name for signal in drift.signals]


def test_duplicates_and_fitted_posts_are_excluded(posts, model):
    duplicated = pl.concat([posts, *[posts.head(1).with_columns(text=OOV_TEXT)] * 2000])
    assert run_check(duplicated, model).verdict == "no drift"
    fitted = generate_posts(1500)
    assert (
        run_check(pl.concat([fitted, posts.head(200).with_columns(text=OOV_TEXT)]), model).verdict == "drift"
    )
    assert run_check(posts.head(20), model).verdict == "inconclusive"


def test_days_window_ignores_future_timestamp(posts, model):
    recent = TIME.max() - timedelta(days=2) < TIME
    drifting = posts.with_columns(text=pl.when(recent).then(OOV_TEXT).otherwise(TEXT))
    mistyped = posts.head(1).with_columns(created_at=datetime(2204, 1, 1, tzinfo=UTC))
    assert not get_alarms(run_check(drifting, model))
    assert run_check(pl.concat([drifting, mistyped]), model, days=2).verdict == "drift"


def test_uncertainty_sampled_labels_are_dropped(posts):
    labelled = conform_to_schema(
        posts.head(4).with_columns(split=pl.Series(["train", "test", "train", "test"]))
    )
    votes = conform_to_schema(labelled.head(2).with_columns(annotator=pl.lit("sheet")), VOTE_SCHEMA)
    unbiased = drop_biased_labels(ReadResult(labelled, votes, labelled.clear(), []), Settings())
    assert unbiased["label"].to_list() == [None, *labelled["label"][1:]]


def test_server_metrics_match_profile(posts, model):
    texts = posts.head(50).select(OOV_TEXT).to_series().to_list()
    names = ("unknown_sum", "length_sum", "confidence_sum", "languages_total", "predictions_total")
    extra_labels = ({}, {}, {}, {"language": "en"}, {"label": "positive"})

    def read_metrics():
        pairs = zip(names, extra_labels, strict=True)
        version = {"model_version": model.version}
        return [
            REGISTRY.get_sample_value(f"moodvane_{name}", version | labels) or 0 for name, labels in pairs
        ]

    metrics, initial_values = DriftMetrics(model), read_metrics()
    metrics.observe_batch(texts, model.predict(texts))
    metrics.flush_sample()
    profile = compute_profile(model, texts, [None] * 50)
    sums = [50 * histogram.mean for histogram in (profile.unknown, profile.length, profile.confidence)]
    expected = [*sums, profile.language["en"], profile.classes["positive"]]
    increments = [final - initial for final, initial in zip(read_metrics(), initial_values, strict=True)]
    assert increments == pytest.approx(expected, abs=1e-3)
    reference = {"model_version": model.version, "signal": "length"}
    assert REGISTRY.get_sample_value("moodvane_reference", reference) == (
        Profile.model_validate(model.bundle.reference).length.mean
    )


def test_report_tabulates_nonempty_histogram_bins(model, tmp_path):
    reference = Profile.model_validate(model.bundle.reference)
    reference, current = (
        reference.model_copy(update={"length": Histogram.from_values(np.array(lengths), [2, 4, 8])})
        for lengths in ([1, 2, 2, 8], [5, 9])
    )
    report = write_report(compare_profiles(reference, current, Limits()), model, tmp_path).read_text("utf-8")
    table = report.partition("Tokens per post")[2].partition("</table>")[0]
    assert [html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", table)] == [
        *("≤ 2", "75.0%", "0.0%"),
        *("(4, 8]", "25.0%", "50.0%"),
        *("> 8", "0.0%", "50.0%"),
    ]


def test_command_reports_status_in_output_files_mlflow_and_exit_code(posts, bundle, store):
    import mlflow

    def run_monitor(data):
        data.write_csv("posts.csv")
        return CliRunner().invoke(main, ["monitor", "posts.csv", "--model", str(bundle)])

    stable, drifted, empty = (
        run_monitor(posts),
        run_monitor(posts.with_columns(text=OOV_TEXT)),
        run_monitor(posts.clear()),
    )
    assert (stable.exit_code, stable.stdout) == (0, "No drift.\n")
    assert (drifted.exit_code, empty.exit_code) == (3, 1)
    assert re.match(r"Drift.\n  Unknown words: was 0% .* \(shift 1.00, limit 0.10\)", drifted.stdout)
    result = json.loads(Path("reports/monitor/verdict.json").read_text())
    assert result["verdict"] == "drift"
    assert result["reasons"][0] in Path("reports/monitor/drift.html").read_text()
    runs = mlflow.search_runs(order_by=["start_time"], output_format="list")
    assert [run.data.tags["verdict"] for run in runs] == ["no drift", "drift"]
    assert runs[1].data.metrics["shift.unknown"] == result["signals"][0]["shift"]
    assert [file.path for file in store.list_artifacts(runs[1].info.run_id)] == ["drift.html"]
    assert "zorblat" in Path("reports/monitor/drift.html").read_text()
    assert "zorblat" not in mlflow.artifacts.load_text(f"runs:/{runs[1].info.run_id}/drift.html")
    assert "zorblat" not in json.dumps([result, runs[1].data.tags])


def test_inconclusive_check_outside_workspace_exits_zero_and_creates_no_store(posts, bundle, in_tmp):
    posts.head(30).write_csv("posts.csv")
    result = CliRunner().invoke(main, ["monitor", "posts.csv", "--model", str(bundle)])
    required_count = json.loads(Path("reports/monitor/verdict.json").read_text())["required_posts"]
    assert result.exit_code == 0
    assert result.stdout.startswith("Inconclusive.") and f"at least {required_count:,}" in result.stdout
    assert sorted(path.name for path in in_tmp.iterdir()) == ["posts.csv", "reports"]
