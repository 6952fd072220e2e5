"""Settings of the evaluate and register stages."""

from pydantic import Field, PositiveFloat, PositiveInt

from moodvane.settings.base import Section


class SpeedLimits(Section):
    """Speed limits for the winner."""

    min_posts_per_second: PositiveFloat | None = None
    """The winner's minimum throughput from raw text, in posts per second; a slower champion is replaced."""
    max_latency_ms: PositiveFloat | None = None
    """The winner's maximum median latency for one post, in milliseconds; a slower champion is replaced."""


class EvaluateSettings(SpeedLimits):
    """Winner selection and the report."""

    ablations: dict[str, dict[str, str]] = {}
    """For a contender, each variant's name and the component that it lacks. The report tests each gain."""


class RegisterSettings(Section):
    """The registered model and its promotion gate."""

    name: str = Field("sentiment", pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)
    """The model's name in the MLflow registry."""
    min_posts: PositiveInt = 50
    """The minimum number of distinct test posts on which the gate may replace a champion."""
    newest: float = Field(0.25, gt=0, le=1)
    """The newest fraction of the dated test posts, on which a challenger must not be significantly worse."""
