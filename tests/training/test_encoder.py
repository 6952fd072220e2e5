import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

from moodvane.embeddings.transformer_checkpoint import Checkpoint
from moodvane.errors import MoodvaneError
from tests.support.checkpoints import compute_reference_states, create_random_weights, create_tiny_checkpoint
from tests.support.learners import create_learner_for

pytestmark = pytest.mark.xdist_group("champion")


def create_encoder_learner(texts, **options):
    labels = np.resize(["negative", "positive"], len(texts))
    return create_learner_for("encoder", pl.DataFrame({"text": texts, "label": labels}), **options)


def compute_pooled_states(learner, contender, mixed_precision=False):
    """Return the input of the untrained output layer for the training posts, in one padded batch."""
    import keras

    network = learner.trainer.build_network(learner.apply_preset(contender), mixed_precision)
    features = keras.Model(network.body.input, network.body.get_layer("logits").input)
    batch = network.build_inputs(network.posts.get_batch(np.arange(len(network.posts.lengths))))
    return features(batch).numpy().astype(np.float32)


@pytest.mark.parametrize(("model_type", "position_offset"), [("bert", 0), ("roberta", 2)])
def test_hidden_states_match_reference_bert(tmp_path, model_type, position_offset):
    texts = ["it is great", "the market is weak again this week"]
    learner, contender = create_encoder_learner(
        texts, model=str(create_tiny_checkpoint(tmp_path, model_type))
    )
    tokenizer = learner.featurizer._compiled
    weights = create_random_weights(len(Checkpoint(str(tmp_path))["embeddings.word_embeddings.weight"]))
    expected = [
        compute_reference_states(weights, tokenizer.encode(f" {text}").ids, position_offset) for text in texts
    ]
    np.testing.assert_allclose(
        compute_pooled_states(learner, contender), [states.mean(0) for states in expected], atol=1e-4
    )


@pytest.mark.slow
def test_default_encoder_matches_published_onnx_export():
    import onnxruntime
    from huggingface_hub import hf_hub_download

    texts = ["Shares fell sharply, and nobody knows why.", "An unbelievably good quarter"]
    learner, contender = create_encoder_learner(texts)
    published = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for text, actual in zip(texts, compute_pooled_states(learner, contender), strict=True):
        ids = np.array([learner.featurizer._compiled.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        np.testing.assert_allclose(actual, published.run(None, inputs)[0][0].mean(axis=0), atol=1e-4)


def test_bfloat16_states_are_close_to_float32_states(tmp_path):
    texts = ["it is great", "the market is weak again this week"]
    learner, contender = create_encoder_learner(texts, model=str(create_tiny_checkpoint(tmp_path)))
    mixed, full = (compute_pooled_states(learner, contender, precision) for precision in (True, False))
    assert 0 < np.abs(mixed - full).max() < 0.05 * np.abs(full).max()


def test_token_budget_reduces_epochs_before_posts(tmp_path):
    texts, model = ["the market is great"] * 50, str(create_tiny_checkpoint(tmp_path))
    for token_budget, epoch_count, post_count in [(600, 2, 50), (120, 1, 20)]:
        learner, _ = create_encoder_learner(texts, model=model, max_pieces=token_budget)
        assert (learner.max_epochs, len(learner.trainer.train.targets)) == (epoch_count, post_count)
        assert learner.trainer.train_examples.dropped_count == 50 - post_count


@pytest.mark.parametrize(
    ("corrupt_checkpoint", "message"),
    [
        (
            lambda directory: create_tiny_checkpoint(directory, model_type="gpt2"),
            "not a BERT or RoBERTa encoder",
        ),
        (
            lambda directory: create_tiny_checkpoint(directory, num_hidden_layers=1),
            "Received options.layers=2",
        ),
        (lambda directory: (directory / "config.json").unlink(), "has no config.json"),
        (lambda directory: (directory / "config.json").write_text("{"), "config.json is truncated"),
        (lambda directory: (directory / "vocab.txt").unlink(), "has no tokenizer.json"),
        (lambda directory: (directory / "model.safetensors").unlink(), "a pickle is never loaded"),
        (lambda directory: (directory / "model.safetensors").write_text("version"), "truncated or corrupt"),
        (
            lambda directory: save_file({"x": np.ones(1)}, directory / "model.safetensors"),
            "lacks the weights",
        ),
        (
            lambda directory: directory.rename(directory.with_name("moved")),
            "neither a directory nor a Hugging Face id",
        ),
    ],
)
def test_invalid_checkpoint_is_rejected_with_cause(tmp_path, corrupt_checkpoint, message):
    corrupt_checkpoint(directory := create_tiny_checkpoint(tmp_path / "model"))
    with pytest.raises(MoodvaneError, match=message):
        create_encoder_learner(["up", "down"], model=str(directory), layers=2)
