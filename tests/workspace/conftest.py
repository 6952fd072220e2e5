import pytest

from tests.support.workspaces import TINY, Workspace


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A workspace after a bare `dvc repro`, with that run's output. Tests that modify it use a copy."""
    workspace = Workspace.create(tmp_path_factory.mktemp("finished"), TINY)
    workspace.output = workspace.run("dvc", "repro")
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path)
