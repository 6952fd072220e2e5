"""The adapter for the shared view state and URLs of MLflow's UI, which have no public API.

`tests/tracking/test_mlflow_contracts.py` checks these keys against the installed MLflow.
"""

import json

from mlflow import MlflowClient
from mlflow.entities import Experiment

_VIEW_NAME = "contenders"
_VIEW_TAG = f"mlflow.sharedViewState.{_VIEW_NAME}"
_VIEW_METRICS = ("validation_macro_f1", "test_macro_f1", "test_accuracy", "posts_per_second")


def save_comparison_view(client: MlflowClient, experiment_id: str, comparison_run_id: str) -> None:
    """Save a table view of one comparison's runs. Earlier runs are excluded: their data may differ."""
    columns = [*(f"metrics.`{name}`" for name in _VIEW_METRICS), "tags.`standing`"]
    view_state = {
        "searchFilter": f"tags.comparison = '{comparison_run_id}'",
        "orderByKey": columns[0],
        "selectedColumns": columns,
    }
    client.set_experiment_tag(experiment_id, _VIEW_TAG, json.dumps(view_state))


def get_comparison_url(experiment: Experiment) -> str:
    """Return the UI path of the latest comparison, or of all runs if there is none."""
    view_parameter = f"&viewStateShareKey={_VIEW_NAME}" if _VIEW_TAG in experiment.tags else ""
    return f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning{view_parameter}"
