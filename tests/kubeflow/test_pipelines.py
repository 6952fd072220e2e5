"""The compiled pipelines, and the requests sent to Kubeflow's API."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from moodvane.architectures import registry as architecture_registry
from moodvane.kubeflow import api_access
from moodvane.kubeflow.pod import enter_workspace, serialize_settings
from moodvane.settings.loading import list_studies, merge_settings, parse_settings, read_yaml
from moodvane.training import plan
from moodvane.training.learners import registry as learner_registry
from moodvane.workspace.params_file import TEMPLATE_DIRECTORY
from pipelines.__main__ import main
from tests.support.servers import ROOT

PARAMS = {
    "study": "quick",
    "storage": {"uri": "s3://bucket/moodvane", "endpoint": "http://minio:9000"},
    "tracking": {"uri": "http://mlflow:5000"},
    "kubeflow": {"image": "train:cpu", "gpu": {"image": "train:cuda"}, "pull_secret": "registry"},
    "deploy": {"image": "serve:1"},
}
LATER_PHASE_CONTENDERS = {"ensemble": {}, "distilled": {}}


def run_pipelines_cli(*arguments, fails=False, **overrides):
    Path("params.yaml").write_text(json.dumps(merge_settings(PARAMS, overrides)))
    Path("data.dvc").write_text("outs: [{md5: abc.dir, path: data}]")
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def compile_pipeline(**overrides):
    """Return the pipeline spec, and each pod's task, container and Kubernetes settings by task name."""
    run_pipelines_cli("compile", "--output", "pipeline.yaml", **overrides)
    spec, platform = YAML(typ="safe").load_all(Path("pipeline.yaml"))
    dags = [spec["root"], *(component for component in spec["components"].values() if "dag" in component)]
    pods = {
        name: task
        | spec["deploymentSpec"]["executors"][f"exec-{name}"]["container"]
        | platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][f"exec-{name}"]
        for dag in dags
        for name, task in dag["dag"]["tasks"].items()
        if f"exec-{name}" in spec["deploymentSpec"]["executors"]
    }
    return spec, pods


def get_pod_settings(pod):
    return json.loads(pod["inputs"]["parameters"]["params"]["runtimeValue"]["constant"])


def iterate_artifact_edges(spec, dag, outer_sources=None):
    """Yield (producer, consumer) for every artifact, across loop boundaries."""

    def get_nested_dag(task):
        return spec["components"][task["componentRef"]["name"]].get("dag")

    def find_producer(source):
        if "componentInputArtifact" in source:
            return outer_sources[source["componentInputArtifact"]]
        name, key = (source["taskOutputArtifact"][field] for field in ("producerTask", "outputArtifactKey"))
        loop = get_nested_dag(dag["tasks"][name])
        return loop["outputs"]["artifacts"][key]["artifactSelectors"][0]["producerSubtask"] if loop else name

    for name, task in dag["tasks"].items():
        sources = {key: find_producer(source) for key, source in task["inputs"].get("artifacts", {}).items()}
        if get_nested_dag(task):
            yield from iterate_artifact_edges(spec, get_nested_dag(task), sources)
        else:
            yield from ((get_stage_name(source), get_stage_name(name)) for source in sources.values())


def get_stage_name(task):
    """Return a task's stage, such as `train` for `train-2` and `train-wave`."""
    return task.partition("-")[0]


pytestmark = pytest.mark.usefixtures("in_tmp")


def test_kubeflow_and_dvc_dags_have_same_edges():
    stages = read_yaml(TEMPLATE_DIRECTORY / "dvc-pipeline.yaml")["stages"]
    del stages["link"]  # A pod runs the code of its image, so Kubeflow needs no links.
    producers = {
        out if isinstance(out, str) else next(iter(out)): name
        for name, stage in stages.items()
        for out in stage["outs"]
    }
    dvc_edges = {
        (producers[dep], name) for name, stage in stages.items() for dep in stage["deps"] if dep in producers
    }
    spec, pods = compile_pipeline(
        deploy={"image": None}, contenders={"cnn": {"tune": True}} | LATER_PHASE_CONTENDERS
    )
    assert set(iterate_artifact_edges(spec, spec["root"]["dag"])) == dvc_edges | {("train", "train")}
    assert set(map(get_stage_name, pods)) == set(stages)
    assert spec["root"]["inputDefinitions"]["parameters"]["data"]["defaultValue"] == "abc.dir"


def test_any_number_of_later_phases_reaches_evaluate(monkeypatch):
    class CascadeLearner(learner_registry.get_model_spec("ensemble").learner_class):
        kind, phase, requires_embeddings = "cascade", 3, True

    cascade = replace(architecture_registry.get_architecture("ensemble"), name="third", kind="cascade")
    monkeypatch.setitem(learner_registry._LEARNER_CLASSES, "cascade", CascadeLearner)
    monkeypatch.setitem(architecture_registry._ARCHITECTURES, "third", cascade)
    _, pods = compile_pipeline(contenders=LATER_PHASE_CONTENDERS | {"third": {}})

    def get_producer(task, input_name):
        return pods[task]["inputs"]["artifacts"][input_name]["taskOutputArtifact"]["producerTask"]

    assert get_producer("train-wave-3", "students") == "train-wave-2"
    assert get_producer("train-wave-3", "tables") == "embed"
    for task in ("evaluate", "register"):
        assert (get_producer(task, "ensembles"), get_producer(task, "students")) == (
            "train-wave",
            "train-wave-3",
        )


def list_pod_contenders(spec, pods):
    """Return the stage, the GPU request and the contenders' names of each pod that a fan-out starts."""
    return [
        (get_stage_name(name), "accelerator" in pods[name]["resources"], item.split(","))
        for loop in spec["root"]["dag"]["tasks"].values()
        if "iteratorPolicy" in loop
        for name in spec["components"][loop["componentRef"]["name"]]["dag"]["tasks"]
        for item in json.loads(loop["parameterIterator"]["items"]["raw"])
    ]


def test_default_study_starts_no_idle_pods():
    spec, pods = compile_pipeline(study="default", contenders={"cnn": {"train": {"device": "cpu"}}})
    fan_out_pods = list_pod_contenders(spec, pods)
    assert [pod for pod in fan_out_pods if pod[0] == "tune"] == [
        ("tune", False, ["linear"]),
        ("tune", True, ["cgwelstm"]),
    ]
    cpu_pods, gpu_pods = (
        [names for stage, has_gpu, names in fan_out_pods if (stage, has_gpu) == ("train", use_gpu)]
        for use_gpu in (False, True)
    )
    assert sorted(cpu_pods) == [["cnn"], ["linear"], ["majority"]]
    assert sorted(map(len, gpu_pods)) == [1, 1, 4, 4, 4, 5]
    assert ["encoder"] in gpu_pods and ["cgwelstm"] in gpu_pods
    first_phase, *_ = plan.group_by_phase(plan.resolve_contenders(parse_settings({"study": "default"})))
    assert sorted(name for names in cpu_pods + gpu_pods for name in names) == sorted(
        ["cnn", *(contender.name for contender in first_phase)]
    )
    assert max(pod["retryPolicy"]["maxRetryCount"] for pod in pods.values()) == 2 * 5


def test_retried_pods_may_run_for_days():
    _, pods = compile_pipeline()
    assert {pod["retryPolicy"]["backoffMaxDuration"] for pod in pods.values()} == {f"{30 * 86400}s"}


def test_only_networks_are_tuned_and_trained_on_gpus():
    _, pods = compile_pipeline(contenders={"cnn": {"tune": True}} | LATER_PHASE_CONTENDERS)
    gpu_pods = {name: pod for name, pod in pods.items() if "accelerator" in pod["resources"]}
    assert set(gpu_pods) == {"train-3", "tune-2", "train-4", "train-wave-2"}
    for pod in gpu_pods.values():
        assert pod["image"] == "train:cuda"
        assert pod["resources"]["accelerator"]["resourceType"] == "nvidia.com/gpu"
        assert pod["resources"]["resourceMemoryLimit"] == "8Gi"
        assert pod["nodeSelector"]["labels"] == {"nvidia.com/gpu.present": "true"}
        assert pod["tolerations"][0]["key"] == "nvidia.com/gpu"
        assert pod["retryPolicy"]["maxRetryCount"] == 2
        assert "ALWAYS" in pod["retryPolicy"]["policy"]
        assert get_pod_settings(pod)["train"]["device"] == "gpu"


def test_disabled_gpu_runs_all_pods_on_cpu():
    _, pods = compile_pipeline(kubeflow={"gpu": {"enabled": False, "image": None}})
    assert {pod["image"] for pod in pods.values()} == {"train:cpu"}
    assert not any("accelerator" in pod["resources"] or "nodeSelector" in pod for pod in pods.values())


def test_pods_disable_cache_read_secret_and_deploy_after_every_decision(monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_TOKEN", "X_BEARER_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    spec, pods = compile_pipeline()
    assert "hunter2" not in Path("pipeline.yaml").read_text()
    for name, pod in pods.items():
        assert not pod["cachingOptions"].get("enableCache")
        assert pod["imagePullSecret"][0]["secretName"] == "registry"
        keys = {mapping["envVar"] for mapping in pod["secretAsEnv"][0]["keyToEnv"]}
        assert "AWS_SECRET_ACCESS_KEY" in keys
        assert ("X_BEARER_TOKEN" in keys) == (name == "scrape")
        assert ("KSERVE_TOKEN" in keys) == (name == "deploy")
    assert "triggerPolicy" not in spec["root"]["dag"]["tasks"]["deploy"]
    assert ("register", "deploy") in iterate_artifact_edges(spec, spec["root"]["dag"])


@pytest.mark.parametrize("study", list_studies())
def test_pod_resolves_same_contenders_as_workspace(study):
    settings = parse_settings({"study": study, "train": {"max_epochs": 3}})
    with enter_workspace(serialize_settings(settings)) as pod_settings:
        assert plan.resolve_contenders(pod_settings) == plan.resolve_contenders(settings)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"kubeflow": {"image": None}}, "kubeflow.image is not set"),
        ({"kubeflow": {"gpu": {"image": None}}}, "kubeflow.gpu.enabled: false"),
        ({"kubeflow": {"memory": "8"}}, "kubeflow.memory"),
        ({"storage": {"uri": None}}, "storage.uri is not set"),
        ({"tracking": {"uri": "sqlite:///mlflow.db"}}, "Pods require an MLflow server"),
        ({"tracking": {"uri": "https://me:hunter2@mlflow"}}, "password in the Secret"),
        ({"embed": {"method": "pretrained", "file": "vectors.txt"}}, "only the workspace files in networks/"),
        (
            {"contenders": {"iwv": {"options": {"lexicons": ["vectors.txt"]}}}},
            "only the workspace files in networks/",
        ),
    ],
)
def test_settings_that_cannot_run_in_pods_are_rejected(overrides, expected_message):
    Path("vectors.txt").write_text("good 1 0\n")
    assert expected_message in run_pipelines_cli(
        "compile", "--output", "pipeline.yaml", fails=True, **overrides
    )
    assert not Path("pipeline.yaml").exists()


def get_posted_bodies(api, path):
    return [request.body for request in api.requests if (request.method, request.path) == ("POST", path)]


def test_submit_prints_url_and_waits(kubeflow_api, monkeypatch):
    kubeflow_api.token = "secret"
    kubeflow = {"host": kubeflow_api.url, "namespace": "team", "service_account": "runner"}
    assert "KUBEFLOW_TOKEN" in run_pipelines_cli("submit", fails=True, kubeflow=kubeflow)

    monkeypatch.setenv("KUBEFLOW_TOKEN", "secret")
    assert (
        run_pipelines_cli("submit", "--wait", kubeflow=kubeflow)
        == f"{kubeflow_api.url}/#/runs/details/run-1\n"
    )
    (run,) = get_posted_bodies(kubeflow_api, "runs")
    assert run["runtime_config"]["parameters"] == {"data": "abc.dir"}
    assert run["service_account"] == "runner"
    assert "kubernetes" in run["pipeline_spec"]["platform_spec"]["platforms"]
    assert get_posted_bodies(kubeflow_api, "experiments")[0]["namespace"] == "team"

    kubeflow_api.state = "FAILED"
    assert "finished in state FAILED" in run_pipelines_cli("submit", "--wait", fails=True, kubeflow=kubeflow)
    assert len(get_posted_bodies(kubeflow_api, "experiments")) == 1


def test_default_schedule_is_hourly_for_watch_and_weekly_for_training(kubeflow_api):
    for name in ("watch", "training"):
        run_pipelines_cli(
            "schedule", "--pipeline", name, "--data", "abc.dir", kubeflow={"host": kubeflow_api.url}
        )
    bodies = get_posted_bodies(kubeflow_api, "recurringruns")
    assert [body["trigger"]["cron_schedule"]["cron"] for body in bodies] == ["0 5 * * * *", "0 0 3 * * 1"]


def test_schedule_replaces_previous_schedule(kubeflow_api):
    kubeflow, schedule = {"host": kubeflow_api.url}, ("schedule", "--data", "abc.dir")
    assert "five fields" in run_pipelines_cli(*schedule, "--cron", "daily", fails=True, kubeflow=kubeflow)
    run_pipelines_cli(*schedule, kubeflow=kubeflow)
    output = run_pipelines_cli(*schedule, "--cron", "30 2 * * *", kubeflow=kubeflow)
    assert output == f"{kubeflow_api.url}/#/recurringrun/details/recurring_run-2\n"
    _, second = get_posted_bodies(kubeflow_api, "recurringruns")
    assert (second["trigger"]["cron_schedule"]["cron"], second["max_concurrency"]) == ("0 30 2 * * *", 1)
    assert len(get_posted_bodies(kubeflow_api, "recurringruns/recurring_run-1:disable")) == 1
    assert not get_posted_bodies(kubeflow_api, "recurringruns/recurring_run-2:disable")


@pytest.mark.parametrize("token_source", ["projected", "secret"])
def test_pod_submits_to_in_cluster_api(kubeflow_api, monkeypatch, token_source):
    """The backend sets no endpoint and mounts no token, so a pod has only what the PodDefault gives it."""
    _, pods = compile_pipeline(kubeflow={"host": kubeflow_api.url})
    pod_default = read_yaml(ROOT / "infra/profile/api-token.yaml")["spec"]
    (variable,), (mount,), (volume,) = (pod_default[key] for key in ("env", "volumeMounts", "volumes"))
    projection = volume["projected"]["sources"][0]["serviceAccountToken"]
    assert pod_default["selector"]["matchLabels"].items() <= pods["scrape"]["podMetadata"]["labels"].items()
    assert variable["value"] == f"{mount['mountPath']}/{projection['path']}"
    assert variable["name"] not in {entry["name"] for entry in pods["scrape"]["env"]}

    monkeypatch.setattr(api_access, "IN_CLUSTER_URL", kubeflow_api.url)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    for name in ("KUBECONFIG", "KF_PIPELINES_ENDPOINT"):
        monkeypatch.delenv(name)
    kubeflow_api.token = "secret"
    if token_source == "projected":
        Path("token").write_text("secret\n")
        monkeypatch.setenv(variable["name"], "token")
        assert "HTTP 401" in run_pipelines_cli("submit", fails=True, kubeflow={"host": kubeflow_api.url})
    else:
        monkeypatch.setenv("KUBEFLOW_TOKEN", "secret")
    run_pipelines_cli("submit", kubeflow=get_pod_settings(pods["scrape"])["kubeflow"])
    assert len(get_posted_bodies(kubeflow_api, "runs")) == 1


def test_submit_without_host_is_rejected():
    assert "kubeflow.host is not set" in run_pipelines_cli("submit", fails=True)
