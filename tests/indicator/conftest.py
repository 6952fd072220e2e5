import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.inference.model import Model


@pytest.fixture(scope="session")
def model(bundle):
    return Model(bundle)


@pytest.fixture
def run_indicator(bundle):
    def invoke_command(*arguments, exit_code=0):
        result = CliRunner().invoke(main, ["indicator", "--model", str(bundle), *arguments])
        assert result.exit_code == exit_code, result.output or result.exception
        return result.output

    return invoke_command
