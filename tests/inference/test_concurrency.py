"""Multithreaded inference and lazy imports."""

import subprocess
import sys

import numpy as np
import pytest

from moodvane.inference import model
from moodvane.inference.model import Model
from tests.support.bundles import generate_posts


def test_logits_are_independent_of_thread_count(bundle, monkeypatch):
    monkeypatch.setattr(model, "_ENCODING_BATCH_SIZE", 70)
    monkeypatch.setattr(model, "_PREFETCH_BATCHES", 1)
    texts = generate_posts(300)["text"].to_list() * 2
    sequential_model = Model(bundle, threads=1)
    parallel_logits = Model(bundle, threads=3).logits(texts)
    assert np.array_equal(parallel_logits, sequential_model.logits(texts))
    assert parallel_logits == pytest.approx(
        np.vstack([sequential_model.logits([text]) for text in texts]), abs=1e-5
    )


def test_worker_thread_error_propagates_to_caller(bundle, monkeypatch):
    parallel_model = Model(bundle, threads=2)
    monkeypatch.setattr(parallel_model, "_input_names", [])
    with pytest.raises(ValueError, match="missing"):
        parallel_model.logits(generate_posts(50)["text"])


def test_help_does_not_import_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "moodvane", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split()[-1] for line in lines}
    assert "click" in imported and not imported & {"numpy", "polars", "pydantic", "ruamel.yaml"}
