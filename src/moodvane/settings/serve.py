"""Settings of the model server."""

from pydantic import Field, PositiveInt

from moodvane.settings.base import Section


class ServeSettings(Section):
    name: str = Field("sentiment", pattern=r"^[a-z]([a-z0-9-]*[a-z0-9])?$", max_length=40)
    """The model name in request paths, and the name of the InferenceService."""
    max_posts: PositiveInt = 10_000
    """Maximum number of posts per request."""
    max_text_length: PositiveInt = 100_000
    """Maximum number of characters per post, before and after Unicode normalization."""
    max_request_bytes: int = Field(8 * 2**20, ge=1, lt=2**31)
    """Maximum request size in bytes."""
    max_waiting: PositiveInt = 10_000
    """Pending posts at which requests of their size or larger get a 429. 300 characters count as a post."""
