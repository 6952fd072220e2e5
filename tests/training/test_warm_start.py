"""Int8 weight storage, and fine-tuning that continues from an encoder bundle."""

import numpy as np
import onnx
import polars as pl
import pytest

import moodvane
from moodvane.builtin import MARKET_MODEL_URI
from moodvane.embeddings.int8_weights import read_weights, store_weights_as_int8
from moodvane.errors import SettingsError
from tests.support.learners import create_learner_for

pytestmark = pytest.mark.xdist_group("champion")

TEXTS = ["$BTC breaking out 🚀", "Shares plunge after the recall", "Results are due on Friday", "buying puts"]


def create_warm_learner(labels, model=MARKET_MODEL_URI):
    posts = pl.DataFrame({"text": TEXTS, "label": np.resize(labels, len(TEXTS))})
    return create_learner_for("encoder", posts, model=str(model))


def test_int8_storage_quarters_size_within_half_a_step():
    matrix = np.random.default_rng(0).normal(size=(200, 100)).astype(np.float32)
    matrix[0] = 0
    model = onnx.parser.parse_model("g (int32[n] ids) => (float[n, 100] rows) { rows = Gather(matrix, ids) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "matrix"))
    stored = store_weights_as_int8(model.SerializeToString())
    restored = read_weights(onnx.load_from_string(stored).graph)["matrix"]
    assert len(stored) < 0.3 * matrix.nbytes
    assert (np.abs(restored - matrix) <= np.abs(matrix).max(axis=1, keepdims=True) / 254 + 1e-6).all()


def test_untrained_warm_start_reproduces_bundle_logits_for_its_classes():
    learner, contender = create_warm_learner(["negative", "positive"])
    network = learner.trainer.build_network(contender)
    expected = moodvane.load(MARKET_MODEL_URI).logits(TEXTS)[:, [0, 2]]
    np.testing.assert_allclose(network.compute_logits(learner.featurizer.encode(TEXTS)), expected, atol=0.01)
    assert len(learner.lineage.fitted_keys) > 10_000


def test_warm_start_rejects_bundle_without_encoder(bundle):
    with pytest.raises(SettingsError, match=r"options\.model must name a checkpoint"):
        create_warm_learner(["negative", "positive"], bundle)
