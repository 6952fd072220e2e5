"""The result of a drift check as an HTML report and as JSON."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from moodvane.inference.model import Model
from moodvane.monitoring.drift import DriftResult, compute_fractions
from moodvane.monitoring.profile import Histogram
from moodvane.monitoring.unknown_words import MIN_AUTHOR_COUNT
from moodvane.rendering.html import render_template
from moodvane.utils.atomic_io import write_file_atomically, write_json

_TEMPLATE = Path(__file__).with_name("templates") / "report.html"
_HISTOGRAM_TITLES = {
    "unknown": "Fraction of unknown words",
    "length": "Tokens per post",
    "confidence": "Probability of the predicted class",
}


@dataclass(frozen=True)
class _HistogramRow:
    label: str
    reference_fraction: float
    current_fraction: float


def write_report(drift: DriftResult, model: Model, output_directory: Path) -> Path:
    """Write `verdict.json` and `drift.html`, and return the path of the latter."""
    write_json(
        output_directory / "verdict.json",
        {
            "verdict": drift.verdict,
            "reasons": drift.reasons,
            "model_version": model.version,
            "posts": drift.post_count,
            "required_posts": drift.required_post_count,
            "signals": [signal.to_dict() for signal in drift.signals],
        },
    )
    with write_file_atomically(path := output_directory / "drift.html") as temporary_path:
        temporary_path.write_text(render_report(drift, model, include_words=True), encoding="utf-8")
    return path


def render_report(drift: DriftResult, model: Model, *, include_words: bool = False) -> str:
    """Render the page. `include_words` must be False for stores that `moodvane purge` cannot reach."""
    histograms = {
        title: _build_histogram_rows(getattr(drift.reference, name), getattr(drift.current, name))
        for name, title in _HISTOGRAM_TITLES.items()
        if drift.current
    }
    return render_template(
        _TEMPLATE,
        drift=drift,
        model=model,
        histograms=histograms,
        unknown_words=drift.unknown_words if include_words else {},
        min_author_count=MIN_AUTHOR_COUNT,
    )


def _build_histogram_rows(reference: Histogram, current: Histogram) -> list[_HistogramRow]:
    """Pair the bins of two histograms with the same edges, omitting bins that are empty in both."""
    edges = [f"{edge:g}" for edge in reference.edges]
    labels = [f"≤ {edges[0]}", *(f"({low}, {high}]" for low, high in pairwise(edges)), f"> {edges[-1]}"]
    fractions = (compute_fractions(histogram.counts) for histogram in (reference, current))
    rows = map(_HistogramRow, labels, *fractions, strict=True)
    return [row for row in rows if row.reference_fraction or row.current_fraction]
