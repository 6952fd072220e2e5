"""Architecture-specific behaviour: inputs, embedding matrices and the connections between layers."""

import numpy as np
import pytest

from moodvane.architectures.char_rnn import build_encoding_matrix
from moodvane.errors import MoodvaneError
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.vocabulary import RESERVED
from moodvane.training.learners.base import Examples
from tests.support.networks import TRAIN, VALIDATION, NetworkUnderTest


def are_different(first, second):
    return not np.allclose(first, second, rtol=0, atol=1e-6)


def get_matrices(subject):
    return [lookup.vectors for lookup in subject.network.lookups.values()]


def test_han_has_word_and_sentence_attention():
    subject = NetworkUnderTest.create_tiny("han")
    batch = subject.get_batch("we go. hi lo so! ok", "hi")
    words, sentences = (
        subject.compute_output(batch, layer.output)[..., 0] for layer in subject.get_layers("Attention")
    )
    assert (words > 0).sum(axis=1).tolist() == [3, 4, 1, 1]
    assert (sentences > 0).tolist() == [[True, True, True], [True, False, False]]
    assert np.r_[words.sum(axis=1), sentences.sum(axis=1)] == pytest.approx(1)


def test_crnn_encodes_sentences_independently_and_is_order_sensitive():
    subject = NetworkUnderTest.create_tiny("crnn")
    batch = subject.get_batch("we go. hi lo.", "we go. it is.", "hi lo. we go.", "we. go hi lo.")
    regions, logits = (
        subject.compute_output(batch, subject.get_layers("LSTM")[0].input),
        subject.compute_output(batch),
    )
    assert regions.shape[1] == 2
    assert not are_different(regions[0, 0], regions[1, 0]) and are_different(regions[0, 1], regions[1, 1])
    assert not are_different(regions[0], regions[2, ::-1])
    assert all(are_different(logits[0], second) for second in logits[1:])


@pytest.mark.parametrize("name", ["wcnnlstm", "acl"])
def test_embeddings_are_scaled_by_tf_idf(name):
    subject = NetworkUnderTest.create_tiny(name)
    batch = subject.get_batch("we go hi lo so so")
    assert np.ptp(batch["weights"]) > 0.5
    expected = get_matrices(subject)[0][batch["ids"]] * batch["weights"][..., None]
    assert subject.compute_output(batch, subject.get_layers("Conv1D")[0].input) == pytest.approx(
        expected, abs=1e-6
    )


def test_iwv_concatenates_word_tag_lexicon_and_position_vectors():
    subject = NetworkUnderTest.create_tiny("iwv")
    words, tags, lexicons = get_matrices(subject)
    batch = subject.get_batch("ok it ok")
    ids, positions = batch["ids"][0], subject.get_layers("Embedding")[0].get_weights()[0][1:4]
    expected = np.hstack([words[ids], tags[batch["tags"][0]], lexicons[ids], positions])
    assert subject.compute_output(batch, subject.get_layers("Conv1D")[0].input)[0] == pytest.approx(expected)
    assert are_different(*tags[batch["tags"][0, :2]]) and are_different(positions[0], positions[2])
    assert lexicons[ids[0], -1] > 0 == lexicons[ids[1], -1]  # VADER has "ok".


def test_iwv_reads_lexicons_with_bom_crlf_and_extra_columns(tmp_path):
    (tmp_path / "one.tsv").write_bytes("\ufeffHI\t4\t0.5\r\n\r\nlo\t-2\r\nunheard of\t1\r\n".encode())
    (tmp_path / "two.tsv").write_text("go\t-0.1")
    subject = NetworkUnderTest.create_tiny("iwv", lexicons=[tmp_path / "one.tsv", tmp_path / "two.tsv"])
    scores = get_matrices(subject)[2][subject.get_batch("hi lo go we")["ids"][0]]
    assert scores.tolist() == [[1, 0], [-0.5, 0], [0, -1], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"hi\t1\nlo,-1\n", "words.tsv:2 must be a word, a tab and a number"),
        (b"hi\tnan\n", "words.tsv:1 must be a word, a tab and a number"),
        ("kötü\t-1".encode("cp1254"), "must be saved as UTF-8"),
        (b"unheard\t1\n", "contains no score for any token"),
        (b"", "contains no score for any token"),
    ],
)
def test_invalid_lexicon_raises_with_cause(tmp_path, content, message):
    (tmp_path / "words.tsv").write_bytes(content)
    with pytest.raises(MoodvaneError, match=message):
        NetworkUnderTest.create_tiny("iwv", lexicons=[tmp_path / "words.tsv"])


@pytest.mark.parametrize("name", ["ss-bed", "iwv"])
def test_embedding_matrices_do_not_depend_on_validation_labels(name):
    single_class_split = Examples(TRAIN.texts, np.zeros_like(TRAIN.targets))
    first, second = (
        get_matrices(NetworkUnderTest.create_tiny(name, split)) for split in (VALIDATION, single_class_split)
    )
    assert all(map(np.array_equal, first, second, strict=True))


def test_ss_bed_uses_both_matrices_and_reads_sentiment_vectors_file(tmp_path):
    (tmp_path / "sswe.txt").write_text("hi 1 2 3\nlo -1 0 1\nunheard 5 5 5\n")
    subject = NetworkUnderTest.create_tiny("ss-bed", sentiment_vectors=tmp_path / "sswe.txt", depth=1)
    sentiment, semantic = get_matrices(subject)
    batch = subject.get_batch("hi lo go")
    assert sentiment[batch["ids"][0]].tolist() == [[1, 2, 3], [-1, 0, 1], [0, 0, 0]]
    for matrix in (sentiment, semantic):
        before = subject.compute_output(batch)
        matrix += 1
        assert are_different(before, subject.compute_output(batch))


def test_acr_sa_has_two_matrices_and_adds_noise_only_in_training():
    subject = NetworkUnderTest.create_tiny("acr-sa", dropout=0)
    assert not np.shares_memory(*get_matrices(subject))
    batch = subject.get_batch("we go hi lo")
    for noise in subject.get_layers("GaussianNoise"):
        clean = get_matrices(subject)[0][batch["ids"]]
        assert not are_different(subject.compute_output(batch, noise.output), clean)
        assert are_different(subject.compute_output(batch, noise.output, training=True), clean)
    assert [pool.output.shape[-1] for pool in subject.get_layers("MaxPooling1D")] == [8] * 4


@pytest.mark.parametrize(
    ("name", "entry", "trainable"),
    [
        ("cat-bigru", {}, [True]),
        ("cat-bigru", {"train": {"thaw": False}}, [False]),
        ("cat-bigru", {"embed": {"method": "pretrained", "file": "vectors.txt"}}, [False]),
        ("cnn", {"train": {"thaw": False}}, [True]),
        ("abcdm", {}, [True, False]),
        ("acr-sa", {}, [True, False]),
    ],
)
def test_frozen_matrix_is_unfrozen_only_if_single_and_not_pretrained(name, entry, trainable):
    lookups = NetworkUnderTest(name, options={"filters": 2}, **entry).network.lookups
    assert [lookup.trainable for lookup in lookups.values()] == trainable


def test_projection_is_linear_layer_after_embeddings():
    subject = NetworkUnderTest("gru", options={"units": 2}, train={"projection": 5})
    batch = subject.get_batch("we go")
    kernel, bias = subject.get_layers("Dense")[0].get_weights()
    expected = get_matrices(subject)[0][batch["ids"]] @ kernel + bias
    assert expected.shape == (1, 2, 5)
    assert subject.compute_output(batch, subject.get_layers("GRU")[0].input) == pytest.approx(
        expected, abs=1e-6
    )


def test_cnn_bilstm_has_published_lengths_and_rejects_short_max_length():
    subject = NetworkUnderTest("cnn-bilstm", train={"max_length": 24})
    lengths = [
        [layer.output.shape[1] for layer in subject.get_layers(kind)] for kind in ("Conv1D", "MaxPooling1D")
    ]
    assert lengths == [[22, 9], [11, 4]]
    with pytest.raises(MoodvaneError, match="of 10 or more"):
        NetworkUnderTest("cnn-bilstm", train={"max_length": 9})


def test_character_encoding_matrices():
    featurizer = SequenceFeaturizer.fit([*RESERVED, *"SENTIM"], [], "characters", "en")
    ids = featurizer.encode(["SENTIMENT?"]).ids.values
    index = np.array([0, 1, 2, 3, 4, 5, 1, 2, 3, 6])
    assert np.array_equal(build_encoding_matrix(8, "integer")[ids, 0], index)
    assert np.array_equal(build_encoding_matrix(8, "subunit")[ids, 0], index / 7)
    assert np.array_equal(build_encoding_matrix(8, "one-hot")[ids], np.eye(7)[index])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("abcdm", {"keep_time": True}),
        ("ac-bilstm", {"attend_each_way": True}),
        ("agcnn", {"activation": "selu"}),
        ("char-rnn-18", {"both_ways": True, "depth": 2}),
        ("covidsenti-lstm", {"both_ways": True}),
        ("crnn", {"both_ways": True}),
        ("glove-rnn-cnn", {"cell": "lstm"}),
    ],
)
def test_architecture_variant_ignores_padding(name, options):
    subject, rng = NetworkUnderTest.create_tiny(name, **options), np.random.default_rng(0)
    weights = subject.network.get_weights()  # Zero-initialized biases would hide a padding leak.
    subject.network.set_weights([array + rng.uniform(0, 0.1, array.shape) for array in weights])
    unpadded = subject.compute_output(subject.get_batch("hi lo go"))[0]
    assert subject.compute_output(subject.get_batch("hi lo go", "so. it is, ok"))[0] == pytest.approx(
        unpadded, abs=1e-5
    )
