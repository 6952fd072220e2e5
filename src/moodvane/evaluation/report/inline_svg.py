"""Rendering of Matplotlib figures as inline SVG that follows the page's light and dark themes."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from moodvane.rendering.html import render_template

COLORS = {
    name: f"#0000{index:02x}"
    for index, name in enumerate(("c0", "c1", "c2", "c3", "c4", "c5", "rule", "muted"), start=1)
}
"""A placeholder color for each CSS variable of `style.css`, since Matplotlib accepts only literal colors."""

_TEMPLATE = Path(__file__).with_name("templates") / "figure.html"
_POINTS_PER_INCH = 72
_SVG_NAMESPACE = "http://www.w3.org/2000/svg"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "moodvane",  # Makes element ids reproducible.
    "text.parse_math": False,
    "font.size": 12,
    "lines.linewidth": 1.8,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "ytick.left": False,
    **{f"axes.spines.{edge}": False for edge in ("left", "right", "top")},
    **dict.fromkeys(("axes.edgecolor", "grid.color", "xtick.color"), COLORS["rule"]),
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), COLORS["muted"]
    ),
}

# The HTML parser recognizes SVG elements and links only under these prefixes.
ElementTree.register_namespace("", _SVG_NAMESPACE)
ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")


def render_figure(
    draw_axes: Callable[[Axes], object],
    x_label: str,
    y_label: str,
    size: tuple[int, int],
    legend: Mapping[str, str] | None = None,
) -> Markup:
    """Render what `draw_axes` plots as a `<figure>` element of `size` pixels.

    `legend` maps names to keys of `COLORS`; it is HTML, so that it wraps. An artist's `gid` becomes its
    tooltip.
    """
    width, height = size
    with matplotlib.style.context(["default", _STYLE]):
        figsize = width / _POINTS_PER_INCH, height / _POINTS_PER_INCH
        figure = Figure(figsize, dpi=_POINTS_PER_INCH, layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw_axes(axes)
        buffer = io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", transparent=True, metadata=metadata)

    root = ElementTree.fromstring(buffer.getvalue())
    root.attrib |= {"role": "img", "aria-label": f"{y_label} against {x_label}"}
    tooltips = {artist.get_gid() for artist in axes.get_children()} - {None}
    for group in root.findall(f".//{{{_SVG_NAMESPACE}}}g"):
        # Group ids repeat between figures, and must be unique in a page.
        if (group_id := group.attrib.pop("id", None)) in tooltips:
            ElementTree.SubElement(group, f"{{{_SVG_NAMESPACE}}}title").text = group_id
    svg = ElementTree.tostring(root, encoding="unicode")
    for name, placeholder in COLORS.items():
        svg = svg.replace(f": {placeholder}", f": var(--{name})")
    return Markup(render_template(_TEMPLATE, svg=Markup(svg), width=width, legend=legend))
