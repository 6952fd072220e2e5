import subprocess
import sys

import pytest

from moodvane.errors import SettingsError
from moodvane.registry.model_uri import load_bundle
from tests.support.synthetic_models import build_keyword_bundle

SCRIPT = """
import sys
from moodvane.registry.model_uri import load_model
print(load_model(sys.argv[1]).manifest.name, *{"mlflow", "boto3"} & sys.modules.keys())
"""


def test_loading_from_directory_imports_neither_mlflow_nor_boto3(tmp_path):
    build_keyword_bundle([0], "local").write(tmp_path / "bundle")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "bundle"], text=True)
    assert output.split() == ["local"]


def test_registry_uri_without_alias_or_version_is_rejected(in_tmp):
    with pytest.raises(SettingsError, match="got 'models:/sentiment'"):
        load_bundle("models:/sentiment")
