"""`python -m pipelines.retrain PARAMS REVISION`: submit the training pipeline, and print the run's id.

It runs as a subprocess, because `kfp` loads neither its compiler nor its client in a component's process.
"""

import sys

from moodvane.kubeflow.pod import enter_workspace
from pipelines import client, training

if __name__ == "__main__":
    params, revision = sys.argv[1:]
    with enter_workspace(params) as settings:
        pipeline = training.build_pipeline(settings)
        sys.stdout.write(client.submit_run(pipeline, {"data": revision}, settings.kubeflow))
