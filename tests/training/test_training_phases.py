"""The train stage on a tiny encoder, a tiny network, the linear model, their ensemble and a student."""

import contextlib
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import moodvane
from moodvane.evaluation.bootstrap import BootstrapSample, is_unseen
from moodvane.evaluation.contender_scoring import score_contender
from moodvane.evaluation.training_result import Repeat, TrainingResult, get_bundle_directory
from moodvane.inference.model import Model
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.loading import parse_settings
from moodvane.stages.embed import embed
from moodvane.stages.train import train
from moodvane.training import plan
from moodvane.training.base_models import find_base_models
from moodvane.training.bundling import build_bundle
from moodvane.training.distillation.examples import build_distillation_examples
from moodvane.training.ensembling import weights as ensemble_weights
from moodvane.training.ensembling.weights import EnsembleWeights
from moodvane.training.export.quantization import is_noninferior, quantize_bundle
from moodvane.training.learners.registry import get_model_spec
from tests.support.bundles import generate_posts, preprocess_posts
from tests.support.checkpoints import create_tiny_checkpoint

pytestmark = pytest.mark.xdist_group("champion")

TEXTS = ["$BTC is soaring 🚀", "", "@user https://example.com", "the market is awful " * 30, "düşüş"]


def generate_marked_posts():
    """Return posts that end with their split's name, with unlabelled duplicates of all labelled ones."""
    split_sizes = {"train": 400, "validation": 100, "test": 100, "unlabelled": 50}
    splits = [
        generate_posts(count, seed).with_columns(pl.col("text") + f" {split}", split=pl.lit(split))
        for seed, (split, count) in enumerate(split_sizes.items())
    ]
    labelled = pl.concat(splits[:3])
    duplicates = labelled.with_columns(id="copy-" + pl.col("id"), text="RT @ann: " + pl.col("text"))
    return pl.concat([labelled, pl.concat([splits[3], duplicates]).with_columns(label=None, split=None)])


def select_all_members(logits, *_):
    """Select three members; on this separable data one would suffice, and leave composition untested."""
    return EnsembleWeights([0, 1, 2], np.array([1.0, 0.5, 0.25]), np.array([0.1, 0.0, -0.1]), 0.0)


def create_student_learner(study, contender):
    base_models = find_base_models(contender, study.train_directory, 0)
    spec = get_model_spec(contender.architecture)
    return spec.create_learner(contender, study.dataset, study.train_directory, base_models=base_models)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("phases")
    dataset_directory, test_directory = preprocess_posts(generate_marked_posts(), root)
    model = create_tiny_checkpoint(root / "tiny-bert")
    entries = {
        "encoder": {"options": {"model": str(model)}, "train": {"learning_rate": 0.02}},
        "cgwelstm": False,
        "cnn": {"options": {"filters": 8, "widths": [1]}, "train": {"max_epochs": 1}},
        "distilled": {
            "options": {"teacher": "encoder", "altered": 2, "dimensions": 8, "filters": 16, "units": 8},
            "train": {"max_epochs": 2, "learning_rate": 0.03, "batch_size": 32},
        },
    }
    settings = parse_settings({"study": "strongest", "contenders": entries, "embed": {"dimensions": 8}})
    contenders = {
        contender.name: contender
        for phase in plan.group_by_phase(plan.resolve_contenders(settings))
        for contender in phase
    }
    with contextlib.chdir(root), pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensemble_weights, "select_members", select_all_members)
        for job in plan.list_embedding_jobs(list(contenders.values())):
            embed(
                dataset_directory, root / "embeddings" / job.name, job.embed, job.recipe, job.seed, job.fold
            )
        for name, contender in contenders.items():
            result = train(
                dataset_directory,
                root / "embeddings",
                root / "none",
                root / "train" / name,
                contender,
                settings.tracking,
            )
            assert result.status == "ok", result.error
    shutil.rmtree(model)
    dataset = PreprocessedDataset(dataset_directory)
    return SimpleNamespace(
        settings=settings,
        contenders=contenders,
        dataset=dataset,
        train_directory=root / "train",
        test=BootstrapSample(pl.read_parquet(test_directory / "posts.parquet"), dataset.labels),
        models={name: moodvane.load(get_bundle_directory(root / "train" / name)) for name in contenders},
    )


@pytest.mark.parametrize("name", ["encoder", "ensemble", "distilled"])
def test_model_is_accurate_and_batch_invariant(study, name):
    model = study.models[name]
    assert (model.probabilities(study.test.texts).argmax(axis=1) == study.test.targets).mean() > 0.8
    unbatched = np.vstack([model.probabilities([text]) for text in TEXTS])
    np.testing.assert_allclose(unbatched, model.probabilities(TEXTS), atol=1e-5)
    assert [result.truncated for result in model.predict(TEXTS)] == [False, False, False, True, False]


def test_bundles_score_without_checkpoint_or_training_libraries(study):
    script = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "huggingface_hub", "safetensors", "onnx"]))
import moodvane
for directory in sys.argv[1:]:
    print(moodvane.load(directory).predict(["it is great"])[0].score)
"""
    names = ["encoder", "ensemble", "distilled"]
    directories = [get_bundle_directory(study.train_directory / name) for name in names]
    scores = subprocess.check_output([sys.executable, "-c", script, *directories], text=True).split()
    expected = [study.models[name].predict(["it is great"])[0].score for name in names]
    assert list(map(float, scores)) == pytest.approx(expected, abs=1e-6)
    assert study.models["encoder"].manifest.origin.settings["encoder"] == "tiny-bert"
    assert str(study.train_directory.parent) not in (directories[0] / "bundle.json").read_text()


def test_ensemble_logits_equal_weighted_sum_of_member_logits(study):
    model = study.models["ensemble"]
    members = model.manifest.origin.settings["members"]
    assert members.keys() == {"encoder", "cnn", "linear"}
    weighted_sum = sum(weight * study.models[name].logits(TEXTS) for name, weight in members.items())
    np.testing.assert_allclose(model.logits(TEXTS), weighted_sum + np.array([0.1, 0, -0.1]), atol=1e-4)


def test_ensemble_validation_metrics_use_out_of_fold_predictions(study, tmp_path):
    ensemble_directory = shutil.copytree(study.train_directory / "ensemble", tmp_path / "ensemble")
    validation, directory = (
        BootstrapSample(study.dataset.validation, study.dataset.labels),
        get_bundle_directory(ensemble_directory),
    )
    np.save(directory.with_suffix(".npy"), np.roll(np.load(directory.with_suffix(".npy")), 1, axis=1))
    entry = score_contender(
        TrainingResult.read(ensemble_directory),
        [directory],
        lambda _: validation,
        study.test,
        study.settings.evaluate,
    ).entry
    assert entry.validation["accuracy"] < 0.2 < 0.8 < entry.test["accuracy"]


@pytest.mark.parametrize("teacher", ["encoder", "ensemble"])
def test_quantized_teacher_is_accepted_only_without_quality_loss(study, teacher):
    full = study.models[teacher]
    quantized = Model(quantize_bundle(full.bundle))
    assert not np.array_equal(quantized.logits(TEXTS), full.logits(TEXTS))
    assert is_noninferior(quantized, full, study.test)
    assert not is_noninferior(study.models["majority"], full, study.test)


def test_distillation_examples_exclude_validation_and_test_posts(study):
    examples = build_distillation_examples(study.dataset, study.models["linear"], 6, 10**6, 0)
    words = {word for text in examples.texts for word in text.split()}
    assert words & {"train", "unlabelled", "validation", "test"} == {"train", "unlabelled"}
    assert len(examples.texts) == len(examples.soft_targets) > 4 * study.dataset.train.height
    np.testing.assert_allclose(examples.soft_targets.sum(axis=1), 1)


def test_augmented_duplicate_of_validation_post_is_dropped(study):
    posts, teacher = PreprocessedDataset(study.dataset.directory), study.models["linear"]
    augmented_text = build_distillation_examples(posts, teacher, 1, 10**6, 0).texts[-1]
    posts.validation = pl.DataFrame(
        {"copy_key": compute_duplicate_keys(pl.Series([f"RT @ann: {augmented_text.upper()}"]))}
    )
    assert augmented_text not in build_distillation_examples(posts, teacher, 1, 10**6, 0).texts


def test_training_posts_beyond_max_words_keep_hard_labels(study):
    examples = build_distillation_examples(study.dataset, study.models["linear"], 6, 100, 0)
    assert sorted(examples.texts) == sorted(study.dataset.train["text"])
    assert 0 < (examples.soft_targets.max(axis=1) < 1).sum() < 20


def test_fitted_keys_include_lineage_and_exclude_test_posts(study):
    keys = {name: model.bundle.fitted_keys for name, model in study.models.items()}
    unlabelled = study.dataset.unlabelled["copy_key"].to_numpy()
    assert not np.isin(unlabelled, keys["encoder"]).all()
    assert np.isin(keys["cnn"], keys["ensemble"]).all()
    assert np.isin([*keys["encoder"], *unlabelled], keys["distilled"]).all()
    assert is_unseen(study.test.posts, np.concatenate(list(keys.values()))).all()


@pytest.mark.parametrize("teacher", ["encoder", "cnn", "ensemble"])
def test_student_embeddings_are_initialized_from_teacher(study, teacher):
    import onnx

    options = {"altered": 0, "dimensions": 16}
    contender = study.contenders["distilled"].model_copy(
        update={"base_models": (teacher,), "options": options}
    )
    student_embeddings = create_student_learner(study, contender).trainer.embeddings
    graph = onnx.load(get_bundle_directory(study.train_directory / teacher) / "model.onnx").graph
    initializer = next(tensor for tensor in graph.initializer if tensor.name.endswith("table_0_rows"))
    teacher_embeddings = onnx.numpy_helper.to_array(initializer).astype(float)
    correlations = [
        np.corrcoef(rows[2:40])
        for rows in (student_embeddings, teacher_embeddings - teacher_embeddings.mean(axis=0))
    ]
    np.testing.assert_allclose(*correlations, atol=1e-3)


def test_fusing_projection_preserves_student_logits(study):
    contender = study.contenders["distilled"].apply_hyperparameters({"altered": 0, "max_epochs": 1})
    learner = create_student_learner(study, contender)
    fit = learner.fit(contender, lambda epoch: None)
    network = learner.trainer.build_network(contender.apply_hyperparameters({"projection": 8}))
    network.set_weights(fit.weights)
    expected, graph = network.compute_logits(learner.featurizer.encode(TEXTS)), learner.export(contender, fit)
    model = Model(build_bundle(contender, learner.featurizer, graph.onnx, study.dataset))
    np.testing.assert_allclose(model.logits(TEXTS), expected, atol=1e-4)
    assert graph.parameter_count < network.parameter_count


def test_teacher_without_embeddings_yields_word_level_student(study):
    contender = study.contenders["distilled"].model_copy(update={"base_models": ("linear",)})
    learner = create_student_learner(study, contender)
    assert {"soaring", "unlabelled"} <= set(learner.featurizer.vocabulary)
    assert learner.trainer.embeddings.shape == (len(learner.featurizer.vocabulary), 8)


def test_base_models_match_fold_and_seed_and_are_sorted_by_score(study, tmp_path):
    for name, score, seeds in [("weak", 0.5, [0, 1]), ("strong", 0.9, [0]), ("failed", 1, [])]:
        repeats = [
            Repeat(seed=seed, fold=fold, seconds=1, macro_f1=score, best_epoch=None, history=[])
            for fold in range(2)
            for seed in seeds
        ]
        TrainingResult(name=name, architecture="cnn", repeats=repeats).write(tmp_path / name)
    contender = study.contenders["distilled"].model_copy(
        update={"base_models": ("failed", "weak", "strong"), "seed": 1}
    )
    directories = [
        base_model.bundle_directory for base_model in find_base_models(contender, tmp_path, fold_index=1)
    ]
    assert directories == [
        get_bundle_directory(tmp_path / "strong", 1),
        get_bundle_directory(tmp_path / "weak", 3),
    ]
