"""The trial history of a search. It is saved after each trial, so that an interrupted search resumes."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from moodvane.utils.atomic_io import write_json

_HISTORY_FILE = "trials.json"


class Trial(BaseModel):
    """One set of hyperparameters, with its validation score or its error message."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    hyperparameters: dict[str, Any] = Field(validation_alias="point", serialization_alias="point")
    score: float = 0.0
    error: str | None = None


class SearchHistory(BaseModel):
    """The finished trials of one contender, in order."""

    trials: list[Trial] = []

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the history from `directory`, or return an empty one if it has none."""
        path = directory / _HISTORY_FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def write(self, directory: Path) -> None:
        """Write the history to `directory` atomically."""
        write_json(directory / _HISTORY_FILE, self.model_dump())

    @property
    def best_trial(self) -> Trial | None:
        """The successful trial with the highest score; the earliest, on a tie."""
        successful = (trial for trial in self.trials if not trial.error)
        return max(successful, key=lambda trial: trial.score, default=None)

    def get_checkpoint_path(self, directory: Path) -> Path:
        """Return the path of the best trial's weights, which exist if it used the whole training split."""
        return directory / f"trial-{self.best_trial and self.trials.index(self.best_trial)}.npz"
