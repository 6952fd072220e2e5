"""The resumable trial loop of a hyperparameter search."""

import logging
from functools import cache, partial
from pathlib import Path

import mlflow
from pydantic_core import to_jsonable_python

from moodvane.embeddings.model_download import ModelDownloadError
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.tracking import TrackingSettings
from moodvane.settings.training import Contender, TuneSettings
from moodvane.tracking.runs import track_run
from moodvane.training.callbacks import log_epoch
from moodvane.training.failures import format_error, raise_if_fatal
from moodvane.training.learners.registry import ModelSpec, get_model_spec
from moodvane.training.tuning.history import SearchHistory, Trial
from moodvane.training.tuning.sampler import Hyperparameters, suggest_hyperparameters

logger = logging.getLogger(__name__)


def run_search(
    contender: Contender,
    settings: TuneSettings,
    dataset: PreprocessedDataset,
    embeddings_directory: Path,
    output_directory: Path,
    tracking: TrackingSettings,
) -> None:
    """Run the trials that `output_directory` lacks, each as a nested MLflow run."""
    history, spec = SearchHistory.read(output_directory), get_model_spec(contender.architecture)
    create_learner = partial(spec.create_learner, max_train_examples=settings.max_posts)
    get_learner = cache(lambda: create_learner(contender, dataset, embeddings_directory))
    start_run = partial(track_run, tracking, data_hash=dataset.summary.data_hash)
    params = contender.model_dump(mode="json", by_alias=True)
    with start_run(f"{contender.name} search", stage="tune", params=params):
        while len(history.trials) < settings.trials and (
            hyperparameters := _suggest_next_trial(contender, spec, settings.method, history)
        ):
            previous_checkpoint = history.get_checkpoint_path(output_directory)
            candidate = contender.apply_hyperparameters(hyperparameters)
            history.trials.append(trial := Trial(hyperparameters=hyperparameters))
            run_name = f"{contender.name} trial {len(history.trials)}"
            try:
                with start_run(run_name, stage="trial", params=candidate.dump_settings()):
                    fit_result = get_learner().fit(candidate, log_epoch)
                    summary, monitor = fit_result.summary, contender.train.monitor
                    trial.score = float(summary.accuracy if monitor == "accuracy" else summary.macro_f1)
                    mlflow.log_metric("trial_score", trial.score)
            except ModelDownloadError as error:
                # Not specific to the trial. The train stage records it, and the next run repeats the search.
                logger.warning(f"  {contender.name}: search skipped. {error}")
                return
            except Exception as error:
                raise_if_fatal(error, contender.name)
                trial.error = format_error(error)
            if trial is history.best_trial and dataset.train.height <= settings.max_posts:
                fit_result.write(history.get_checkpoint_path(output_directory))
            history.write(output_directory)
            if trial is history.best_trial:
                previous_checkpoint.unlink(missing_ok=True)
        _log_best_trial(contender.name, history)


def _suggest_next_trial(
    contender: Contender, spec: ModelSpec, method: str, history: SearchHistory
) -> Hyperparameters | None:
    """Return the untuned values for the first trial, and the sampler's suggestion after that."""
    if history.trials:
        observations = [(trial.hyperparameters, trial.score) for trial in history.trials]
        return suggest_hyperparameters(method, contender.space, observations, contender.seed)
    untuned_values = dict(contender.train) | spec.validate_options(contender.options)
    return {name: to_jsonable_python(untuned_values[name]) for name in contender.space}


def _log_best_trial(contender_name: str, history: SearchHistory) -> None:
    if not (best := history.best_trial):
        logger.warning(f"  {contender_name}: every trial failed. {history.trials[0].error}")
        return
    mlflow.log_metric("trial_score", best.score)
    mlflow.log_params({f"best.{name}": value for name, value in best.hyperparameters.items()})
    values = ", ".join(f"{name} {value}" for name, value in best.hyperparameters.items())
    logger.info(
        f"  {contender_name}: best of {len(history.trials)} trials scores {best.score:.3f} ({values})"
    )
