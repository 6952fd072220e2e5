"""The documented installation routes, each in a clean environment outside the checkout."""

import json
import os
import re
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import pytest

import moodvane
from tests.support.bundles import generate_posts
from tests.support.workspaces import TINY_NETWORK

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("install")]

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/uv/bin/uv"
LOCK_FILE = ROOT / "requirements.lock"


def run_checked(*command, cwd):
    environment = os.environ | {"UV_SYSTEM_CERTS": "1"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_installed(directory, *arguments):
    command = [directory / ".venv/bin/moodvane", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.fixture(scope="module")
def dist_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_checked("make", "dist", f"DIST={directory}", f"PYTHON={sys.executable}", cwd=ROOT)
    return directory


@pytest.fixture(scope="module")
def base_install(dist_directory, tmp_path_factory):
    """A directory whose `.venv` has the wheel without extras, installed by pip."""
    directory = tmp_path_factory.mktemp("base-install")
    run_checked(sys.executable, "-m", "venv", ".venv", cwd=directory)
    wheels = dist_directory.glob("moodvane-*.whl")
    run_checked(
        directory / ".venv/bin/pip", "install", "--no-compile", "-c", LOCK_FILE, *wheels, cwd=directory
    )
    return directory


def test_wheel_contains_exactly_the_package(dist_directory):
    names = zipfile.ZipFile(*dist_directory.glob("moodvane-*.whl")).namelist()
    files = (file for file in (ROOT / "src/moodvane").rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert {name for name in names if ".dist-info/" not in name} == {
        file.relative_to(ROOT / "src").as_posix() for file in files
    }


def test_base_install_predicts_and_builds_index_without_tensorflow(base_install, bundle):
    assert not list(base_install.glob(".venv/lib/*/site-packages/tensorflow*"))
    result = run_installed(base_install, "predict", "--jsonl", "--model", bundle, "a great day 🚀")
    expected = moodvane.load(bundle).predict("a great day 🚀")[0].score
    assert json.loads(result.stdout)["score"] == pytest.approx(expected, abs=1e-5)
    result = run_installed(base_install, "indicator", "--demo", "--model", bundle)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("init here", "train"),
        ("run", "train"),
        ("ui", "train"),
        ("promote", "train"),
        ("serve", "serve"),
        ("inspect s3://bucket/posts.csv", "s3"),
    ],
)
def test_command_names_missing_extra(base_install, command, extra):
    result = run_installed(base_install, *command.split())
    assert result.returncode == 1
    assert f'needs the "{extra}" extra' in result.stderr


@pytest.mark.parametrize("route", ["git", "wheels"])
def test_full_install_trains_predicts_and_serves(route, dist_directory, tmp_path):
    (wheel,) = dist_directory.glob("moodvane-*.whl")
    requirements = {
        "git": [f"moodvane[all] @ git+{ROOT.as_uri()}"],
        "wheels": [f"{wheel}[all]", *dist_directory.glob("gensim-*.whl")],
    }
    run_checked(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    run_checked(
        UV, "pip", "install", "--python", ".venv", "-c", LOCK_FILE, *requirements[route], cwd=tmp_path
    )
    program, workspace = tmp_path / ".venv/bin/moodvane", tmp_path / "workspace"
    generate_posts(600).write_csv(tmp_path / "posts.csv")
    run_checked(program, "init", workspace, "--data", "posts.csv", cwd=tmp_path)
    variants = dict.fromkeys(("cgwelstm-v1", "cgwelstm-v2", "cgwelstm-v3"), False)
    params = {
        "study": "quick",
        "contenders": {"cgwelstm": TINY_NETWORK, "linear": {"tune": False}, **variants},
        "embed": {"dimensions": 16},
        "train": {"max_epochs": 2, "learning_rate": 0.01},
    }
    (workspace / "params.yaml").write_text(json.dumps(params))
    run_checked(program, "run", cwd=workspace)

    leaderboard = json.loads((workspace / "reports/leaderboard.json").read_text())
    network = next(entry for entry in leaderboard["contenders"] if entry["name"] == "cgwelstm")
    assert network["validation"]["macro_f1"] > 0.7
    assert (
        json.loads(run_checked(program, "predict", "--jsonl", "great", cwd=workspace))["label"] == "positive"
    )
    command = [program, "serve", "--port=0", "--grpc-port=0"]
    with subprocess.Popen(command, cwd=workspace, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://[\d.:]+", line)))
            body = json.dumps({"instances": ["great"]}).encode()
            with urllib.request.urlopen(f"{url}/v1/models/sentiment:predict", body) as response:
                assert json.load(response)["predictions"][0]["label"] == "positive"
        finally:
            server.terminate()


def test_gensim_build_reports_missing_compiler(tmp_path):
    command = [UV, "build", "--wheel", "--python", sys.executable, "-o", tmp_path, ROOT / "tools/gensim"]
    environment = os.environ | {"UV_SYSTEM_CERTS": "1", "CXX": "no-such-compiler"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode
    assert "requires a C and a C++ compiler" in result.stderr
