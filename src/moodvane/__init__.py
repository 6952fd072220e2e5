"""Sentiment analysis of social media posts: training, serving, monitoring and a per-asset index."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from moodvane.errors import MoodvaneError
from moodvane.utils.environment import disable_telemetry

if TYPE_CHECKING:
    from pathlib import Path

    from moodvane.api.training import train
    from moodvane.inference.model import Model

__all__ = ["MoodvaneError", "load", "train"]

disable_telemetry()


def __getattr__(name: str) -> Any:
    """Import `train` on first use, so that `import moodvane` stays fast."""
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("moodvane.api.training").train


def load(model: str | Path | None = None) -> Model:
    """Load a model bundle for inference.

    Args:
        model: A bundle directory, `builtin:market`, `models:/NAME@ALIAS`, `models:/NAME/VERSION` or
            `s3://BUCKET/PREFIX`. Defaults to the champion of the workspace in the current directory, or
            to `builtin:market` if there is none.

    Returns:
        A thread-safe `Model`. It holds the bundle in memory, so the directory may change afterwards.

    Raises:
        BundleError: If the bundle is missing, fails its checksums, or has a newer format than this
            version reads. It is a subclass of `MoodvaneError`.

    Example:
        >>> model = moodvane.load("builtin:market")
        >>> model.predict(["$BTC breaking out 🚀"])[0].label
        'positive'
    """
    from moodvane.registry.model_uri import load_model

    return load_model(model)
