"""The monitor's checks on a bounded sample of a run's input: are the posts unlike what the model knows?"""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from moodvane.inference.model import Model
from moodvane.monitoring.drift import MIN_POST_COUNT, DriftResult, DriftStatus, Signal
from moodvane.monitoring.drift_check import check_drift, select_new_posts
from moodvane.settings.monitor import MonitorSettings

_SAMPLE_SIZE = 1000

IS_SAMPLED = pl.col("text_hash").rank("dense") <= _SAMPLE_SIZE
"""A bottom-k sample of the distinct texts. The sample of the batches' samples is that of the whole input."""


@dataclass(frozen=True)
class InputDrift:
    """The drift of a sample of posts from the model's validation posts."""

    result: DriftResult
    has_model_made_reference: bool
    """Whether a model labelled the validation posts. Those of the built-in model are also model-written."""

    @property
    def signals(self) -> list[Signal]:
        """The signals that exceed their limit, or none if the sample is too small."""
        is_conclusive = self.result.post_count >= MIN_POST_COUNT
        return [signal for signal in self.result.signals if signal.alarm and is_conclusive]

    @property
    def verdict(self) -> DriftStatus:
        """The monitor's verdict, or `inconclusive` if the sample is too small."""
        return self.result.verdict if self.result.post_count >= MIN_POST_COUNT else "inconclusive"

    @property
    def is_unfamiliar(self) -> bool:
        """Whether the model cannot read much of the posts.

        Posts of another source nearly always differ in style, and so in length, confidence and a few words.
        Therefore only the language counts, and a mean out-of-vocabulary rate that rose by over the limit.
        """
        reference, current = self.result.reference, self.result.current
        increase = current.unknown.mean - reference.unknown.mean if current else 0.0
        return any(
            signal.name == "language" or (signal.name == "unknown" and increase > signal.limit)
            for signal in self.signals
        )

    @property
    def summary(self) -> str:
        """The conclusion in one sentence."""
        if self.is_unfamiliar:
            return "The posts are unlike those that the model knows, so the index may be unreliable."
        if self.signals:
            titles = ", ".join(signal.title.lower() for signal in self.signals)
            return f"The posts differ from the model's validation posts in: {titles}."
        if self.verdict == "no drift":
            return "The posts resemble the model's validation posts."
        if self.result.post_count < MIN_POST_COUNT:
            return f"The posts were not checked for drift: fewer than {MIN_POST_COUNT} are new to the model."
        return "No difference from the model's validation posts is established, and none is ruled out."

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        """Serialize the conclusion, and with `details` the sample size and every signal's figures."""
        conclusion = {
            "verdict": self.verdict,
            "unfamiliar": self.is_unfamiliar,
            "differences": [signal.name for signal in self.signals],
        }
        signals = [signal.to_dict() for signal in self.result.signals]
        return conclusion | ({"posts": self.result.post_count, "signals": signals} if details else {})


def check_input_drift(entries: pl.DataFrame, model: Model, settings: MonitorSettings) -> InputDrift:
    """Check the `sampled_text` of `entries`. The predicted classes are no signal: the index measures them."""
    sample = (
        entries.drop_nulls("sampled_text")
        .filter(IS_SAMPLED)
        .sort("text_hash", "author")
        .select("author", text="sampled_text", label=pl.lit(None, pl.String))
    )
    result = check_drift(
        sample if sample.is_empty() else select_new_posts(sample, model, None), model, settings
    )
    signals = [signal for signal in result.signals if signal.name != "classes"]
    return InputDrift(replace(result, signals=signals), model.manifest.origin.weak_labels)
