"""Logging of a bundle as an MLflow pyfunc model, and its download."""

import re
import shutil
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from moodvane.inference.bundle import Bundle
from moodvane.inference.columns import get_probability_columns

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def log_bundle(bundle: Bundle, name: str) -> str:
    """Log `bundle` and moodvane's code to the active run, and return the model URI."""
    numeric_columns = [
        ColSpec("double", column) for column in ("score", *get_probability_columns(bundle.manifest.labels))
    ]
    signature = ModelSignature(
        Schema([ColSpec("string", "text"), ColSpec("string", "target", required=False)]),
        Schema([ColSpec("string", "label"), *numeric_columns, ColSpec("boolean", "supported")]),
    )
    with TemporaryDirectory() as temporary_directory:
        bundle.write(Path(temporary_directory, "bundle"))
        # The pyfunc model never loads the built-in one, which would add its size to every version.
        code_directory = shutil.copytree(
            _PACKAGE_DIRECTORY,
            Path(temporary_directory, "moodvane"),
            ignore=shutil.ignore_patterns("market", "*.csv", "__pycache__"),
        )
        return mlflow.pyfunc.log_model(
            name=name,
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"bundle": str(Path(temporary_directory, "bundle"))},
            code_paths=[str(code_directory)],
            signature=signature,
            pip_requirements=list(_get_pinned_requirements()),
        ).model_uri


def download_bundle(model_uri: str) -> Bundle:
    """Download the bundle of the logged model at `model_uri`."""
    with TemporaryDirectory() as temporary_directory:
        return Bundle.read(
            Path(
                mlflow.artifacts.download_artifacts(
                    f"{model_uri}/artifacts/bundle", dst_path=temporary_directory
                )
            )
        )


@cache
def _get_pinned_requirements() -> tuple[str, ...]:
    """Pin the base requirements to the installed versions. MLflow would infer them in a subprocess."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("moodvane") or [] if ";" not in line]
    return tuple(f"{name}=={metadata.version(name)}" for name in names)
