"""Infrastructure errors stop tune and train, and a contender's own errors are recorded."""

import pytest

from moodvane.architectures import registry as architecture_registry
from moodvane.errors import InfrastructureError
from moodvane.evaluation.training_result import RESULT_FILE
from moodvane.settings.loading import parse_settings
from moodvane.stages.train import train
from moodvane.stages.tune import tune
from moodvane.training import plan
from moodvane.training.failures import is_infrastructure_error
from moodvane.training.learners import registry
from moodvane.training.neural.runtime import initialize_backend
from moodvane.training.tuning.history import SearchHistory
from tests.support.bundles import generate_posts, preprocess_posts

pytestmark = pytest.mark.xdist_group("champion")

USER_FILE_TEMPLATE = """
from moodvane.architectures import architecture

@architecture("custom", kind="linear", space={{"balance": [0.5, 1]}})
def build_custom():
    {statement}
"""


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return preprocess_posts(generate_posts(200), tmp_path_factory.mktemp("dataset"))[0]


@pytest.fixture(scope="module")
def tracking_uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('tracking')}/mlflow.db"


@pytest.fixture
def run_stage(in_tmp, dataset_directory, tracking_uri, monkeypatch):
    """Return a function that runs a stage on a contender; the builder of `custom` executes `statement`."""
    architectures = architecture_registry.list_architectures()
    monkeypatch.setattr(architecture_registry, "_ARCHITECTURES", architectures)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    (in_tmp / "broken_library.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.syspath_prepend(in_tmp)

    def run_contender_stage(stage, statement="pass", name="custom"):
        (in_tmp / "networks").mkdir(exist_ok=True)
        (in_tmp / "networks/custom.py").write_text(USER_FILE_TEMPLATE.format(statement=statement))
        settings = parse_settings({"contenders": {name: {"tune": True}}, "tune": {"trials": 1}})
        (contender,) = (
            contender for contender in plan.resolve_contenders(settings) if contender.name == name
        )
        inputs = dataset_directory, in_tmp / "embeddings", in_tmp / "search"
        if stage == "tune":
            return tune(*inputs, contender, settings.tracking)
        return train(*inputs, in_tmp / "result", contender, settings.tracking)

    return run_contender_stage


def assert_nothing_recorded(directory):
    assert SearchHistory.read(directory / "search").trials == []
    assert not (directory / "result" / RESULT_FILE).exists()


@pytest.mark.parametrize("stage", ["tune", "train"])
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("import missing_library", "No module named 'missing_library'"),
        ("import broken_library", "numpy.dtype size changed"),
        ("import ctypes; ctypes.CDLL('libmissing.so')", "libmissing.so"),
        ("raise MemoryError", "MemoryError"),
        ("raise RuntimeError('wrapped') from MemoryError('8 GiB')", "MemoryError: 8 GiB"),
    ],
    ids=["missing", "broken", "native", "memory", "chained"],
)
def test_infrastructure_error_stops_stage_and_is_not_recorded(run_stage, in_tmp, stage, statement, message):
    with pytest.raises(InfrastructureError, match=message) as raised:
        run_stage(stage, statement)
    assert raised.value.__cause__ is not None
    assert_nothing_recorded(in_tmp)


@pytest.mark.parametrize("stage", ["tune", "train"])
def test_tensorflow_initialization_error_of_any_type_stops_stage(run_stage, in_tmp, monkeypatch, stage):
    def raise_attribute_error(device):
        raise AttributeError("_ARRAY_API not found")

    monkeypatch.setattr(registry, "initialize_backend", raise_attribute_error)
    with pytest.raises(InfrastructureError, match=r"TensorFlow failed to initialize.*_ARRAY_API"):
        run_stage(stage, name="cnn")
    assert_nothing_recorded(in_tmp)


def test_resource_exhausted_error_is_infrastructure_error():
    initialize_backend("cpu")
    import tensorflow as tf

    assert is_infrastructure_error(tf.errors.ResourceExhaustedError(None, None, "OOM"))
    assert not is_infrastructure_error(tf.errors.InvalidArgumentError(None, None, "Incompatible shapes"))


@pytest.mark.parametrize(
    ("statement", "error_type"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("from math import missing_name", "ImportError"),
        ("open('missing.txt')", "FileNotFoundError"),
    ],
)
def test_error_in_user_file_fails_only_its_contender(run_stage, in_tmp, statement, error_type):
    run_stage("tune", statement)
    (trial,) = SearchHistory.read(in_tmp / "search").trials
    result = run_stage("train", statement)
    assert result.status == "failed"
    assert trial.error.startswith(error_type)
    assert result.error.startswith(error_type)
