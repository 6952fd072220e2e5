"""The market model that ships in the package, and the model-written corpus that it was trained on."""

from pathlib import Path

from moodvane.errors import SettingsError

MARKET_MODEL_URI = "builtin:market"
BUILTIN_DIRECTORY = Path(__file__).parent
MARKET_CORPUS_FILE = BUILTIN_DIRECTORY / "model-written-market-posts.csv"


def resolve_model_path(location: str | Path) -> Path:
    """Return the bundle directory of a `builtin:` URI, or any other `location` as a path."""
    if location == MARKET_MODEL_URI:
        return BUILTIN_DIRECTORY / "market"
    if str(location).startswith("builtin:"):
        raise SettingsError(f"The only built-in model is {MARKET_MODEL_URI}. Received {location!r}.")
    return Path(location).expanduser()
