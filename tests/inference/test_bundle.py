import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moodvane
from moodvane.errors import BundleError, DataFormatError
from moodvane.inference.bundle import (
    FEATURIZER_FILE,
    FITTED_KEYS_FILE,
    FORMAT_VERSION,
    GRAPH_FILE,
    MANIFEST_FILE,
    REFERENCE_FILE,
    Bundle,
)


@pytest.fixture(scope="module")
def model(bundle):
    return moodvane.load(bundle)


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@given(st.lists(st.text(st.characters(), max_size=60) | st.sampled_from(["", "@a https://b.co", "NA"])))
def test_prediction_is_consistent_and_independent_of_batch(model, texts):
    results = model.predict(texts)
    assert len(results) == len(texts)
    for text, result in zip(texts, results, strict=True):
        probabilities = result.probabilities
        assert sum(probabilities.values()) == pytest.approx(1)
        assert result.label == max(probabilities, key=probabilities.get)
        assert result.score == pytest.approx(probabilities["positive"] - probabilities["negative"])
        assert model.predict([text])[0].probabilities == pytest.approx(probabilities, abs=1e-5)


def test_predict_reports_index_and_type_of_non_string_item(model):
    with pytest.raises(DataFormatError, match=r"texts\[1\] has type NoneType"):
        model.predict(["fine", None])


@pytest.mark.parametrize(
    "name", [MANIFEST_FILE, GRAPH_FILE, FEATURIZER_FILE, FITTED_KEYS_FILE, REFERENCE_FILE]
)
@pytest.mark.parametrize("corruption", ["truncated", "removed"])
def test_load_rejects_truncated_or_missing_file(bundle_copy, name, corruption):
    content = (bundle_copy / name).read_bytes()
    (bundle_copy / name).unlink()
    if corruption == "truncated":
        (bundle_copy / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(BundleError, match=r"corrupt|No model bundle"):
        moodvane.load(bundle_copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": FORMAT_VERSION + 1}, "Upgrade moodvane"),
        ({"labels": ["positive", "neutral", "negative"]}, "corrupt"),
        ({"temperature": 9.0}, "corrupt"),
        ({"files": {}}, "corrupt"),
    ],
)
def test_load_rejects_newer_format_or_modified_manifest(bundle_copy, change, message):
    (bundle_copy / MANIFEST_FILE).write_text(
        json.dumps(json.loads((bundle_copy / MANIFEST_FILE).read_text()) | change)
    )
    with pytest.raises(BundleError, match=message):
        moodvane.load(bundle_copy)


def test_bundle_contains_only_data_files(bundle):
    assert {file.suffix for file in bundle.iterdir()} == {".json", ".onnx", ".npy"}
    assert np.load(bundle / FITTED_KEYS_FILE, allow_pickle=False).dtype == np.uint64


def test_read_is_atomic_during_concurrent_writes(bundle, bundle_copy):
    first = Bundle.read(bundle)
    files = {name: content for name, content in first.files.items() if name != MANIFEST_FILE}
    second = Bundle.build(first.manifest, files | {REFERENCE_FILE: b"{}"})
    with ThreadPoolExecutor(1) as pool:
        write_future = pool.submit(lambda: [version.write(bundle_copy) for version in [second, first] * 100])
        read_hashes = set()
        while not read_hashes or not write_future.done():
            read_hashes.add(Bundle.read(bundle_copy).hash)
    assert write_future.result()
    assert read_hashes <= {first.hash, second.hash}
