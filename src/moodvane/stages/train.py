"""Stage 7: train one contender into a calibrated bundle per seed and fold."""

import logging
from pathlib import Path
from statistics import fmean

import mlflow

from moodvane.embeddings.model_download import ModelDownloadError
from moodvane.evaluation.training_result import TrainingResult
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.tracking import TrackingSettings
from moodvane.settings.training import Contender
from moodvane.tracking.runs import track_run
from moodvane.training.failures import format_error, raise_if_fatal
from moodvane.training.learners.registry import get_model_spec
from moodvane.training.repeats import train_repeats
from moodvane.training.tuning.history import SearchHistory

logger = logging.getLogger(__name__)


def train(
    dataset_directory: Path,
    embeddings_directory: Path,
    search_directory: Path,
    output_directory: Path,
    contender: Contender,
    tracking: TrackingSettings,
) -> TrainingResult:
    """Train with the best hyperparameters in `search_directory`. The contender's own error is recorded.

    Its base models are read from the sibling directories of `output_directory`.
    """
    history, spec = SearchHistory.read(search_directory), get_model_spec(contender.architecture)
    if history.best_trial:
        contender = contender.apply_hyperparameters(history.best_trial.hyperparameters)
    result = TrainingResult(
        name=contender.name,
        architecture=contender.architecture,
        tuned=len(history.trials),
        paper=spec.architecture.paper,
        reconstruction=spec.architecture.reconstruction,
    )
    data_hash = PreprocessedDataset(dataset_directory).summary.data_hash
    checkpoint_path = history.get_checkpoint_path(search_directory)
    try:
        with track_run(
            tracking, contender.name, stage="train", params=contender.dump_settings(), data_hash=data_hash
        ) as run_id:
            result.run_id = run_id
            for trained in train_repeats(
                contender, spec, dataset_directory, embeddings_directory, checkpoint_path, output_directory
            ):
                result.parameters = result.parameters or trained.parameter_count
                result.left_out = max(result.left_out, trained.dropped_count)
                result.repeats.append(trained.repeat)
            mlflow.log_metric("parameters", result.parameters)
    except Exception as error:
        raise_if_fatal(error, contender.name)
        result.status, result.error, result.repeats = "failed", format_error(error), []
        result.retry = isinstance(error, ModelDownloadError)
        logger.warning(f"  {contender.name} failed; continuing with the other contenders. {result.error}")
    else:
        macro_f1 = fmean(repeat.macro_f1 for repeat in result.repeats)
        seconds = sum(repeat.seconds for repeat in result.repeats)
        logger.info(f"  {contender.name}: validation macro-F1 {macro_f1:.3f}, {seconds:.0f} s of training")
    result.write(output_directory)
    return result
