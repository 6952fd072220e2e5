"""Regenerates the tables of the manual from the code. `make docs` runs it."""

import annotationlib
import inspect
import json
import pkgutil
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from moodvane.architectures.registry import list_architectures
from moodvane.settings.loading import list_studies
from moodvane.settings.schema import Settings

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end generated -->)", re.DOTALL)
_PYTHON_NAMES = {
    "moodvane": "train load",
    "moodvane.api.training": "TrainResult",
    "moodvane.inference.model": "Model Model.predict Model.predict_frame Model.probabilities Prediction",
    "moodvane.sklearn": "SentimentClassifier SentimentClassifier.fit SentimentClassifier.predict "
    "SentimentClassifier.predict_proba",
    "moodvane.indicator": "sentiment_index",
}


def regenerate_tables(page: str) -> str:
    """Return `page` with each generated block replaced by its current table."""
    tables = {
        "architectures": _format_architectures,
        "python": _format_python_reference,
        "settings": _format_settings,
        "studies": _format_studies,
    }
    return _BLOCK.sub(lambda block: f"{block[1]}{tables[block[2]]()}\n{block[3]}", page)


def _format_architectures() -> str:
    rows = (
        (
            f"`{entry.name}`",
            entry.description + " Of fixed length." * entry.fixed_length,
            ", ".join(f"`{name}`" for name in entry.inputs if name != "ids"),
            entry.paper,
            "yes" * entry.reconstruction,
        )
        for entry in list_architectures().values()
        if entry.build.__module__.startswith("moodvane.")
    )
    return _format_table(("Id", "Description", "Also reads", "Paper", "Reconstruction"), rows)


def _format_python_reference() -> str:
    return "\n\n".join(
        _format_python_entry(
            name if "." in name else f"{module}.{name}", pkgutil.resolve_name(f"{module}:{name}")
        )
        for module, names in _PYTHON_NAMES.items()
        for name in names.split()
    )


def _format_python_entry(name: str, value: Any) -> str:
    """Format the signature, without annotations, and the Google-style docstring of a function or class."""
    signature = inspect.signature(value, annotation_format=annotationlib.Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    description, *sections = re.split(r"\n\n(\w+):\n", inspect.getdoc(value) or "")
    blocks = [f"### `{name}`", f"`{name.rpartition('.')[2]}{inspect.Signature(parameters)}`", description]
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Example":
            blocks.append(f"```pycon\n{body}\n```")
        elif title == "Returns":
            blocks.append(f"**Returns:** {body}")
        else:
            entries = (" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n(?=\S)", body))
            blocks.append(
                _format_table((title, "Description"), ((f"`{key}`", text) for key, text in entries))
            )
    return "\n\n".join(blocks)


def _format_studies() -> str:
    return _format_table(
        ("Study", "Description"), ((f"`{name}`", description) for name, description in list_studies().items())
    )


def _format_settings() -> str:
    sections: dict[str, list[tuple[str, str, str]]] = {}
    for (*parents, key), field in _iterate_fields(Settings):
        name = ".".join([*parents[1:], key])
        default = json.dumps(to_jsonable_python(field.get_default(call_default_factory=True)))
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        meaning = f"{field.description} One of {', '.join(f'`{choice}`' for choice in choices)}."
        sections.setdefault(parents[0] if parents else "Top level", []).append(
            (f"`{name}`", f"`{default}`", meaning if choices else str(field.description))
        )
    return "\n\n".join(
        f"## {name}\n\n{_format_table(('Key', 'Default', 'Meaning'), rows)}"
        for name, rows in sections.items()
    )


def _iterate_fields(model: type[BaseModel], *parents: str) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Yield every key with its path. `NAME` stands for a user-defined key in a mapping of sections."""
    for name, field in model.model_fields.items():
        path, kind = (*parents, field.alias or name), field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _iterate_fields(kind, *path)
            continue
        yield path, field
        entry = get_args(kind)[1] if get_origin(kind) is dict else None
        if isinstance(entry, type) and issubclass(entry, BaseModel):
            yield from _iterate_fields(entry, *path, "NAME")


def _format_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (header, ("---",) * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerate_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
