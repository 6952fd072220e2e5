"""A stock KServe server on loopback, without its request logs: `kserve_server PORT [WEIGHTS]`.

With WEIGHTS it calls Keras through `tf.function`, and otherwise serves a no-op. It runs in our environment,
so that both servers use the same KServe and TensorFlow.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import kserve
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.model_repository_extension import ModelRepositoryExtension
from kserve.protocol.rest.server import RESTServer

from moodvane.utils.environment import silence_libraries


class NoOpModel(kserve.Model):
    async def predict(self, payload: Any, headers: Any = None, response_headers: Any = None) -> Any:
        return {"predictions": [0] * len(payload["instances"])}


class KerasModel(kserve.Model):
    def __init__(self, name: str, weights: Path) -> None:
        import tensorflow as tf

        from benchmarks.speed.plain import PaddedPosts, load_plain_model

        super().__init__(name)
        featurizer, values = pickle.loads(weights.read_bytes())
        model = load_plain_model(featurizer, values)
        signature = [tf.TensorSpec((None, featurizer.max_length), tf.int32)]
        forward = tf.function(lambda ids: tf.nn.softmax(model(ids)), input_signature=signature)
        self.score = lambda texts: forward(PaddedPosts.from_texts(featurizer, texts).ids).numpy().tolist()
        self.score(["ready"])  # Warm-up: triggers tracing.

    async def predict(self, payload: Any, headers: Any = None, response_headers: Any = None) -> Any:
        return {"predictions": self.score(payload["instances"])}


def main(port: str, weights: str | None = None) -> None:
    silence_libraries()
    model, repository = (
        KerasModel("sentiment", Path(weights)) if weights else NoOpModel("sentiment"),
        kserve.ModelRepository(),
    )
    model.load()
    repository.update(model)
    # `kserve.ModelServer` would listen on every interface.
    extension = ModelRepositoryExtension(repository)
    server = RESTServer("kserve.model_server:app", DataPlane(repository), extension, int(port))
    server.config.host = "127.0.0.1"
    server.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
