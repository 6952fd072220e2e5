"""`moodvane deploy` without a cluster."""

import json

from ruamel.yaml import YAML

from moodvane.deployment.manifest import build_inference_service
from moodvane.inference.bundle import MANIFEST_FILE, Bundle
from moodvane.settings.loading import merge_settings, parse_settings
from tests.support.servers import ROOT, run_cli

PARAMS = {
    "storage": {"uri": "s3://moodvane"},
    "deploy": {"image": "registry.example.com/moodvane-serve:0.1.0"},
}


def test_dry_run_prints_example_manifest(bundle, in_tmp):
    (in_tmp / "params.yaml").write_text(json.dumps(PARAMS))
    output, bundle_hash = run_cli("deploy", "--model", bundle, "--dry-run").stdout, Bundle.read(bundle).hash
    assert f"s3://moodvane/models/{bundle_hash}/" in output
    manifest, example = (
        YAML(typ="safe").load(output),
        YAML(typ="safe").load(ROOT / "serving/inferenceservice.yaml"),
    )
    assert (
        json.loads(
            json.dumps(manifest).replace(bundle_hash, "BUNDLE-HASH").replace(bundle_hash[:12], "BUNDLE-HASH")
        )
        == example
    )
    assert json.loads(run_cli("deploy", "--model", bundle, "--dry-run", "--json").stdout) == manifest


def test_replica_memory_grows_with_bundle_unless_set(bundle):
    def get_memory(**deploy):
        manifest = build_inference_service(
            large_bundle, parse_settings(merge_settings(PARAMS, {"deploy": deploy}))
        )
        return manifest["spec"]["predictor"]["containers"][0]["resources"]["limits"]["memory"]

    large_bundle = Bundle(
        {MANIFEST_FILE: (bundle / MANIFEST_FILE).read_bytes(), "weights": bytes(424_000_000)}
    )
    assert (get_memory(), get_memory(memory="3Gi")) == ("2176Mi", "3Gi")


def test_missing_configuration_is_reported(bundle, in_tmp):
    assert "no MLflow store" in run_cli("deploy", fails=True).output
    assert "storage.uri is not set" in run_cli("deploy", "--model", bundle, fails=True).output
    (in_tmp / "params.yaml").write_text(json.dumps(PARAMS))
    assert "Set KUBECONFIG" in run_cli("deploy", "--model", bundle, fails=True).output
