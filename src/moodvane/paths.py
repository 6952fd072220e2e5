"""The paths of a workspace, relative to its root, which is the working directory of every command."""

from pathlib import Path

PARAMS_FILE = Path("params.yaml")
DATA_DIRECTORY = Path("data")
NETWORKS_DIRECTORY = Path("networks")
STATE_DIRECTORY = Path(".moodvane")
STAGE_CODE_DIRECTORY = STATE_DIRECTORY / "code"
STARTED_STAGES_DIRECTORY = STATE_DIRECTORY / "started"
"""One empty file for each stage whose command was started, and not replayed from DVC's run cache."""

WORK_DIRECTORY = Path("work")
SCRAPE_DIRECTORY = WORK_DIRECTORY / "scrape"
ANNOTATE_DIRECTORY = WORK_DIRECTORY / "annotate"
VALIDATE_DIRECTORY = WORK_DIRECTORY / "validate"
PREPROCESS_DIRECTORY = WORK_DIRECTORY / "preprocess"
TEST_SPLIT_DIRECTORY = WORK_DIRECTORY / "test"
EMBED_DIRECTORY = WORK_DIRECTORY / "embed"
TUNE_DIRECTORY = WORK_DIRECTORY / "tune"
TRAIN_DIRECTORY = WORK_DIRECTORY / "train"
CROSS_FITTED_SUFFIX = ".npy"
"""The suffix of the out-of-fold validation probabilities, stored beside a bundle that was fitted on the
validation split. Evaluation uses them instead of the bundle's own predictions."""

REPORTS_DIRECTORY = Path("reports")
DATA_DOCS_DIRECTORY = REPORTS_DIRECTORY / "validation"
LEADERBOARD_FILE = REPORTS_DIRECTORY / "leaderboard.json"
DECISION_FILE = REPORTS_DIRECTORY / "decision.json"
CHAMPION_DIRECTORY = Path("models/champion")
ROLLBACK_LIST_NAME = "rolled-back.json"
"""The file beside the champion directory that lists the hashes of the rolled back bundles."""
