"""A small workspace, driven through the CLI."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from mlflow import MlflowClient
from ruamel.yaml import YAML

from moodvane.settings.loading import merge_settings
from moodvane.workspace.stage_dependencies import PACKAGE_DIRECTORY
from tests.support.bundles import generate_posts

BIN_DIRECTORY = Path(sys.executable).parent
TINY_NETWORK = {"options": {"filters": 10, "units": 8, "hidden": [16]}}
TINY = {
    "study": "quick",
    "contenders": {
        "cgwelstm": TINY_NETWORK | {"tune": True},
        "cgwelstm-v1": False,
        "cgwelstm-v2": False,
        "cgwelstm-v3": False,
    },
    "embed": {"dimensions": 16},
    "tune": {"trials": 3},
    "train": {"max_epochs": 2, "learning_rate": 0.01},
}


class Workspace:
    """A workspace with a private copy of the package, which a test may edit."""

    def __init__(self, directory):
        self.root, self.package = directory / "workspace", directory / "code" / "moodvane"
        self.env = os.environ | {"PYTHONPATH": str(self.package.parent), "MOODVANE_GIT_COMMIT": "c0ffee"}

    @classmethod
    def create(cls, directory, params):
        workspace = cls(directory)
        shutil.copytree(PACKAGE_DIRECTORY, workspace.package)
        workspace.root.mkdir()
        generate_posts(900).write_csv(directory / "posts.csv")
        workspace.run("moodvane", "init", ".", "--data", directory / "posts.csv")
        workspace.update_params(params)
        return workspace

    def copy(self, directory):
        shutil.copytree(self.root.parent, directory, symlinks=True, dirs_exist_ok=True)
        copy = Workspace(directory)
        copy.run("moodvane", "init", ".")
        return copy

    def start(self, program, *arguments, **options):
        """Start the command in a new process group, with stderr merged into stdout."""
        return subprocess.Popen(
            [BIN_DIRECTORY / program, *arguments],
            cwd=self.root,
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )

    def run(self, program, *arguments, fails=False, **options):
        process = self.start(program, *arguments, **options)
        output = process.communicate(timeout=900)[0]
        assert bool(process.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def update_params(self, changes):
        yaml = YAML(typ="safe")
        yaml.dump(merge_settings(yaml.load(self.root / "params.yaml"), changes), self.root / "params.yaml")

    def read_json(self, name):
        return json.loads((self.root / name).read_bytes())

    def read_leaderboard(self):
        """Return the leaderboard without its timings."""
        leaderboard = self.read_json("reports/leaderboard.json")
        return leaderboard | {
            "contenders": [entry | {"timings": None} for entry in leaderboard["contenders"]]
        }

    @property
    def mlflow(self):
        store = f"sqlite:///{self.root / 'mlflow.db'}"
        return MlflowClient(store, store)

    def list_runs(self, stage=None):
        """Return the MLflow runs, oldest first."""
        experiment = self.mlflow.get_experiment_by_name("moodvane").experiment_id
        where = f"tags.stage = '{stage}'" if stage else ""
        return self.mlflow.search_runs([experiment], where, order_by=["start_time"])


def parse_stage_names(output):
    """Return the stage names in the output of a run."""
    return [line.split()[1] for line in output.splitlines() if line[:1] + line[2:5] == "[/9]"]


def wait_until(condition, timeout_seconds=300):
    """Poll `condition` until it is true, or fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
