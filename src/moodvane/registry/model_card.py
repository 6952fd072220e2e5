"""A version's model card: a Markdown description, followed by the log of the decisions about it.

The card is not in the bundle's manifest, so it does not affect the hash. It contains no post text.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.metrics import get_metric_prefixes
from moodvane.evaluation.slices import MIN_SLICE_SIZE
from moodvane.inference.bundle import Manifest
from moodvane.posts.schema import format_origin
from moodvane.posts.stage_summaries import PreprocessSummary, ScrapeSummary
from moodvane.rendering.html import render_template

CARD_FILE = "MODEL_CARD.md"
_TEMPLATE = Path(__file__).with_name("templates") / "model_card.md"
_DECISIONS_HEADER = "\n## Decisions\n\nThose of the gate and the manual ones, oldest first.\n\n"
_MAX_LISTED_FILE_COUNT = 10


@dataclass(frozen=True)
class Evaluation:
    """The results of the run that a bundle won."""

    leaderboard: Leaderboard
    scrape: ScrapeSummary
    preprocess: PreprocessSummary


def render_description(manifest: Manifest, bundle_hash: str, evaluation: Evaluation | None = None) -> str:
    """Render the card without its decisions. Without `evaluation`, it has only what `manifest` records."""
    return render_template(
        _TEMPLATE,
        manifest=manifest,
        bundle_hash=bundle_hash,
        evaluation=evaluation if evaluation and evaluation.leaderboard.winner_scores else None,
        label_origins=manifest.origin.label_origins
        or (evaluation.preprocess.origin_counts if evaluation else {}),
        metric_prefixes=dict(zip(manifest.labels, get_metric_prefixes(manifest.labels), strict=True)),
        escape=_escape_markdown,
        format_origin=format_origin,
        max_file_count=_MAX_LISTED_FILE_COUNT,
        min_slice_size=MIN_SLICE_SIZE,
    )


def replace_description(card: str, description: str) -> str:
    """Return `description` followed by the decisions of `card`."""
    _, header, decisions = card.partition(_DECISIONS_HEADER)
    return description + header + decisions


def append_decision(card: str, reason: str) -> str:
    """Add `reason` to the decisions of `card`, unless it is empty or repeats the last one."""
    item = f"- {reason}\n"
    if not reason or card.endswith(item):
        return card
    return card + ("" if _DECISIONS_HEADER in card else _DECISIONS_HEADER) + item


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))
