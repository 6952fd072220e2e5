"""The adapter for MLflow's database tables, in which no public API can change an artifact path.

MLflow stores absolute paths, which go stale when a workspace is moved or copied.
`tests/tracking/test_mlflow_contracts.py` checks the columns against the installed MLflow.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def migrate_artifact_paths(
    database_path: Path = Path("mlflow.db"), artifact_directory: Path = Path("mlartifacts")
) -> None:
    """Rewrite the local artifact roots in `database_path` to the current `artifact_directory`."""
    if not database_path.is_file():
        return
    new_root = artifact_directory.resolve().as_uri()
    with closing(sqlite3.connect(database_path, timeout=30)) as connection, connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
            return
        roots = {root for (root,) in connection.execute("SELECT artifact_location FROM experiments")} - {
            new_root
        }
        for old_root in (
            root
            for root in roots
            if root.startswith("file:") and root.endswith(f"/{artifact_directory.name}")
        ):
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"new": new_root, "old": old_root},
                )
