"""Stage 9: register the winner as challenger, and promote it if it passes the gate."""

import logging
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import mlflow
import polars as pl

from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry
from moodvane.evaluation.report.decision import STYLESHEET_FILE, compute_report_id, format_decision_stylesheet
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.inference.model import Model
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.posts.stage_summaries import ScrapeSummary
from moodvane.registry.gate import Decision, evaluate_gate
from moodvane.registry.gate_history import record_attempt, record_test_split
from moodvane.registry.gate_messages import format_gate_result
from moodvane.registry.model_card import Evaluation, render_description
from moodvane.registry.model_registry import Registry
from moodvane.registry.promotion import register_challenger
from moodvane.settings.evaluation import RegisterSettings
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.results import log_decision
from moodvane.tracking.runs import connect_to_mlflow, track_run
from moodvane.utils.atomic_io import write_file_atomically, write_json

logger = logging.getLogger(__name__)

_COMPARISON_ONLY_SPLITS = ("time", "kfold", "paper")
_DVC_EXPERIMENT_VARIABLE = "DVC_EXP_BASELINE_REV"
"""DVC sets it for the stages of every experiment: in the workspace, with `--temp` and from the queue."""
_EXPERIMENT_REASON = (
    "No model was registered: this is a DVC experiment. "
    "To submit it to the gate, apply it and run `moodvane run`."
)


def register(
    test_directory: Path,
    preprocess_directory: Path,
    training_directories: Mapping[str, Path],
    leaderboard_path: Path,
    decision_path: Path,
    champion_directory: Path | None,
    settings: RegisterSettings,
    tracking: TrackingSettings,
) -> Decision:
    """Register the winner, evaluate the gate and write the decision to `decision_path`.

    The report's stylesheet with the decision is written beside it.
    `champion_directory` holds the champion's local copy, and is None outside a workspace.
    """
    stylesheet_path = decision_path.with_name(STYLESHEET_FILE)
    for path in (decision_path, stylesheet_path):  # A failed run must not leave a stale decision.
        path.unlink(missing_ok=True)
    leaderboard, summary = (
        Leaderboard.read(leaderboard_path),
        PreprocessedDataset(preprocess_directory).summary,
    )
    params = {"winner": leaderboard.winner, "register": settings.model_dump()}
    with track_run(tracking, "register", stage="register", params=params, data_hash=summary.data_hash):
        if _DVC_EXPERIMENT_VARIABLE in os.environ:
            decision = Decision(promoted=False, reason=_EXPERIMENT_REASON, experiment=True)
        elif reason := _get_ineligibility_reason(leaderboard.winning_entry, summary.split_method):
            decision = Decision(promoted=False, reason=f"No model was registered: {reason}.")
        else:
            winner = Model(get_bundle_directory(training_directories[leaderboard.winner]))
            test = pl.read_parquet(test_directory / POSTS_FILE)
            registry = Registry(connect_to_mlflow(tracking), settings.name, champion_directory)

            def run_gate(champion: Model) -> tuple[bool, str]:
                record = partial(record_attempt, registry, winner.bundle, champion.bundle, test)
                result = evaluate_gate(
                    winner, champion, test, summary.weak_labels, leaderboard.limits, settings, record
                )
                return bool(result.passed), format_gate_result(result)

            entry = leaderboard.winning_entry  # `moodvane status` reads a version's scores from this run.
            scores = {"validation_macro_f1": entry.validation, "test_macro_f1": entry.test}
            mlflow.log_metrics(
                {name: value for name, split in scores.items() if (value := split["macro_f1"]) is not None}
            )
            mlflow.set_tag("bundle_hash", winner.bundle.hash)
            evaluation = Evaluation(leaderboard, ScrapeSummary.read(preprocess_directory), summary)
            description = render_description(winner.manifest, winner.bundle.hash, evaluation)
            decision = register_challenger(registry, winner.bundle, run_gate, description)
            record_test_split(registry, winner.bundle, test)
        mlflow.set_tags({"promoted": decision.promoted, "mlflow.note.content": decision.reason})
        report_id, headline = compute_report_id(leaderboard), _format_headline(decision)
        if not decision.experiment:  # An experiment may reuse a report on which the gate has decided.
            log_decision(report_id, headline, decision.reason)
    with write_file_atomically(stylesheet_path) as temporary_path:
        temporary_path.write_text(format_decision_stylesheet(report_id, headline, decision.reason), "ascii")
    write_json(decision_path, decision.model_dump())
    logger.info(decision.reason)
    return decision


def _format_headline(decision: Decision) -> str:
    if decision.version is None:
        outcome = "not submitted"
    elif decision.promoted:
        outcome = "promoted"
    else:
        outcome = "no change" if decision.version == decision.champion else "not promoted"
    return f"The gate, in this run: {outcome}."


def _get_ineligibility_reason(winner: LeaderboardEntry, split_method: str) -> str | None:
    if split_method in _COMPARISON_ONLY_SPLITS:
        return f"a study on the `{split_method}` split is for comparison only"
    if winner.is_constant:
        return "no contender outperformed the majority class baseline"
    if winner.speed_violation:
        return f"the winner {winner.speed_violation}"
    return None
