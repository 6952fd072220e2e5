"""Listing of architectures, and registration from workspace files and plug-ins."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from moodvane.architectures import registry
from moodvane.cli import main
from moodvane.errors import MoodvaneError
from tests.support.networks import LABELS, TEST, NetworkUnderTest

PAGE = (Path(__file__).parents[2] / "docs/architectures.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
CUSTOM_NETWORK_TEMPLATE = """
from moodvane.architectures import architecture, nn

@architecture("own")
def own(text):
    return {}
"""


@pytest.fixture
def add_network(in_tmp, monkeypatch):
    """Return a function that writes a file into `networks/`. Its registrations last for one test."""
    registry.list_architectures()
    installed = {
        name: entry
        for name, entry in registry._ARCHITECTURES.items()
        if entry.build.__module__ != "<run_path>"
    }
    monkeypatch.setattr(registry, "_ARCHITECTURES", installed)
    (in_tmp / "networks").mkdir()
    return lambda source: (in_tmp / "networks/mine.py").write_text(source, encoding="utf-8")


def run_architectures_command(*arguments):
    return CliRunner().invoke(main, ["architectures", *arguments]).output


def test_cli_and_docs_list_same_reconstructions():
    marked = {line.split()[0] for line in run_architectures_command().splitlines()[:-2] if "†" in line}
    documented = re.findall(
        r"^\| (`.*?) \|", PAGE.split("### Reconstructions")[1].split("\n#")[0], re.MULTILINE
    )
    assert len(marked) == 9
    assert marked == set(re.findall(r"`(.*?)`", " ".join(documented)))


def test_cli_shows_options_and_unknown_id_gets_suggestion():
    assert '  options.cell: "gru"\n' in run_architectures_command("cgwelstm-v3")
    with pytest.raises(MoodvaneError, match=r"Unknown architecture 'tree_lstm'.*tree-lstm"):
        registry.get_architecture("tree_lstm")


@pytest.mark.parametrize(
    "options", [{"unit": 8}, {"units": 0}, {"dropout": 1}, {"widths": []}, {"cell": "cnn"}]
)
def test_invalid_option_error_names_option(options):
    with pytest.raises(MoodvaneError, match=f"options.{next(iter(options))}"):
        registry.get_architecture("cgwelstm").validate_options(options)


@pytest.mark.slow
def test_docs_example_trains_and_bundle_scores_without_its_source(add_network, in_tmp):
    add_network(EXAMPLE)
    assert re.search(r"gated-cnn +– +A convolution, gated by another.", run_architectures_command())
    subject = NetworkUnderTest.create_tiny("gated-cnn")
    subject.train_until_converged()
    bundle_directory = subject.write_bundle(in_tmp / "bundle")
    (in_tmp / "networks/mine.py").unlink()

    command = [
        sys.executable,
        "-m",
        "moodvane",
        "predict",
        "--model",
        bundle_directory,
        "--jsonl",
        *TEST.texts,
    ]
    results = list(map(json.loads, subprocess.check_output(command).splitlines()))
    logits = subject.network.compute_logits(subject.featurizer.encode(TEST.texts))
    assert [result["label"] for result in results] == [LABELS[target] for target in TEST.targets]
    assert [result["score"] for result in results] == pytest.approx(
        np.tanh(np.diff(logits)[:, 0] / 2), abs=1e-4
    )


def test_plugin_architecture_is_listed_without_importing_tensorflow(tmp_path):
    (tmp_path / "gated.py").write_text(EXAMPLE, encoding="utf-8")
    (dist_info := tmp_path / "gated-1.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: gated\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[moodvane.architectures]\ngated = gated\n")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "moodvane", "architectures", "gated-cnn"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "options.filters: 128" in result.stdout, result.stderr[-500:]
    assert not re.search(r"\| +(tensorflow|keras)$", result.stderr, re.MULTILINE)


def test_validating_built_in_options_does_not_import_tensorflow():
    script = """
import sys
from moodvane.architectures.registry import list_architectures
for architecture in list_architectures().values():
    architecture.create_schema()
sys.exit("tensorflow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_options_are_validated_with_postponed_annotations(add_network):
    add_network(f"from __future__ import annotations\n{EXAMPLE}")
    with pytest.raises(MoodvaneError, match=r"options\.filters"):
        registry.get_architecture("gated-cnn").validate_options({"filters": -1})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", r"Cannot load .*mine.py. SyntaxError"),
        (EXAMPLE.replace('"gated-cnn"', '"han"'), r"Cannot load .*mine.py.*'han' is already registered"),
        (EXAMPLE.replace("space=", "search="), r"Cannot load .*mine.py.*'search'"),
    ],
    ids=["syntax", "duplicate-id", "unknown-argument"],
)
def test_load_error_names_file_and_cause(add_network, source, message):
    add_network(source)
    with pytest.raises(MoodvaneError, match=message):
        registry.list_architectures()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("text.embed()", "must return one vector for each post"),
        ("nn.max_over_time(text.embed(weighted=True))", "reads 'weights', so its `inputs` must name that"),
        ("nn.layers.GlobalAveragePooling1D()(text.embed().values)", "may be reading the padding"),
    ],
    ids=["steps", "input", "padding"],
)
def test_invalid_network_is_not_exported(add_network, in_tmp, result, message):
    add_network(CUSTOM_NETWORK_TEMPLATE.format(result))
    with pytest.raises(MoodvaneError, match=message):
        NetworkUnderTest.create_tiny("own").write_bundle(in_tmp / "bundle")
