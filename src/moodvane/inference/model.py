"""Inference on raw text with ONNX Runtime."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from moodvane.errors import DataFormatError, SettingsError
from moodvane.inference.bundle import GRAPH_FILE, Bundle
from moodvane.inference.calibration import calibrate_logits
from moodvane.posts.targets import Target, mark_target
from moodvane.text.clauses import extract_clauses
from moodvane.text.featurizers.base import Batch
from moodvane.text.featurizers.batching import RowIndices, create_scoring_batches, split_by_budget
from moodvane.text.support import SupportChecker
from moodvane.text.tokenization.normalization import compute_normalized_length, truncate_normalized
from moodvane.utils.resources import get_cpu_count

_ENCODING_BATCH_SIZE = 1000
_ENCODING_BATCH_CHARACTERS = 200_000
_PREFETCH_BATCHES = 32
_MAX_SEQUENTIAL_TEXTS = 64
MAX_TEXT_LENGTH = 100_000
"""Texts are truncated to this many characters, before and after Unicode normalization."""

type Targets = str | Iterable[Target | None] | None


@dataclass(frozen=True, slots=True)
class Prediction:
    """The sentiment of one text.

    Attributes:
        label: The most probable class: by default `negative`, `neutral` or `positive`.
        score: The expected class value, from -1 to 1: by default P(positive) − P(negative). It is None if
            the classes have no values.
        probabilities: The calibrated probability of each class, in the order of `Model.labels`.
        truncated: Whether the text exceeded the model's maximum length, so that part of it was ignored.
        supported: False if the model could not read the text, so that the other fields are not meaningful: it
            is in another language, or has no word, emoji or emoticon that the model knows.
    """

    label: str
    score: float | None
    probabilities: dict[str, float]
    truncated: bool
    supported: bool = True


class Model:
    """A thread-safe sentiment classifier backed by a bundle.

    The result for a text does not depend on the other texts in a call, apart from floating-point error.
    A model can be pickled, as joblib, Dask and Spark require; the pickle contains the whole bundle.

    Args:
        source: A bundle directory, or an in-memory `Bundle`.
        threads: The maximum number of inference threads per call. The default is the available CPU count.

    Attributes:
        labels: The class names, in the column order of `probabilities` and `logits`.
        version: The first 12 hexadecimal digits of the bundle hash.
        has_score: Whether the classes have values, which `polarity` and `Prediction.score` require.
        manifest: The bundle's name, language, calibration and provenance.
        featurizer: The featurizer that converts text to input tensors.
        bundle: The in-memory bundle.

    Raises:
        BundleError: If the bundle at `source` is missing, corrupt or of a newer format.
    """

    def __init__(self, source: str | Path | Bundle, threads: int | None = None) -> None:
        self.bundle = source if isinstance(source, Bundle) else Bundle.read(Path(source))
        self.manifest = self.bundle.manifest
        self.featurizer = self.bundle.featurizer
        self.labels = self.manifest.labels
        self.version = self.bundle.hash[:12]
        self.has_score = self.manifest.get_class_values() is not None
        self._requested_threads, self._thread_count = threads, threads or get_cpu_count()
        options = onnxruntime.SessionOptions()
        # Batches are too small for intra-op parallelism, so each thread runs whole batches.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            self.bundle.files[GRAPH_FILE], options, ["CPUExecutionProvider"]
        )
        self._input_names = [value.name for value in self._session.get_inputs()]
        self._support_checker = SupportChecker(self.manifest.language, self.featurizer.get_coverage)

    def __reduce__(self) -> tuple[Any, ...]:
        # A new `Bundle` has no cached featurizer, and the receiving process may have another CPU count.
        return type(self), (Bundle(dict(self.bundle.files)), self._requested_threads)

    @cached_property
    def polarity(self) -> NDArray[np.float64]:
        """The value of each class, so that `probabilities(texts) @ polarity` gives the scores.

        Raises:
            SettingsError: If the classes have no values.
        """
        self.require_score()
        return np.array(self.manifest.get_class_values())

    def require_score(self) -> None:
        """Raise `SettingsError`, which names the missing setting, unless `has_score` is true."""
        if not self.has_score:
            raise SettingsError(
                f"The model has no score, because its classes have no values: {', '.join(self.labels)}. "
                "Give each a value from -1 to 1 with `scrape.class_values` in params.yaml or "
                "`moodvane init . --class-value CLASS=VALUE`, and run `moodvane run`. "
                "If the gate keeps the champion, run `moodvane promote`."
            )

    def predict(self, texts: Iterable[str], targets: Targets = None) -> list[Prediction]:
        """Classify raw texts.

        Args:
            texts: Any iterable of strings. A single string is treated as one text.
            targets: The asset or entity towards which to predict the sentiment, as the text writes it: one
                string for all texts, or one per text. A text is scored as a whole if its target is None,
                NaN or empty, or is not mentioned in it. If a text has several names for its target, its item
                may be a tuple of their exact spellings.

        Returns:
            One `Prediction` per text, in input order.

        Raises:
            DataFormatError: If a text or a target is not a string, or their counts differ.
        """
        probabilities, truncated, supported = self.predict_arrays(texts, targets)
        rows = zip(
            probabilities.argmax(axis=1).tolist(),
            (probabilities @ self.polarity).tolist() if self.has_score else [None] * len(probabilities),
            probabilities.tolist(),
            truncated.tolist(),
            supported.tolist(),
            strict=True,
        )
        return [
            Prediction(self.labels[label_index], score, dict(zip(self.labels, row, strict=True)), *flags)
            for label_index, score, row, *flags in rows
        ]

    def predict_frame[Frame](
        self, frame: Frame, text_column: str = "text", target_column: str | None = None
    ) -> Frame:
        """Classify the texts of a pandas or Polars frame.

        Args:
            frame: The frame, which is not modified. A missing text is scored as an empty one, and so is not
                `supported`.
            text_column: The name of the column of texts.
            target_column: The name of the column of targets. The default is the column `target`, if the
                texts mention its values.

        Returns:
            A frame of the same library with the index and the columns of `frame`, followed by `label`,
            `score` (if `has_score`), a `probability_CLASS` for each class, `supported` and `truncated`. If
            `frame` has one of these names, the new column has the prefix `predicted_`: `predicted_label`.

        Raises:
            DataFormatError: If `frame` is not a data frame, or a column is missing or not one of strings.
        """
        from moodvane.inference.frames import predict_frame  # Importing Polars would slow `predict`'s start.

        return predict_frame(self, frame, text_column, target_column)

    def predict_arrays(
        self, texts: Iterable[str], targets: Targets = None
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """Compute the `probabilities`, `truncated` and `supported` of `predict`, with one row per text."""
        text_list = self.apply_targets(texts, targets)
        (logits, truncated), supported = self._run_inference(text_list), self._check_support(text_list)
        return softmax(self._calibrate_logits(logits, supported)), truncated, supported

    def probabilities(self, texts: Iterable[str], targets: Targets = None) -> NDArray[np.float64]:
        """Compute calibrated class probabilities.

        Args:
            texts: Any iterable of strings. A single string is treated as one text.
            targets: The target of each text, as in `predict`.

        Returns:
            An array of shape `(len(texts), len(labels))` whose rows sum to 1.

        Raises:
            DataFormatError: If a text or a target is not a string, or their counts differ.
        """
        return softmax(self.calibrated_logits(texts, targets))

    def check_support(self, texts: Iterable[str], targets: Targets = None) -> NDArray[np.bool_]:
        """Compute `Prediction.supported` for each text, without running the model.

        Args:
            texts: Any iterable of strings. A single string is treated as one text.
            targets: The target of each text, as in `predict`.

        Returns:
            A boolean array with one element per text.

        Raises:
            DataFormatError: If a text or a target is not a string, or their counts differ.
        """
        return self._check_support(self.apply_targets(texts, targets))

    def calibrated_logits(self, texts: Iterable[str], targets: Targets = None) -> NDArray[np.float64]:
        """Compute the logits whose softmax is `probabilities`. The arguments and errors are the same."""
        text_list = self.apply_targets(texts, targets)
        supported = self._check_support(text_list) if self.manifest.prior else None
        return self._calibrate_logits(self._run_inference(text_list)[0], supported)

    def logits(self, texts: Iterable[str], targets: Targets = None) -> NDArray[np.float64]:
        """Compute logits, before calibration.

        Args:
            texts: Any iterable of strings. A single string is treated as one text.
            targets: The target of each text, as in `predict`.

        Returns:
            An array of shape `(len(texts), len(labels))`.

        Raises:
            DataFormatError: If a text or a target is not a string, or their counts differ.
        """
        return self._run_inference(self.apply_targets(texts, targets))[0]

    def apply_targets(self, texts: Iterable[str], targets: Targets = None) -> list[str]:
        """Return the texts that the featurizer receives: with marked targets, or reduced to their clauses."""
        text_list = _validate_texts(texts)
        if targets is None:
            return [mark_target(text, None) for text in text_list]
        rows = zip(text_list, _validate_targets(targets, len(text_list)), strict=True)
        if self.manifest.uses_targets:
            return [mark_target(text, target) for text, target in rows]
        return [mark_target(extract_clauses(text, target), None) for text, target in rows]

    def attention(self, text: str) -> NDArray[np.float32] | None:
        """Compute the attention weights of one text.

        Args:
            text: A raw text.

        Returns:
            One weight per token after truncation, or None if the model has no attention output.
        """
        if "attention" not in (output.name for output in self._session.get_outputs()):
            return None
        encoded = self.featurizer.encode([truncate_normalized(self.apply_targets(text)[0], MAX_TEXT_LENGTH)])
        (weights,) = self._session.run(["attention"], self._select_inputs(encoded.get_batch(np.arange(1))))
        return weights[0, : encoded.lengths[0]]

    def _check_support(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        is_supported = self._support_checker.is_supported
        flags = (is_supported(truncate_normalized(text, MAX_TEXT_LENGTH)) for text in texts)
        return np.fromiter(flags, np.bool_, len(texts))

    def _calibrate_logits(
        self, logits: NDArray[np.float64], supported: NDArray[np.bool_] | None
    ) -> NDArray[np.float64]:
        calibrated_logits = calibrate_logits(logits, self.manifest.temperature, self.manifest.bias)
        if self.manifest.prior and supported is not None:
            calibrated_logits[~supported] = np.log(self.manifest.prior)
        return calibrated_logits

    def _run_inference(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return the logits and truncation flags of `texts`, scoring each distinct text once."""
        # Sorting groups texts of similar length into the same encoding batch.
        unique_texts = sorted(dict.fromkeys(texts), key=len, reverse=True)
        logits = np.empty((len(unique_texts), len(self.labels)))
        # The memory of a featurizer is proportional to the characters that it encodes at once.
        prefixes = [truncate_normalized(text, MAX_TEXT_LENGTH) for text in unique_texts]
        lengths = list(map(compute_normalized_length, prefixes))
        truncated = np.fromiter(
            map(operator.ne, prefixes, unique_texts, strict=True), np.bool_, len(prefixes)
        )

        def generate_batches() -> Iterator[tuple[RowIndices, Batch]]:
            for window in split_by_budget(lengths, _ENCODING_BATCH_CHARACTERS, _ENCODING_BATCH_SIZE):
                encoded = self.featurizer.encode(prefixes[window])
                truncated[window] |= encoded.truncated
                for row_indices in create_scoring_batches(encoded.lengths):
                    yield window.start + row_indices, self._select_inputs(encoded.get_batch(row_indices))

        def score_batch(indexed_batch: tuple[RowIndices, Batch]) -> None:
            logits[indexed_batch[0]] = self._session.run(["logits"], indexed_batch[1])[0]

        if self._thread_count > 1 and len(unique_texts) > _MAX_SEQUENTIAL_TEXTS:
            with ThreadPoolExecutor(self._thread_count) as pool:
                list(
                    pool.map(
                        score_batch, generate_batches(), buffersize=self._thread_count + _PREFETCH_BATCHES
                    )
                )
        else:
            for indexed_batch in generate_batches():
                score_batch(indexed_batch)
        text_to_index = dict(zip(unique_texts, range(len(unique_texts)), strict=True))
        inverse_indices = np.fromiter(map(text_to_index.__getitem__, texts), np.intp, len(texts))
        return logits[inverse_indices], truncated[inverse_indices]

    def _select_inputs(self, batch: Batch) -> Batch:
        return {name: batch[name] for name in self._input_names}


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Compute the row-wise softmax. Importing SciPy's would double the start-up time of `predict`."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def _validate_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # Iteration would not yield their texts.
        raise DataFormatError(
            f"`texts` must be a sequence of strings, got a {type(texts).__name__}. "
            'Pass one column, such as `texts["text"]`.'
        )
    text_list = [texts] if isinstance(texts, str) else list(texts)
    for index, text in enumerate(text_list):
        if not isinstance(text, str):
            raise DataFormatError(
                f"`texts` must contain only strings, but texts[{index}] has type {type(text).__name__}."
            )
    return text_list


def _validate_targets(targets: str | Iterable[Target | None], text_count: int) -> list[Target | None]:
    target_list: list[Target | None] = [targets] * text_count if isinstance(targets, str) else list(targets)
    if len(target_list) != text_count:
        raise DataFormatError(
            f"`targets` must be one string or have one item per text, got {len(target_list)} targets "
            f"for {text_count} texts."
        )
    for index, target in enumerate(target_list):
        names = target if isinstance(target, tuple) else (target,)
        # pandas represents a missing string as NaN or `pandas.NA`.
        if not all(isinstance(name, str) for name in names) and str(target) not in ("None", "nan", "<NA>"):
            raise DataFormatError(
                "`targets` must contain only strings and None, "
                f"but targets[{index}] has type {type(target).__name__}."
            )
    return [target if isinstance(target, str | tuple) else None for target in target_list]
