"""Backward compatibility with each stored format version. The archives must never change.

Each archive is a workspace trained on synthetic posts, without its caches and the code copy in its registry.
Its `answers.json` records the probabilities that its bundles produced.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import moodvane
from moodvane.inference.bundle import FEATURIZER_FILE, FORMAT_VERSION, Bundle
from moodvane.registry.model_uri import load_bundle
from tests.support.workspaces import Workspace


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored_workspace(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"workspace-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "workspace")
    return Workspace(tmp_path)


def test_stored_bundles_reproduce_recorded_probabilities(stored_workspace):
    recorded = stored_workspace.read_json("answers.json")
    assert "models/champion" in recorded["probabilities"]
    for directory, expected in recorded["probabilities"].items():
        model = moodvane.load(directory)
        np.testing.assert_allclose(
            model.probabilities(recorded["texts"], recorded.get("targets")),
            expected,
            atol=1e-4,
            err_msg=directory,
        )
        assert model.bundle.reference
        assert len(model.bundle.fitted_keys)


def test_stored_featurizers_serialize_to_identical_bytes(stored_workspace):
    for directory in stored_workspace.read_json("answers.json")["probabilities"]:
        bundle = Bundle.read(Path(directory))
        assert bundle.featurizer.model_dump_json().encode() == bundle.files[FEATURIZER_FILE], directory


@pytest.mark.slow
def test_stored_registry_resolves_champion_alias(stored_workspace):
    assert load_bundle("models:/sentiment@champion").hash == Bundle.read(Path("models/champion")).hash


@pytest.mark.slow
def test_gate_compares_new_run_with_stored_champion(stored_workspace):
    stored_workspace.update_params(
        {"contenders": ["linear"], "train": {"balance": 1}, "register": {"min_posts": 5}}
    )
    stored_workspace.run("moodvane", "run")
    decision = json.loads(Path("reports/decision.json").read_text())
    assert (decision["version"], decision["champion"]) == (2, 1)
    assert "against the champion's" in decision["reason"]
