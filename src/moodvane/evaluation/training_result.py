"""The result that the train stage stores for each contender."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from moodvane.utils.atomic_io import write_json

RESULT_FILE = "outcome.json"


class EpochMetrics(BaseModel):
    """The training and validation metrics of one epoch."""

    epoch: int
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float
    validation_macro_f1: float


class Repeat(BaseModel):
    """One training run, with one seed on one fold."""

    seed: int
    fold: int
    seconds: float
    macro_f1: float = 0
    """The validation macro-F1, by which later phases rank their base models."""
    best_epoch: int | None
    """None for a learner without epochs."""
    history: list[EpochMetrics]


class TrainingResult(BaseModel):
    """The repeats of a contender, or the cause of its failure. The field names are stored keys."""

    name: str
    architecture: str
    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    retry: bool = False
    """Whether the error is transient, so that the next `moodvane run` retries the contender."""
    tuned: int = 0
    """The number of trials in its hyperparameter search."""
    paper: str = ""
    reconstruction: bool = False
    parameters: int = 0
    left_out: int = 0
    """The number of training posts that were dropped to fit its budget."""
    run_id: str | None = None
    repeats: list[Repeat] = []

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the result from a contender's output directory."""
        return cls.model_validate_json((directory / RESULT_FILE).read_bytes())

    def write(self, directory: Path) -> None:
        """Write the result to a contender's output directory atomically."""
        write_json(directory / RESULT_FILE, self.model_dump())


def get_bundle_directory(contender_directory: Path, repeat_index: int = 0) -> Path:
    """Return the bundle directory of a repeat. Repeat 0 is the one that can be registered."""
    return contender_directory / "bundles" / str(repeat_index)
