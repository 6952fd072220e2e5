"""Stage 8: compare the contenders' bundles and choose the winner."""

import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import polars as pl

from moodvane.errors import MoodvaneError
from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.contender_scoring import ScoredContender, score_contender
from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry
from moodvane.evaluation.ranking import format_errors, rank_contenders
from moodvane.evaluation.report.curves import write_plots
from moodvane.evaluation.report.html import render_report
from moodvane.evaluation.report.tables import write_tables
from moodvane.evaluation.slices import score_slices
from moodvane.evaluation.training_result import TrainingResult, get_bundle_directory
from moodvane.indicator.assets import AssetMatcher
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.schema import conform_to_schema
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.posts.term_matching import normalize_for_matching
from moodvane.settings.choices import Language
from moodvane.settings.evaluation import EvaluateSettings
from moodvane.settings.indicator import IndicatorSettings
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.results import log_comparison
from moodvane.training.learners.registry import is_independent_network
from moodvane.utils.atomic_io import write_directory_atomically, write_file_atomically, write_json
from moodvane.utils.logging import log_progress

logger = logging.getLogger(__name__)


def evaluate(
    preprocess_directory: Path,
    test_directory: Path,
    training_directories: Mapping[str, Path],
    report_directory: Path,
    settings: EvaluateSettings,
    tracking: TrackingSettings,
) -> str:
    """Score and rank the contenders, write the report to `report_directory`, and log it to MLflow.

    Returns:
        The report's HTML without the texts of posts.

    Raises:
        MoodvaneError: Every network failed, and not only by a download, which the next run retries. The
            report is written first, and the pipeline stops before it registers a baseline.
    """
    dataset = PreprocessedDataset(preprocess_directory)
    test = BootstrapSample(pl.read_parquet(test_directory / POSTS_FILE), dataset.labels)
    get_validation_sample = cache(
        lambda fold: BootstrapSample(
            PreprocessedDataset(preprocess_directory, fold).validation, dataset.labels
        )
    )
    results = {name: TrainingResult.read(directory) for name, directory in training_directories.items()}
    logger.info(
        f"Scoring {len(results)} contenders on the validation posts and {len(test.texts):,} test posts."
    )

    scored: list[ScoredContender] = []
    failed: list[LeaderboardEntry] = []
    for name, result in results.items():
        log_progress(f"scored {len(scored) + len(failed)} of {len(results)} contenders")
        if result.status == "ok":
            bundle_directories = [
                get_bundle_directory(training_directories[name], index)
                for index in range(len(result.repeats))
            ]
            try:
                scored.append(
                    score_contender(result, bundle_directories, get_validation_sample, test, settings)
                )
                continue
            except MoodvaneError as error:
                result.status, result.error = "failed", str(error)
        failed.append(LeaderboardEntry.from_training_result(result))
    leaderboard = rank_contenders(scored, failed, dataset.labels, settings, dataset.summary.weak_labels)
    winner = next(contender for contender in scored if contender.entry.name == leaderboard.winner)
    assets = _assign_assets(test.posts, dataset.language)
    leaderboard.winner_scores = score_slices(test, winner.probabilities[0], assets)

    write_json(report_directory / "leaderboard.json", leaderboard.model_dump())
    write_json(report_directory / "metrics.json", _get_dvc_metrics(leaderboard))
    with (
        write_directory_atomically(report_directory / "plots") as plot_directory,
        write_directory_atomically(report_directory / "tables") as table_directory,
    ):
        write_plots(plot_directory, leaderboard, scored, test)
        write_tables(table_directory, leaderboard, scored, test)
    page, page_without_posts = render_report(leaderboard, scored, dataset, test, settings.ablations)
    with write_file_atomically(report_directory / "index.html") as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    run_ids = {name: result.run_id for name, result in results.items()}
    log_comparison(
        leaderboard, run_ids, report_directory, page_without_posts, dataset.summary.data_hash, tracking
    )
    _check_networks(leaderboard, results, report_directory / "index.html")
    validation_macro_f1 = leaderboard.winning_entry.validation["macro_f1"]
    logger.info(f"{leaderboard.winner} wins, with a validation macro-F1 of {validation_macro_f1:.3f}.")
    return page_without_posts


def _assign_assets(posts: pl.DataFrame, language: Language) -> pl.DataFrame:
    """Assign each post to its target, or else to the assets that the indicator finds by default."""
    posts = conform_to_schema(posts)
    declared_assets = posts["target"].fill_null(posts["asset"])
    matcher = AssetMatcher(IndicatorSettings(), language)
    return matcher.assign_assets(declared_assets, normalize_for_matching(posts["text"]))


def _check_networks(
    leaderboard: Leaderboard, results: Mapping[str, TrainingResult], report_path: Path
) -> None:
    networks = [entry for entry in leaderboard.contenders if is_independent_network(entry.architecture)]
    has_lasting_failure = any(not results[entry.name].retry for entry in networks)
    if has_lasting_failure and all(entry.status == "failed" for entry in networks):
        raise MoodvaneError(
            f"Every network failed, so no model is registered:\n{format_errors(networks)}\n"
            f"Fix these errors, or remove the networks from `contenders`. The report is at {report_path}."
        )


def _get_dvc_metrics(leaderboard: Leaderboard) -> dict[str, float | None]:
    """Select few enough of the winner's metrics to fit one row of `dvc metrics show`."""
    names = ("macro_f1", "accuracy", "roc_auc", "calibration_error")
    test_metrics = {f"test_{name}": leaderboard.winning_entry.test[name] for name in names}
    return {"validation_macro_f1": leaderboard.winning_entry.validation["macro_f1"], **test_metrics}
