"""Dynamic int8 quantization of an encoder, which more than halves its inference time as a teacher.

Quantized bundles are never stored: the scale depends on the batch, so a post's score would too.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import quantize_dynamic

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.significance import compute_differences
from moodvane.inference.bundle import FEATURIZER_FILE, GRAPH_FILE, Bundle
from moodvane.inference.model import Model

_MIN_AGREEMENT = 0.97


def quantize_bundle(bundle: Bundle) -> Bundle:
    """Return a copy of `bundle` whose matrix products use int8 weights."""
    with TemporaryDirectory() as directory:
        graph, path = onnx.load_from_string(bundle.files[GRAPH_FILE]), Path(directory, GRAPH_FILE)
        # The reduced range prevents accumulator overflow on a CPU without VNNI.
        quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True)
        return Bundle.build(
            bundle.manifest, {GRAPH_FILE: path.read_bytes(), FEATURIZER_FILE: bundle.files[FEATURIZER_FILE]}
        )


def is_noninferior(candidate: Model, original: Model, validation: BootstrapSample) -> bool:
    """Return whether `candidate` agrees with `original`, and a paired test shows no macro-F1 loss."""
    candidate_probabilities, original_probabilities = (
        model.probabilities(validation.texts, validation.target_names) for model in (candidate, original)
    )
    candidate_f1, original_f1 = (
        validation.resample_metrics(probabilities)["macro_f1"][None]
        for probabilities in (candidate_probabilities, original_probabilities)
    )
    (gain,) = compute_differences([(candidate_f1, original_f1)])
    return (
        candidate_probabilities.argmax(axis=1) == original_probabilities.argmax(axis=1)
    ).mean() >= _MIN_AGREEMENT and gain.high >= 0
