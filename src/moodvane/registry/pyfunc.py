"""The MLflow pyfunc model. MLflow stores this file as the model's code, so nothing is pickled."""

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

import moodvane
from moodvane.inference.columns import get_probability_columns


class SentimentModel(PythonModel):
    """A pyfunc wrapper around a bundle."""

    def load_context(self, context: PythonModelContext) -> None:
        """Load the bundle from the model's artifacts."""
        self.model = moodvane.load(context.artifacts["bundle"])

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame) -> pd.DataFrame:
        """Predict `label`, `score`, probabilities and `supported` from `text` and an optional `target`."""
        rows = [
            (prediction.label, prediction.score, *prediction.probabilities.values(), prediction.supported)
            for prediction in self.model.predict(model_input["text"], model_input.get("target"))
        ]
        columns = ["label", "score", *get_probability_columns(self.model.labels), "supported"]
        return pd.DataFrame(rows, columns=columns, index=model_input.index).astype({"score": float})


set_model(SentimentModel())
