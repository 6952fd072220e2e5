"""Rendering of self-contained HTML pages with Jinja. All template values are escaped."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from moodvane.utils.atomic_io import write_file_atomically

_SHARED_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def render_template(template: Path, /, **context: object) -> str:
    """Render `template`, which may extend `base.html` and include files from its own directory."""
    return _get_environment(template.parent).get_template(template.name).render(context)


@cache
def _get_environment(template_directory: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([template_directory, _SHARED_TEMPLATE_DIRECTORY]),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(format_number=format_number, format_interval=format_interval)
    return environment


def write_page(path: Path, template: Path, /, **context: object) -> None:
    """Render `template` and write it atomically to `path`."""
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(render_template(template, **context), encoding="utf-8")


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` with `format_spec`, e.g. `,.0f` or `.1%`. None and NaN become an en dash."""
    if value is None or value != value:
        return "–"
    text = format(value, format_spec)
    return (text if text.strip("+-0.,%") else text.lstrip("+-")).replace("-", "−")


def format_interval(interval: Sequence[float] | None) -> str:
    """Format `interval` as `0.712–0.750`, or as an empty string if it is None or has zero width."""
    return "–".join(map(format_number, interval)) if interval and interval[0] < interval[1] else ""
