"""Network architectures, one per module, with their building blocks (`nn`) and their registry."""

from moodvane.architectures.registry import architecture

__all__ = ["architecture"]
