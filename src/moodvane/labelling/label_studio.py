"""Label Studio's tasks, labelling interface and JSON exports."""

import html
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.record_adapters import get_submitted_annotations
from moodvane.utils.atomic_io import write_file_atomically, write_json


def write_tasks(sheet: pl.DataFrame, path: Path, choices: Sequence[str]) -> None:
    """Write the tasks to `path`, and an interface with `choices` to a sibling `.xml` file if absent."""
    if not (interface_path := path.with_suffix(".xml")).exists():
        with write_file_atomically(interface_path) as temporary_path:
            temporary_path.write_text(_build_interface(choices, has_targets="target" in sheet), "utf-8")
    write_json(path, [{"data": row} for row in sheet.drop("label").fill_null("").to_dicts()])


def _build_interface(choices: Sequence[str], has_targets: bool) -> str:
    lines = [
        "<View>",
        '  <Text name="post" value="$text"/>',
        *(['  <Header value="$target"/>'] if has_targets else []),
        '  <Choices name="label" toName="post" choice="single-radio" showInline="true" required="true">',
        *(f'    <Choice value="{html.escape(choice)}"/>' for choice in choices),
        "  </Choices>",
        "</View>",
    ]
    return "\n".join(lines) + "\n"


def read_export(path: Path) -> pl.DataFrame:
    """Read the `key`, `label` and `annotator` of each annotation in a JSON or JSON-MIN export."""
    try:
        rows = [row for task in json.loads(path.read_bytes()) for row in _iterate_annotations(task)]
    except ValueError as error:
        raise DataFormatError(f"{path} is not valid JSON: {error}.") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise DataFormatError(
            f"{path} is not Label Studio's JSON export of tasks from `moodvane label export`."
        ) from error
    return pl.DataFrame(rows, dict.fromkeys(("key", "label", "annotator"), pl.String), orient="row")


def _iterate_annotations(task: dict[str, Any]) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield the submitted annotations, ignoring predictions, drafts and skipped tasks."""
    if "data" not in task:
        yield task["key"], task.get("label"), _get_user_id(task.get("annotator"))
        return
    for annotation in get_submitted_annotations(task):
        for result in annotation["result"]:
            for choice in result["value"].get("choices", []):
                yield task["data"]["key"], choice, _get_user_id(annotation.get("completed_by"))


def _get_user_id(user: Any) -> str | None:
    """Return the id of `user`, which is either an integer or an object with an `id`."""
    return None if user is None else str(user["id"] if isinstance(user, dict) else user)
