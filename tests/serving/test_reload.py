"""`moodvane serve --reload`."""

import gc
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from moodvane.errors import SettingsError
from moodvane.inference.bundle import GRAPH_FILE, MANIFEST_FILE, Bundle
from moodvane.inference.model import Model
from moodvane.serving.reload import ModelWatcher
from tests.support.servers import run_model_server, wait_until


@pytest.fixture
def bundles(bundle):
    """Two bundles that differ in their temperature, and so in their version and probabilities."""
    first = Bundle.read(bundle)
    files = {name: content for name, content in first.files.items() if name != MANIFEST_FILE}
    yield first, Bundle.build(first.manifest.model_copy(update={"temperature": 5.0}), files)
    gc.unfreeze()


def test_corrupt_bundle_is_reported_once_and_retried(bundles, tmp_path, caplog):
    directory, models = tmp_path / "champion", []
    bundles[0].write(directory)
    watcher = ModelWatcher(str(directory))
    watcher.check_model(models.append)
    bundles[1].write(directory)
    (directory / GRAPH_FILE).write_bytes(b"")
    for _ in range(2):
        watcher.check_model(models.append)
    assert (models, caplog.text.count("the current model stays in service")) == ([], 1)
    bundles[1].write(directory)
    for _ in range(2):
        watcher.check_model(models.append)
    assert [model.bundle.hash for model in models] == [bundles[1].hash]


@pytest.mark.parametrize("uri", ["models:/sentiment/3", "s3://bucket/prefix"])
def test_reload_rejects_uri_that_it_cannot_follow(uri):
    with pytest.raises(SettingsError, match="--reload requires"):
        ModelWatcher(uri)


@pytest.mark.slow
def test_watcher_follows_registry_alias(bundles, store):
    import mlflow

    from moodvane.registry.model_registry import Registry

    client, models = mlflow.MlflowClient(), []
    with mlflow.start_run():
        numbers = [Registry(client, "sentiment").register_bundle(bundle).number for bundle in bundles]
    client.set_registered_model_alias("sentiment", "champion", numbers[0])
    watcher = ModelWatcher("models:/sentiment@champion")
    for number in (numbers[0], numbers[1], numbers[1], numbers[0]):
        client.set_registered_model_alias("sentiment", "champion", number)
        watcher.check_model(models.append)
    assert [model.bundle.hash for model in models] == [bundles[1].hash, bundles[0].hash]


@pytest.mark.slow
def test_reload_drops_no_request_and_each_response_names_its_model(bundles, tmp_path):
    texts = [f"the market is great {index}" for index in range(100)]
    expected_scores = {
        model.version: [prediction.score for prediction in model.predict(texts)]
        for model in map(Model, bundles)
    }
    versions = []

    def send_requests(url):
        with httpx.Client(base_url=url, timeout=60) as client:
            while versions.count(bundles[1].hash[:12]) < 10:
                response = client.post("/v1/models/sentiment:predict", json={"instances": texts})
                content = response.raise_for_status().json()
                scores = [prediction["score"] for prediction in content["predictions"]]
                assert scores == pytest.approx(expected_scores[content["model_version"]], abs=1e-5)
                versions.append(content["model_version"])

    bundles[0].write(tmp_path / "champion")
    with (
        ThreadPoolExecutor(3) as pool,
        run_model_server(tmp_path / "champion", tmp_path, "--reload") as server,
    ):
        futures = [pool.submit(send_requests, server.url) for _ in range(3)]
        wait_until(lambda: versions)
        bundles[1].write(tmp_path / "champion")
        for future in futures:
            future.result(240)
    assert set(versions) == set(expected_scores)
