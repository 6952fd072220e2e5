import os
from pathlib import Path

import pytest
from hypothesis import settings

from moodvane.utils.logging import configure_logging

# No client may go looking for real keys or a metadata address.
os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.cluster_fixtures",
    "tests.support.preprocessing",
    "tests.support.bundles",
    "tests.support.servers",
    "tests.support.stores",
]


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and schemas, which may not be redistributed with the project."""
    if not os.environ.get("MOODVANE_SHARED"):
        pytest.skip("MOODVANE_SHARED does not name the directory of real data")
    return Path(os.environ["MOODVANE_SHARED"])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Reset the state that MLflow and the CLI store in the environment, so that no test inherits it."""
    for name in ("TRACKING_URI", "REGISTRY_URI", "EXPERIMENT_ID", "HTTP_REQUEST_MAX_RETRIES"):
        os.environ.pop(f"MLFLOW_{name}", None)
    configure_logging("INFO")


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    """An empty temporary directory as the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not (config.getoption("--slow") or config.getoption("-m") == "slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: run `make test SLOW=1`"))
