"""The exceptions that moodvane raises for errors that the user can fix."""


class MoodvaneError(Exception):
    """The base class. The message states the cause and the remedy; the CLI prints no traceback."""


class SettingsError(MoodvaneError):
    """A setting, option or argument is invalid."""


class DataFormatError(MoodvaneError):
    """Input data is unreadable, ambiguous or invalid."""


class BundleError(MoodvaneError):
    """A model bundle is missing, corrupt or of an unsupported format."""


class InfrastructureError(MoodvaneError):
    """A service, device or library is unavailable. It stops a run, and is never cached as a result."""
