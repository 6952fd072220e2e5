"""Contract tests of the adapters that depend on MLflow's internals."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl

import mlflow

from moodvane.registry.model_registry import Registry
from moodvane.tracking.path_migration import migrate_artifact_paths
from moodvane.tracking.ui_state import get_comparison_url, save_comparison_view
from tests.support.synthetic_models import build_keyword_bundle


def count_occurrences_in_database(text):
    with closing(sqlite3.connect("mlflow.db")) as connection:
        return sum(statement.count(text) for statement in connection.iterdump())


def test_path_migration_rewrites_artifact_root_in_every_table(store, in_tmp):
    with mlflow.start_run():
        Registry(store, "sentiment").register_bundle(build_keyword_bundle([0]))
    old_directory, new_directory = in_tmp.resolve() / "mlartifacts", in_tmp.resolve() / "moved/mlartifacts"
    uri_count = count_occurrences_in_database(old_directory.as_uri())
    assert uri_count >= 4  # The experiment, the run, the logged model and the model version.

    migrate_artifact_paths(artifact_directory=new_directory)

    assert count_occurrences_in_database(old_directory.as_uri()) == 0
    assert count_occurrences_in_database(new_directory.as_uri()) == uri_count


def test_ui_bundle_contains_every_key_of_the_comparison_view(store):
    save_comparison_view(store, store.get_experiment_by_name("moodvane").experiment_id, "0" * 32)
    experiment = store.get_experiment_by_name("moodvane")
    query = dict(parse_qsl(get_comparison_url(experiment).partition("?")[2]))
    (view_tag,) = (tag for tag in experiment.tags if tag.endswith(query["viewStateShareKey"]))
    missing_keys = {
        view_tag.removesuffix(query["viewStateShareKey"]),
        *json.loads(experiment.tags[view_tag]),
        *query,
        query["workflowType"],
    }
    for script_path in (Path(mlflow.__file__).parent / "server/js/build").rglob("*.js"):
        script = script_path.read_bytes()
        missing_keys = {key for key in missing_keys if key.encode() not in script}
    assert not missing_keys
