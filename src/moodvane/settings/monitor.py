"""Settings of drift monitoring."""

from typing import Annotated

from pydantic import Field, PositiveInt

from moodvane.settings.base import Section

Limit = Annotated[float, Field(gt=0, le=1)]


class Limits(Section):
    """The maximum shift of each signal that is not drift. 1 disables a signal."""

    unknown: Limit = 0.1
    """One-sided Kolmogorov distance of the out-of-vocabulary rate per post. Only an increase counts."""
    length: Limit = 0.2
    """Kolmogorov distance of the token count per post."""
    language: Limit = 0.1
    """Increase in the fraction of posts in another language."""
    classes: Limit = 0.2
    """Total variation distance of the predicted classes."""
    confidence: Limit = 0.1
    """Kolmogorov distance of the probability of the predicted class."""
    quality: Limit = 0.05
    """Decrease in macro recall."""


class MonitorSettings(Section):
    limits: Limits = Limits()
    days: PositiveInt | None = None
    """Check only the posts within this many days of the latest post. Unset: all posts, or 7 on Kubeflow."""
