import itertools
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner

import moodvane
from moodvane.cli import main
from moodvane.cli.error_messages import format_user_error
from moodvane.errors import InfrastructureError, MoodvaneError
from moodvane.inference.model import Model
from moodvane.registry import lock
from moodvane.registry.gate import ChampionTooSlow, evaluate_gate
from moodvane.registry.gate_messages import format_gate_result
from moodvane.registry.manual_promotion import roll_back_champion
from moodvane.registry.model_registry import Registry
from moodvane.registry.model_uri import load_model
from moodvane.registry.promotion import register_challenger
from moodvane.settings.evaluation import RegisterSettings, SpeedLimits
from moodvane.settings.schema import Settings
from moodvane.settings.tracking import TrackingSettings
from moodvane.stages.train import train
from moodvane.tracking.runs import call_if_exists, connect_to_mlflow, prepare_store
from moodvane.training import plan
from moodvane.utils.atomic_io import read_json
from tests.support.servers import find_free_port, is_responding, run_process, wait_until
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

pytestmark = pytest.mark.usefixtures("store")

CHAMPION_DIRECTORY = Path("models/champion")
POOR, FAIR, GOOD = (
    build_keyword_bundle(range(keyword_count), name)
    for keyword_count, name in ((3, "poor"), (6, "fair"), (9, "good"))
)


def open_registry():
    return Registry(connect_to_mlflow(TrackingSettings()), "sentiment", CHAMPION_DIRECTORY)


def submit_bundle(bundle, before_gate=lambda: None):
    def run_gate(champion):
        before_gate()
        result = evaluate_gate(
            Model(bundle),
            champion,
            generate_keyword_posts(300),
            False,
            SpeedLimits(),
            RegisterSettings(),
        )
        return result.passed, format_gate_result(result)

    registry = open_registry()
    with mlflow.start_run():
        return register_challenger(registry, bundle, run_gate)


def get_champion_name():
    """Return the champion's name, asserting that the alias and the local copy agree."""
    assert load_model("models:/sentiment@champion").version == moodvane.load().version
    return moodvane.load().manifest.name


def run_cli(*arguments):
    return CliRunner().invoke(main, arguments)


def change_workspace(directory, monkeypatch):
    """Change to `directory`, and unset the previous store's URI, which MLflow exports to the environment."""
    monkeypatch.chdir(directory)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


def test_register_stage_is_idempotent_and_records_reason():
    study = SyntheticStudy().add_contender("fair", FAIR)
    study.run_evaluate()
    first, again = study.run_register(), study.run_register()
    assert (first.promoted, again.promoted, again.version, get_champion_name()) == (True, False, 1, "fair")
    assert read_json(Path("reports/decision.json"))["reason"] == again.reason

    rejection = submit_bundle(POOR)
    assert (rejection.promoted, rejection.version, get_champion_name()) == (False, 2, "fair")
    assert (
        open_registry().client.get_model_version_by_alias("sentiment", "challenger").description
        == rejection.reason
    )
    assert [model.name for model in open_registry().client.search_registered_models()] == ["sentiment"]


@pytest.mark.parametrize(("method", "name"), [("kfold", "good"), ("paper", "good"), ("hash", "majority")])
def test_comparison_splits_and_majority_baseline_are_not_registered(method, name):
    study = SyntheticStudy(method=method).add_contender(name, GOOD)
    study.run_evaluate()
    assert study.run_register().version is None
    assert not open_registry().list_versions() and not CHAMPION_DIRECTORY.exists()


def test_rolled_back_version_requires_manual_promotion():
    assert [submit_bundle(bundle).promoted for bundle in (POOR, FAIR, GOOD)] == [True] * 3
    assert (run_cli("rollback").exit_code, get_champion_name()) == (0, "fair")
    assert "rolled back" in submit_bundle(GOOD).reason and get_champion_name() == "fair"
    assert (run_cli("rollback").exit_code, get_champion_name()) == (0, "poor")
    assert "no champion before" in run_cli("rollback").stderr

    assert (run_cli("promote").exit_code, get_champion_name()) == (0, "good")
    assert (run_cli("promote", "2").exit_code, get_champion_name()) == (0, "fair")
    assert not submit_bundle(GOOD).promoted
    assert "no version or alias 9" in run_cli("promote", "9").stderr


@pytest.mark.slow
def test_gate_can_promote_older_version_repeatedly():
    with mlflow.start_run():
        decisions = [
            register_challenger(open_registry(), item, lambda _: (True, ""))
            for item in (GOOD, FAIR, GOOD, FAIR)
        ]
    assert [(item.promoted, item.champion) for item in decisions] == [(True, 1), (True, 2)] * 2


def test_challenger_with_different_labels_requires_manual_promotion():
    submit_bundle(POOR)
    decision = submit_bundle(build_keyword_bundle(range(10), "binary", labels=("negative", "positive")))
    assert (decision.promoted, get_champion_name()) == (
        False,
        "poor",
    ) and "moodvane promote" in decision.reason
    assert (run_cli("promote").exit_code, get_champion_name()) == (0, "binary")


@pytest.mark.slow
def test_gate_uses_local_copy_when_champion_artifacts_are_missing():
    submit_bundle(FAIR)
    shutil.rmtree("mlartifacts")
    assert not submit_bundle(POOR).promoted and submit_bundle(GOOD).promoted
    assert "cannot be read" in run_cli("rollback").stderr and get_champion_name() == "good"


@pytest.mark.slow
def test_rollback_keeps_alias_when_deployment_fails():
    def fail_deployment(bundle):
        raise MoodvaneError(f"{bundle.manifest.name} did not become ready")

    submit_bundle(POOR), submit_bundle(GOOD)
    with pytest.raises(MoodvaneError, match="poor did not"):
        roll_back_champion(open_registry(), fail_deployment)
    assert get_champion_name() == "good"


def test_gate_is_reevaluated_after_concurrent_promotion():
    submit_bundle(POOR)
    gate_barrier, first_calls = Barrier(2), iter([True, True])

    def wait_at_barrier():
        if next(first_calls, False):
            gate_barrier.wait(120)

    def wait_for_first_run():
        wait_at_barrier()
        first.result()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(submit_bundle, GOOD, wait_at_barrier)
        second = pool.submit(submit_bundle, FAIR, wait_for_first_run)
    assert first.result().promoted and not second.result().promoted
    assert "(good)" in second.result().reason and get_champion_name() == "good"


def test_rejection_is_reevaluated_after_concurrent_rollback():
    submit_bundle(POOR), submit_bundle(GOOD)
    once = iter([lambda: roll_back_champion(open_registry(), lambda _: None)])
    assert submit_bundle(FAIR, lambda: next(once, lambda: None)()).promoted and get_champion_name() == "fair"


def test_lock_is_mutually_exclusive_under_contention(store, monkeypatch):
    monkeypatch.setattr(lock, "sleep", lambda _: None)
    holders, counts = [], []

    def hold_lock(holder_id):
        with lock.lock_registry(store, "sentiment"):
            holders.append(holder_id)
            store.get_registered_model("sentiment.lock")
            counts.append(len(holders))
            holders.remove(holder_id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_lock, range(100)))
    assert counts == [1] * 100


def test_every_registry_write_holds_lock(store):
    calls = []

    class RecordingClient:
        def __getattr__(self, name):
            def record_call(key, *args, **options):
                if key == "sentiment" and not name.startswith("get_"):
                    calls.append((name, bool(call_if_exists(store.get_registered_model, "sentiment.lock"))))
                return getattr(store, name)(key, *args, **options)

            return record_call

    with mlflow.start_run():
        for bundle in (FAIR, POOR):
            register_challenger(
                Registry(RecordingClient(), "sentiment", CHAMPION_DIRECTORY), bundle, lambda _: (False, "")
            )
    assert len(calls) > 8 and not [name for name, locked in calls if not locked]


def test_holder_that_lost_lock_changes_nothing(store, monkeypatch):
    submit_bundle(POOR)
    with mlflow.start_run():
        version = open_registry().register_bundle(GOOD)
    champion, find_version = open_registry().get_version("champion"), Registry.find_version

    def lose_lock_and_find_version(registry, reference):
        store.delete_registered_model("sentiment.lock")
        store.create_registered_model("sentiment.lock", description="successor")
        return find_version(registry, reference)

    with monkeypatch.context() as patch, pytest.raises(InfrastructureError, match="another run broke it"):
        patch.setattr(Registry, "find_version", lose_lock_and_find_version)
        open_registry().promote_version(version, champion, "Too late.", "gate")
    assert get_champion_name() == "poor" and open_registry().get_version(2) == version
    assert store.get_registered_model("sentiment.lock").description == "successor"


def test_workspace_path_may_contain_uri_characters(empty_store, tmp_path_factory, monkeypatch):
    parent, name = tmp_path_factory.mktemp("parent"), "what? a%20b #1 ü"
    (parent / name).mkdir()
    shutil.copy(empty_store, parent / name)
    change_workspace(parent / name, monkeypatch)
    assert submit_bundle(POOR).promoted and submit_bundle(GOOD).promoted
    assert (run_cli("rollback").exit_code, get_champion_name()) == (0, "poor")
    assert [path.name for path in parent.iterdir()] == [name]


def test_stale_lock_is_broken(store, monkeypatch):
    store.create_registered_model("sentiment.lock")
    monkeypatch.setattr(lock, "_STALE_LOCK_SECONDS", 0.2)
    assert submit_bundle(POOR).promoted


@pytest.mark.slow
def test_local_copy_and_registry_restore_each_other(store):
    submit_bundle(GOOD)
    shutil.rmtree(CHAMPION_DIRECTORY)
    assert not submit_bundle(GOOD).promoted and get_champion_name() == "good"
    store.delete_registered_model("sentiment")
    assert not submit_bundle(POOR).promoted and get_champion_name() == "good"
    store.delete_registered_model_alias("sentiment", "champion")
    assert not submit_bundle(POOR).promoted and get_champion_name() == "good"


@pytest.mark.slow
def test_moved_workspace_keeps_registry(in_tmp, tmp_path_factory, monkeypatch):
    submit_bundle(POOR), submit_bundle(FAIR)
    moved = shutil.copytree(in_tmp, tmp_path_factory.mktemp("moved") / "yeni ev")
    shutil.rmtree("mlartifacts")
    change_workspace(moved, monkeypatch)
    assert (run_cli("rollback").exit_code, get_champion_name()) == (0, "poor")
    assert submit_bundle(GOOD).promoted
    assert not (in_tmp / "mlartifacts").exists()


def test_commands_create_no_store_outside_workspace(tmp_path_factory, monkeypatch):
    change_workspace(tmp_path_factory.mktemp("elsewhere"), monkeypatch)
    assert all("no MLflow store" in run_cli(name).stderr for name in ("promote", "rollback", "ui"))
    assert not list(Path().iterdir())


def test_pyfunc_model_matches_bundle_without_workspace(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow puts the model's code on it.
    submit_bundle(build_keyword_bundle([0], words={"yükseliş": "positive", "🚀": "positive"}))
    texts = ["yükseliş 🚀", "", "nega"]
    expected, download_directory = moodvane.load().probabilities(texts), tmp_path_factory.mktemp("download")
    model_path = mlflow.artifacts.download_artifacts(
        "models:/sentiment@champion", dst_path=str(download_directory)
    )
    shutil.rmtree("mlartifacts"), shutil.rmtree("models")
    model = mlflow.pyfunc.load_model(model_path)
    predictions = model.predict(pd.DataFrame({"text": texts}))
    assert list(predictions) == model.metadata.get_output_schema().input_names()
    assert predictions[["negative", "neutral", "positive"]].to_numpy() == pytest.approx(expected)
    assert predictions["label"].to_list() == ["positive", "negative", "negative"]
    assert not list(download_directory.rglob("*.pkl"))


class DisconnectingClient:
    """An MLflow client that raises a connection error after `write_count` writes."""

    def __init__(self, client, write_count):
        self.client, self.write_count = client, write_count

    def __getattr__(self, name):
        self.write_count -= not name.startswith(("get_", "search_"))
        if self.write_count < 0:
            raise mlflow.MlflowException("Connection rejection")
        return getattr(self.client, name)


@pytest.mark.slow
def test_promotion_recovers_from_disconnect_at_every_write(store, monkeypatch):
    monkeypatch.setattr(lock, "_STALE_LOCK_SECONDS", 0)
    for write_count in itertools.count():
        for name in ("sentiment", "sentiment.lock"):
            call_if_exists(store.delete_registered_model, name)
        FAIR.write(CHAMPION_DIRECTORY)
        try:
            with mlflow.start_run():
                register_challenger(
                    Registry(DisconnectingClient(store, write_count), "sentiment", CHAMPION_DIRECTORY),
                    GOOD,
                    lambda _: (True, ""),
                )
            break
        except mlflow.MlflowException:
            assert moodvane.load().manifest.name in ("fair", "good")
        with mlflow.start_run():
            register_challenger(open_registry(), GOOD, lambda _: (True, ""))
        assert [version.contender for version in open_registry().list_versions()] == ["fair", "good"]
        assert (
            get_champion_name() == "good" and open_registry().get_version("champion").previous_champion == 1
        )
    assert write_count > 10


def test_unreachable_server_is_not_recorded_as_contender_failure(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    linear = next(
        contender for contender in plan.resolve_contenders(Settings()) if contender.name == "linear"
    )
    with socket.socket() as unlistening_socket:  # Reserves a port that refuses connections.
        unlistening_socket.bind(("127.0.0.1", 0))
        unreachable_tracking = TrackingSettings(uri=f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}")
        with pytest.raises(MoodvaneError, match="Check its server"):
            train(
                SyntheticStudy().preprocess_directory,
                Path("tables"),
                Path("tuned"),
                Path("trained"),
                linear,
                unreachable_tracking,
            )
    assert not Path("trained").exists()


WORKER_SCRIPT = """
import sys
from tests.registry.test_promotion import FAIR, GOOD, submit_bundle
print(flush=True), input()
submit_bundle(globals()[sys.argv[1]])
"""


def register_concurrently(*names, **variables):
    """Submit each named bundle from a separate process, all at the same time."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER_SCRIPT, name], env=environment, **pipes)
        for name in names
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n"), worker.stdin.flush()
    for worker in workers:
        worker.communicate(timeout=300)
    assert [worker.returncode for worker in workers] == [0] * len(names)
    assert get_champion_name() == "good"
    assert sorted(version.contender for version in open_registry().list_versions()) == ["fair", "good"]


@pytest.mark.slow
def test_concurrent_processes_promote_best_model():
    register_concurrently("FAIR", "GOOD", "GOOD")


@pytest.mark.slow
def test_ui_binds_loopback_and_registration_survives_concurrency_and_shutdown(in_tmp, monkeypatch):
    import psutil

    submit_bundle(FAIR)
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/alias?name=sentiment&alias=champion"
    ui = [sys.executable, "-m", "moodvane", "ui", "--port", port]
    with run_process(ui, lambda: is_responding(url), in_tmp / "log") as server:
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        sockets = [
            connection
            for connection in psutil.net_connections()
            if connection.pid in {process.pid for process in processes}
        ]
        assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
        assert all(process.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true" for process in processes)
        assert "--port" in run_cli("ui", "--port", str(port)).stderr
        register_concurrently("FAIR", "GOOD", MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}")

        def stop_server_and_pass(*_):
            server.terminate()
            wait_until(lambda: not is_responding(url))
            return ChampionTooSlow("is too slow")

        study = SyntheticStudy().add_contender("best", build_keyword_bundle(range(10), "best"))
        study.run_evaluate()
        with monkeypatch.context() as patch, pytest.raises(mlflow.MlflowException) as raised:
            patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
            patch.setattr("moodvane.stages.register.evaluate_gate", stop_server_and_pass)
            study.run_register()
    assert "Check its server" in format_user_error(raised.value)
    assert get_champion_name() == "good" and not Path("reports/decision.json").exists()
    prepare_store(TrackingSettings())
    assert study.run_register().version == 3 and get_champion_name() == "best"
    assert "RUNNING" not in set(mlflow.search_runs()["status"])
