"""Table writers never emit user text as a spreadsheet formula."""

import csv
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest

from moodvane.errors import MoodvaneError
from moodvane.posts.writers import write_table
from tests.support.reading import read_sample

FORMULAS = ["=1+1", "+1", "-2+3", "@user up", " =1+1"]
PLAIN_TEXTS = ["<script>alert(1)</script>", "$5 to $6", "düşüş;=1+1", "{=1+1}", "https://example.com"]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_csv_formulas_are_escaped(tmp_path, name, separator):
    write_table(pl.DataFrame({"text": FORMULAS + PLAIN_TEXTS, "score": -0.5}), tmp_path / name)
    content = (tmp_path / name).read_text("utf-8")
    _, *cells = csv.reader(content.splitlines(), delimiter=separator)
    assert cells == [[text, "-0.5"] for text in [*(f"'{formula}" for formula in FORMULAS), *PLAIN_TEXTS]]
    assert content.startswith("\ufeff")
    assert '"düşüş;=1+1"' in content


def test_workbook_has_no_formulas_or_hyperlinks(tmp_path):
    write_table(pl.DataFrame({"text": FORMULAS + PLAIN_TEXTS}), path := tmp_path / "a.xlsx")
    with zipfile.ZipFile(path) as workbook:
        sheet = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert "hyperlink" not in sheet
    texts = read_sample(tmp_path, path.read_bytes(), path.name).posts["text"]
    assert texts.to_list() == [text.strip() for text in FORMULAS + PLAIN_TEXTS]


def test_timestamps_are_iso_8601_in_utc(tmp_path):
    write_table(pl.DataFrame({"at": [datetime(2024, 1, 31, 14, 30, tzinfo=UTC)]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "at\n2024-01-31T14:30:00Z\n"


@pytest.mark.parametrize(("name", "cause"), [("a.xlsx", "Write a CSV"), ("a.doc", "must end in")])
def test_oversized_cell_or_unknown_suffix_is_rejected(tmp_path, name, cause):
    with pytest.raises(MoodvaneError, match=cause):
        write_table(pl.DataFrame({"text": ["a" * 40_000]}), tmp_path / name)
    assert not list(tmp_path.iterdir())
