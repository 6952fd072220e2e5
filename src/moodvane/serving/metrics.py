"""Prometheus metrics for drift monitoring. They contain only aggregates, never text."""

import random
import threading
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

from moodvane.inference.columns import prefix_reserved_names
from moodvane.inference.model import Model, Prediction
from moodvane.monitoring.profile import Profile
from moodvane.monitoring.text_statistics import CONFIDENCE_EDGES, LENGTH_EDGES, UNKNOWN_EDGES, measure_texts
from moodvane.text.tokenization.normalization import truncate_normalized

_SAMPLES_PER_SECOND = 100
_MAX_SAMPLE_TEXT_LENGTH = 4000
"""Bounds the cost of a sample. A text of this length exceeds the last bucket of the length histogram."""
_HISTOGRAM_SIGNALS = ("unknown", "length", "confidence")
_VERSION_LABELS = ["model_version"]

_CLASSES = Counter("moodvane_predictions", "Posts by predicted class.", [*_VERSION_LABELS, "label"])
_UNSUPPORTED = Counter("moodvane_unsupported", "Posts that the model could not read.", _VERSION_LABELS)
_CONFIDENCE = Histogram(
    "moodvane_confidence", "Probability of the predicted class.", _VERSION_LABELS, buckets=CONFIDENCE_EDGES
)
_LANGUAGES = Counter("moodvane_languages", "Sampled posts by language.", [*_VERSION_LABELS, "language"])
_LENGTH = Histogram(
    "moodvane_length", "Token count of a sampled post.", _VERSION_LABELS, buckets=LENGTH_EDGES
)
_UNKNOWN = Histogram(
    "moodvane_unknown",
    "Fraction of unknown tokens in a sampled post.",
    _VERSION_LABELS,
    buckets=UNKNOWN_EDGES,
)
_REFERENCE = Gauge(
    "moodvane_reference",
    "Reference value on the validation split: a histogram's mean, or a class or language fraction.",
    [*_VERSION_LABELS, "signal"],
)


class DriftMetrics:
    """Thread-safe drift metrics of one model's inputs and predictions.

    Class and confidence are recorded for every prediction. Length, unknown-token fraction and language
    need another pass over the text, so a background timer computes them on a one-second reservoir sample.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._class_counters = {label: _CLASSES.labels(model.version, label) for label in model.labels}
        self._confidence = _CONFIDENCE.labels(model.version)
        self._unsupported = _UNSUPPORTED.labels(model.version)
        self._lock = threading.Lock()
        self._sample: list[str] = []
        self._observed_count = 0
        reference = Profile.model_validate(model.bundle.reference)
        for signal in _HISTOGRAM_SIGNALS:
            _REFERENCE.labels(model.version, signal).set(getattr(reference, signal).mean)
        class_signals = prefix_reserved_names(
            list(reference.classes), (*_HISTOGRAM_SIGNALS, *reference.language), "class_"
        )
        class_counts = dict(zip(class_signals, reference.classes.values(), strict=True))
        for signal, count in (class_counts | reference.language).items():
            _REFERENCE.labels(model.version, signal).set(count / reference.post_count)

    def observe_batch(self, texts: Sequence[str], predictions: Sequence[Prediction]) -> None:
        """Record the predictions of one batch, and add its texts to the reservoir sample."""
        for prediction in predictions:
            self._class_counters[prediction.label].inc()
            self._confidence.observe(prediction.probabilities[prediction.label])
        self._unsupported.inc(sum(not prediction.supported for prediction in predictions))
        with self._lock:
            if texts and not self._observed_count:
                timer = threading.Timer(1, self.flush_sample)
                timer.daemon = True
                timer.start()
            for text in texts:  # Reservoir sampling.
                self._observed_count += 1
                if len(self._sample) < _SAMPLES_PER_SECOND:
                    self._sample.append(text)
                elif (index := random.randrange(self._observed_count)) < _SAMPLES_PER_SECOND:
                    self._sample[index] = text

    def flush_sample(self) -> None:
        """Record the text statistics of the sample, and clear it."""
        with self._lock:
            texts, self._sample, self._observed_count = self._sample, [], 0
        if not texts:
            return
        version = self._model.version
        statistics = measure_texts(
            self._model, [truncate_normalized(text, _MAX_SAMPLE_TEXT_LENGTH) for text in texts]
        )
        for length, unknown, language in zip(
            statistics.length.tolist(), statistics.unknown.tolist(), statistics.language, strict=True
        ):
            _LENGTH.labels(version).observe(length)
            _UNKNOWN.labels(version).observe(unknown)
            _LANGUAGES.labels(version, language).inc()
