"""Loading `params.yaml`, merging it with its study, and validating the result."""

import difflib
import itertools
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from moodvane import paths
from moodvane.errors import SettingsError
from moodvane.settings.schema import Settings

STUDIES_DIRECTORY = Path(__file__).parents[1] / "studies"
INHERIT = "inherit"
"""A value that is equivalent to omitting its key. `dvc exp run -S` can only set keys that are in the file."""


def load_settings(path: Path = paths.PARAMS_FILE) -> Settings:
    """Load the settings of a workspace, or the defaults if `path` does not exist."""
    return parse_settings(read_yaml(path) if path.exists() else {})


def parse_settings(params: Mapping[str, Any]) -> Settings:
    """Merge the content of a `params.yaml` with its study, and validate it."""
    params = _drop_inherited_keys(params, Settings)
    study = _read_study(params.get("study", "default"))
    contenders = _merge_contenders(study.pop("contenders", {}), params.get("contenders") or {})
    return validate_settings(Settings, merge_settings(study, params) | {"contenders": contenders})


def read_yaml(path: Path) -> dict[str, Any]:
    """Parse a YAML file whose top level is a mapping."""
    try:
        content = YAML(typ="safe").load(path) or {}
    except YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise SettingsError(
            f"{path} must contain a mapping of `key: value` lines, got {type(content).__name__}."
        )
    return content


def list_studies() -> dict[str, str]:
    """Map each study's name to its description, the first comment line of its file."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in STUDIES_DIRECTORY.glob("*.yaml")}
    return {name: text.partition("\n")[0].removeprefix("# ") for name, text in sorted(texts.items())}


def merge_settings(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `base` recursively. An empty section changes nothing."""
    merged = dict(base)
    for key, value in changes.items():
        base_value = merged.get(key)
        both_mappings = isinstance(base_value, dict) and (value is None or isinstance(value, dict))
        merged[key] = merge_settings(merged[key], value or {}) if both_mappings else value
    return merged


def validate_settings[M: BaseModel](model: type[M], values: Mapping[str, Any], section: str = "") -> M:
    """Build `model` from `values`, or raise a `SettingsError` with one line per invalid key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for detail in error.errors():
            *parents, last = detail["loc"] or ("",)
            name = ".".join(str(part) for part in (section, *parents, last) if part != "")
            if detail["type"] == "extra_forbidden":
                suggestion = suggest_name(str(last), _list_section_keys(model, parents))
                lines.append(f"  {name}: no such setting. {suggestion}")
            else:
                lines.append(
                    f"  {name}: {detail['msg'].removeprefix('Value error, ')} (got {detail['input']!r})"
                )
        raise SettingsError("\n".join(["The settings are not valid:", *lines])) from None


def suggest_name(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or lists all of them."""
    names = sorted(known)
    if matches := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {matches[0]}?"
    return f"Known: {', '.join(names) or 'none'}."


def get_default_values(model: type[BaseModel]) -> dict[str, Any]:
    """Map each key of `model` to its default value, which is a model for a nested section."""
    return {
        field.alias or name: field.get_default(call_default_factory=True)
        for name, field in model.model_fields.items()
    }


def _drop_inherited_keys(values: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    defaults = get_default_values(model)
    return {
        key: _drop_inherited_keys(value, type(defaults[key]))
        if isinstance(value, Mapping) and isinstance(defaults.get(key), BaseModel)
        else value
        for key, value in values.items()
        if value != INHERIT
    }


def _list_section_keys(annotation: Any, path: list[int | str]) -> list[str]:
    """Return the keys of the section at `path`, through optionals, lists and mappings."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        remaining_path = path if type(None) in get_args(annotation) else path[1:]
        return [
            key for argument in get_args(annotation) for key in _list_section_keys(argument, remaining_path)
        ]
    fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return _list_section_keys(fields.get(str(path[0])), path[1:]) if path else list(fields)


def _read_study(name: object) -> dict[str, Any]:
    """Read a study, merge it with the study that it `extends`, and expand its `grid`."""
    if str(name) not in list_studies():
        raise SettingsError(f"study: there is no study {name!r}. {suggest_name(str(name), list_studies())}")
    study = read_yaml(STUDIES_DIRECTORY / f"{name}.yaml")
    if axes := study.pop("grid", None):
        cells = [dict(cell) for cell in itertools.product(*(axis.items() for axis in axes))]
        grid = {".".join(cell): reduce(merge_settings, cell.values()) for cell in cells}
        study["contenders"] = grid | study.get("contenders", {})
    return merge_settings(_read_study(study.pop("extends")), study) if "extends" in study else study


def _merge_contenders(study_contenders: dict[str, Any], overrides: Any) -> Any:
    if isinstance(overrides, list) and all(isinstance(name, str) for name in overrides):
        return {name: study_contenders.get(name) for name in overrides}
    if not isinstance(overrides, dict):
        raise SettingsError(
            f"contenders: expected a list of names, or a mapping from names to settings, got {overrides!r}."
        )
    return {
        name: entry
        for name, entry in merge_settings(study_contenders, overrides).items()
        if entry is not False
    }
