"""`moodvane.train`, mainly through the manual's notebook."""

from pathlib import Path

import nbformat
import pandas as pd
import polars as pl
import pytest
from nbclient import NotebookClient

import moodvane
from moodvane.errors import DataFormatError
from moodvane.workspace.example_data import POSTS_FILE
from tests.support.bundles import generate_posts
from tests.support.servers import ROOT

SETUP_CELL = """
import logging, os, moodvane
import polars  # Its import sets a variable of its allocator.

def get_process_state():
    loggers = logging.root, logging.getLogger("moodvane")
    return os.getcwd(), dict(os.environ), [(item.level, item.handlers[:], item.propagate) for item in loggers]

initial_state = get_process_state()
"""
ASSERTION_CELL = """
assert get_process_state() == initial_state, os.environ.items() ^ initial_state[1].items()
assert isinstance(result.leaderboard, pd.DataFrame)
assert result.leaderboard["name"].tolist() == ["linear", "majority"]
assert result.leaderboard["standing"].tolist() == ["winner", "worse"]
assert result.promoted and result.model.version == moodvane.load(result.workspace / "models/champion").version
assert scored["label"].to_dict() == {"monday": "positive", "tuesday": "negative"}
"""


@pytest.mark.slow
def test_notebook_trains_and_scores(in_tmp):
    Path("data").mkdir()
    Path("docs").mkdir()
    rating = pl.col("label").replace_strict({"negative": -2, "neutral": 0, "positive": 2})
    generate_posts(400).select("id", "text", ratings=pl.concat_list(rating)).with_columns(
        id=pl.int_range(pl.len())
    ).write_ndjson(Path("data", POSTS_FILE))
    notebook = nbformat.read(ROOT / "docs/quickstart.ipynb", as_version=4)
    notebook.cells = [
        nbformat.v4.new_code_cell(SETUP_CELL),
        *notebook.cells,
        nbformat.v4.new_code_cell(ASSERTION_CELL),
    ]
    NotebookClient(notebook, resources={"metadata": {"path": "docs"}}).execute()
    output = "".join(item.get("text", "") for cell in notebook.cells for item in cell.get("outputs", []))
    assert "[9/9] register" in output
    assert [path.name for path in Path("docs").iterdir()] == ["sentiment"]
    stored_posts = pl.read_parquet("docs/sentiment/work/scrape/posts.parquet")
    assert set(stored_posts["id"]) == set(map(str, range(400)))


@pytest.mark.slow
def test_unreadable_frame_raises_and_keeps_previous_frame(tmp_path):
    (tmp_path / "data").mkdir()
    generate_posts(10).write_parquet(previous_path := tmp_path / "data/frame.parquet")
    content = previous_path.read_bytes()
    with pytest.raises(DataFormatError, match="no text column"):
        moodvane.train(pd.DataFrame({"a": [1, "x"], 0: [1, 2]}), tmp_path)
    assert previous_path.read_bytes() == content


@pytest.mark.parametrize("data", [None, [], [("great", "positive")], {"text": ["great"]}])
def test_unsupported_data_is_rejected(data):
    with pytest.raises(DataFormatError, match="`data` must be"):
        moodvane.train(data)
