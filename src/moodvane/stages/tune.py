"""Stage 6: search one contender's hyperparameters on the validation split."""

from pathlib import Path

from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.tracking import TrackingSettings
from moodvane.settings.training import Contender
from moodvane.training.tuning.history import SearchHistory
from moodvane.training.tuning.search import run_search


def tune(
    dataset_directory: Path,
    embeddings_directory: Path,
    output_directory: Path,
    contender: Contender,
    tracking: TrackingSettings,
) -> None:
    """Run the trials that `output_directory` lacks. A failed trial is recorded, and the search continues."""
    SearchHistory.read(output_directory).write(output_directory)  # The output exists even without trials.
    if contender.tune:
        dataset = PreprocessedDataset(dataset_directory)
        run_search(contender, contender.tune, dataset, embeddings_directory, output_directory, tracking)
