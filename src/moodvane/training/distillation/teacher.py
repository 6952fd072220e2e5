"""Loading of a teacher, and initialization of the student's featurizer and embeddings from it."""

import numpy as np
import onnx
import polars as pl

from moodvane.embeddings.corpus import Corpus
from moodvane.embeddings.int8_weights import read_weights
from moodvane.embeddings.matrix import Vectors
from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.inference.bundle import GRAPH_FILE, Bundle
from moodvane.inference.model import Model
from moodvane.posts.preprocessed_dataset import PreprocessedDataset, mark_targets
from moodvane.settings.training import Contender
from moodvane.text.featurizers.base import Featurizer
from moodvane.text.featurizers.ensemble import EnsembleFeaturizer, get_member_prefix
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.text.featurizers.vocabulary import PADDING, RESERVED
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.training.export.quantization import is_noninferior, quantize_bundle

_EMBEDDING_STD = 0.3
"""The standard deviation of the embeddings that a student copies from its teacher."""
_MAX_VOCABULARY_SIZE = 100_000
_MAX_QUANTIZATION_CHECK_POSTS = 2000

StudentInputs = tuple[SequenceFeaturizer | SubwordFeaturizer, Vectors]
"""A student's featurizer and initial embedding matrix."""


def load_teacher(bundle: Bundle, dataset: PreprocessedDataset) -> Model:
    """Load the teacher, quantized to int8 if it contains an encoder and loses no quality on validation."""
    model = Model(bundle)
    if not any(isinstance(featurizer, SubwordFeaturizer) for featurizer in _get_featurizers(bundle).values()):
        return model
    posts = dataset.validation.sort("copy_key").head(_MAX_QUANTIZATION_CHECK_POSTS)
    quantized = Model(quantize_bundle(bundle))
    return quantized if is_noninferior(quantized, model, BootstrapSample(posts, dataset.labels)) else model


def extract_embeddings(teacher: Bundle) -> StudentInputs | None:
    """Return the featurizer and standardized embeddings of `teacher`, or of its first member with any."""
    graph = onnx.load_from_string(teacher.files[GRAPH_FILE]).graph
    weights = read_weights(graph)
    for prefix, featurizer in _get_featurizers(teacher).items():
        matrix = weights.get(f"{prefix}table_0_rows")
        if matrix is None:
            continue
        if isinstance(featurizer, SubwordFeaturizer):
            # Per row, like the layer normalization that follows an encoder's embeddings.
            return featurizer, _standardize_embeddings(matrix, axis=1)
        if isinstance(featurizer, SequenceFeaturizer) and len(matrix) == len(featurizer.vocabulary):
            fields = featurizer.model_dump(include={"recipe", "language", "vocabulary", "max_length"})
            return SequenceFeaturizer(**fields), _standardize_embeddings(matrix)
    return None


def create_random_embeddings(
    contender: Contender, dataset: PreprocessedDataset, dimensions: int
) -> StudentInputs:
    """Build a vocabulary with random embeddings, for a teacher without any, such as the linear model."""
    texts = mark_targets(dataset.train) + mark_targets(dataset.unlabelled)
    tokenize = get_tokenizer(contender.recipe, dataset.language)
    tokens = pl.Series(map(tokenize, texts), dtype=pl.List(pl.String))
    vocabulary = [*RESERVED, *Corpus.from_tokens(tokens, 2, _MAX_VOCABULARY_SIZE, merge_prefixes=True).words]
    featurizer = SequenceFeaturizer.fit(
        vocabulary, texts, contender.recipe, dataset.language, max_length=contender.train.max_length
    )
    rng = np.random.default_rng(contender.seed)
    return featurizer, rng.normal(0, _EMBEDDING_STD / 3, (len(vocabulary), dimensions)).astype(np.float32)


def _get_featurizers(bundle: Bundle) -> dict[str, Featurizer]:
    """Return each member's featurizer, by the prefix of that member's names in the graph."""
    if isinstance(featurizer := bundle.featurizer, EnsembleFeaturizer):
        return {get_member_prefix(index): member for index, member in enumerate(featurizer.members)}
    return {"": featurizer}


def _standardize_embeddings(matrix: Vectors, axis: int | None = None) -> Vectors:
    standardized = matrix.astype(np.float32)
    standardized -= standardized.mean(axis=0)
    standardized *= _EMBEDDING_STD / (standardized.std(axis=axis, keepdims=True) + 1e-6)
    standardized[PADDING] = 0
    return standardized
