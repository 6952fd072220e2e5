"""Consistency of the manual with the code."""

import re
import shlex
from pathlib import Path

import click
import pytest
from ruamel.yaml import YAML

from docs.generate import PAGES, regenerate_tables
from moodvane.cli import main
from moodvane.settings.loading import parse_settings
from moodvane.settings.schema import Settings

ROOT = Path(__file__).parents[2]
ALL_PAGES = [*PAGES, *ROOT.glob("*.md")]
SECTIONS = {field.alias or name for name, field in Settings.model_fields.items()}


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_code_blocks(language):
    pattern = re.compile(rf"^ *```{language}\n(.*?)```", re.DOTALL | re.MULTILINE)
    return [block for page in ALL_PAGES for block in pattern.findall(read_page(page))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_page(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    assert regenerate_tables(read_page(page)) == read_page(page), "Run `make docs`."


def test_every_setting_has_description():
    assert "| None" not in read_page(ROOT / "docs/settings.md")


def test_readme_links_every_page():
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in read_page(ROOT / "README.md")] == []


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), anchor


def test_settings_examples_are_valid():
    examples = [YAML(typ="safe").load(block) for block in find_code_blocks("yaml")]
    examples = [example for example in examples if example.keys() & SECTIONS]
    assert examples
    for example in examples:
        parse_settings(example)


def test_documented_commands_and_flags_exist():
    lines = [
        line.strip() for block in find_code_blocks("sh") for line in block.replace("\\\n", " ").splitlines()
    ]
    calls = [call for line in lines for call in re.findall(r"(?:^|&& |/)moodvane ([^|&>]*)", line)]
    assert calls
    for call in calls:
        words, command = shlex.split(call, comments=True), main
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, call
        known = {
            flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, call
