"""Round-trip editing of a workspace's `params.yaml`, which preserves comments and key order."""

import io
import json
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, CommentedMap

from moodvane import paths
from moodvane.settings.loading import INHERIT, get_default_values, merge_settings, parse_settings, read_yaml
from moodvane.settings.schema import Settings
from moodvane.utils.atomic_io import write_file_atomically
from moodvane.workspace.stage_dependencies import STAGES

TEMPLATE_DIRECTORY = Path(__file__).with_name("template")


def read_params(root: Path) -> dict[str, Any]:
    """Return the content of the workspace's `params.yaml`, or of the template if there is none."""
    return read_yaml(_find_params_file(root))


def update_params(root: Path, changes: Mapping[str, Any]) -> None:
    """Validate and write `changes`, and add the missing keys that `dvc.yaml` requires."""
    current = read_params(root)
    missing = {key: value for key, value in read_params(TEMPLATE_DIRECTORY).items() if key not in current}
    updated = merge_settings(current | missing, changes)
    parse_settings(updated)
    if updated != current or not (root / paths.PARAMS_FILE).exists():
        with _edit_params(root) as document:
            _update_recursively(document, merge_settings(missing, changes))


def add_stage_keys(root: Path) -> None:
    """Add each missing key of the stages' sections as `inherit`, so that `dvc exp run -S` accepts it."""
    sections = {key: value for key, value in get_default_values(Settings).items() if key in STAGES}
    with _edit_params(root) as document:
        _add_missing_keys(document, sections)


@contextmanager
def _edit_params(root: Path) -> Iterator[CommentedMap]:
    yaml, buffer = YAML(), io.StringIO()
    document = yaml.load(_find_params_file(root)) or CommentedMap()
    yield document
    yaml.dump(document, buffer)
    with write_file_atomically(root / paths.PARAMS_FILE) as temporary_path:
        temporary_path.write_text(buffer.getvalue(), encoding="utf-8")


def _add_missing_keys(section: CommentedMap, defaults: Mapping[str, Any]) -> None:
    for key, default in defaults.items():
        if isinstance(default, BaseModel):
            if not isinstance(section.get(key), CommentedMap):
                section[key] = CommentedMap(section[key] if isinstance(section.get(key), dict) else {})
            section[key].fa.set_block_style()
            _add_missing_keys(section[key], get_default_values(type(default)))
        elif key not in section:
            section[key] = INHERIT
            section.yaml_add_eol_comment(json.dumps(default, default=str), key, column=34)


def _find_params_file(root: Path) -> Path:
    return (root if (root / paths.PARAMS_FILE).exists() else TEMPLATE_DIRECTORY) / paths.PARAMS_FILE


def _update_recursively(document: MutableMapping[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), Mapping):
            _update_recursively(document[key], value)
        else:
            document[key] = value
