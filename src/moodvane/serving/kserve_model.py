"""The adapter from `Model` to `kserve.Model`."""

import asyncio
from typing import Any

import kserve

from moodvane.inference.model import Model, Prediction
from moodvane.serving import protocol
from moodvane.serving.batcher import Batcher
from moodvane.serving.errors import RequestError, create_size_error
from moodvane.serving.limits import BufferLimiter, LoadLimiter, estimate_load
from moodvane.serving.metrics import DriftMetrics
from moodvane.settings.serve import ServeSettings
from moodvane.text.tokenization.normalization import compute_normalized_length
from moodvane.utils.resources import get_cpu_count

_MAX_INLINE_LOAD = 50
"""The texts of a larger request are measured in a thread, so that they do not block the event loop."""


class _Scorer:
    """One model version with its drift metrics."""

    def __init__(self, model: Model) -> None:
        model.predict(["ready"])  # No request should wait for the recipe's lazily loaded resources.
        self.model = model
        self._metrics = DriftMetrics(model)

    def score_batch(self, posts: list[protocol.Post]) -> list[Prediction]:
        texts = self.model.apply_targets((text for text, _ in posts), (target for _, target in posts))
        predictions = self.model.predict(texts)
        self._metrics.observe_batch(texts, predictions)
        return predictions


class SentimentModel(kserve.Model):
    """Validates, admits and batches requests. Each is scored by the model that was current on its arrival."""

    def __init__(self, model: Model, settings: ServeSettings) -> None:
        super().__init__(settings.name)
        self.settings = settings
        self.load_limiter = LoadLimiter(settings.max_waiting)
        self.buffer_limiter = BufferLimiter(settings.max_request_bytes)
        self._batcher = Batcher(get_cpu_count())
        self.set_model(model)

    def set_model(self, model: Model) -> None:
        """Warm up `model`, and use it for all later requests. Any thread may call this."""
        self._scorer = _Scorer(model)

    async def predict(self, payload: Any, headers: Any = None, response_headers: Any = None) -> Any:
        """Score a parsed V1 or V2 request and return a response in the same protocol."""
        scorer = self._scorer
        if isinstance(payload, kserve.InferRequest):
            predictions = await self._predict_posts(scorer, protocol.extract_v2_posts(payload, scorer.model))
            return protocol.build_v2_response(payload, predictions, scorer.model)
        predictions = await self._predict_posts(scorer, payload["instances"])
        return {"predictions": predictions, "model_version": scorer.model.version}

    def get_input_types(self) -> list[dict[str, Any]]:
        """Return the V2 metadata of the required input tensor. The protocol cannot declare optional ones."""
        return [{"name": "text", "datatype": "BYTES", "shape": [-1]}]

    def get_output_types(self) -> list[dict[str, Any]]:
        """Return the V2 metadata of the output tensors."""
        shapes = {"probabilities": [-1, len(self._scorer.model.labels)]}
        return [
            {"name": name, "datatype": datatype, "shape": shapes.get(name, [-1])}
            for name, datatype in protocol.get_output_datatypes(self._scorer.model).items()
        ]

    async def _predict_posts(self, scorer: _Scorer, posts: list[protocol.Post]) -> list[Prediction]:
        texts = [text for text, _ in posts]
        if not texts:
            raise RequestError("The request contains no posts; at least one is required.")
        if len(texts) > self.settings.max_posts:
            raise create_size_error(
                f"The request contains {len(texts)} posts, but serve.max_posts is {self.settings.max_posts}."
            )
        load = sum(estimate_load(len(text)) for text in texts)
        with self.load_limiter.reserve_load(load):
            loads = (
                await asyncio.to_thread(self._measure_loads, texts)
                if load > _MAX_INLINE_LOAD
                else self._measure_loads(texts)
            )
            return await self._batcher.predict(scorer.score_batch, posts, loads)

    def _measure_loads(self, texts: list[str]) -> list[int]:
        """Return the load of each text after Unicode normalization, and enforce the length limit."""
        loads, max_length = [], self.settings.max_text_length
        for index, text in enumerate(texts):
            length = len(text) if len(text) > max_length else compute_normalized_length(text)
            if length > max_length:
                qualifier = " after Unicode normalization" if length > len(text) else ""
                raise create_size_error(
                    f"Post {index} has {length} characters{qualifier}, "
                    f"but serve.max_text_length is {max_length}."
                )
            loads.append(estimate_load(length))
        return loads
