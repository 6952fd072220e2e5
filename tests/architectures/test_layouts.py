"""Every network at its default size: its layer order and a hand-computed parameter count."""

from itertools import groupby, pairwise

import pytest

from moodvane.architectures.registry import get_architecture
from tests.support.networks import LABELS, NETWORKS, NetworkUnderTest, get_layer_type

LENGTH, ALPHABET_SIZE = 24, 15
LAYER_KINDS = {
    **dict.fromkeys(("SimpleRNN", "GRU", "LSTM"), "recur"),
    **dict.fromkeys(("Conv1D", "EmbeddingConv1D"), "convolve"),
    **{"MaxPooling1D": "pool", "Attention": "attend", "GroupEnhancement": "enhance"},
    **{"AttentionGates": "gate", "TreeLSTM": "tree", "RNN": "tape"},
}


def count_conv(inputs, filters, *widths):
    return sum((inputs * width + 1) * filters for width in widths)


def count_dense(*sizes):
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def count_head(*sizes):
    return count_dense(*sizes, len(LABELS))


def count_lstm(inputs, units):
    return 4 * units * (inputs + units + 1)


def count_gru(inputs, units):
    return 3 * units * (inputs + units + 2)


def count_attention(width):
    return width**2 + 2 * width


def count_normalized_head(inputs, hidden):
    return 4 * inputs + 4 * hidden + count_head(inputs, hidden, hidden // 2)


def count_stacked_conv(inputs):
    return count_conv(inputs, 100, 3) + count_conv(100, 100, 5, 7) + count_head(100, 64)


def count_tree_lstm(units):
    return count_dense(300, 3 * units) + 5 * count_dense(2 * units, units) + 7 * units**2


def get_char_rnn_layout(depth, units, cell=count_gru, inputs=ALPHABET_SIZE):
    return "recur", cell(inputs, units) + (depth - 1) * cell(units, units) + count_head(units)


def count_cnn_bilstm(units):
    return 2 * count_conv(64, 64, 3) + 2 * count_lstm(64, units) + 2 * count_lstm(2 * units, units)


CGWELSTM = (
    count_conv(300, 100, 4, 5)
    + 20
    + 2 * count_lstm(200, 128)
    + count_attention(256)
    + count_head(256, 128, 64)
)
TWICE_POOLED = "convolve pool convolve pool"
GRU_SHAPES = [
    (1, 32),
    (1, 64),
    (1, 256),
    (2, 32),
    (2, 64),
    (2, 128),
    (3, 32),
    (3, 64),
    (3, 128),
    (4, 32),
    (4, 64),
]
GRU_SHAPES += [(5, 64), (8, 64)]
LAYOUTS = {
    "cgwelstm": ("convolve enhance recur attend", CGWELSTM),
    "cgwelstm-v1": ("convolve recur attend", CGWELSTM - 20),
    "cgwelstm-v2": ("convolve enhance recur", CGWELSTM - 66_048),
    "cgwelstm-v3": (
        "convolve enhance recur attend",
        CGWELSTM - 2 * count_lstm(200, 128) + 2 * count_gru(200, 128),
    ),
    "cnn": ("convolve", count_conv(300, 100, 3, 4, 5) + count_head(300)),
    "rnn": ("recur", count_dense(300 + 128, 128) + count_head(128)),
    "lstm": ("recur", count_lstm(300, 128) + count_head(128)),
    "gru": ("recur", count_gru(300, 128) + count_head(128)),
    "abcdm": (
        "recur attend convolve",
        2 * (count_gru(300, 128) + count_lstm(300, 128) + count_attention(256) + count_conv(1, 32, 4, 6))
        + count_normalized_head(256, 64),
    ),
    "ac-bilstm": (
        "convolve recur attend",
        count_conv(300, 100, 3, 4, 5) + 2 * count_lstm(300, 64) + count_attention(128) + count_head(128),
    ),
    "agcnn": ("convolve gate", count_conv(300, 100, 1, 2, 3, 4, 5) + 120 + count_head(3000)),
    "arc": ("recur attend convolve", 2 * count_gru(300, 64) + count_attention(128) + count_stacked_conv(128)),
    "attpooling": (
        "convolve pool attend recur",
        count_conv(300, 200, 4, 5) + count_attention(400) + count_lstm(400, 100) + count_head(100, 400),
    ),
    "cat-bigru": (
        "convolve pool recur attend",
        count_conv(300, 256, 3) + 2 * (count_gru(256, 256) + 256 + LENGTH // 2) + count_head(512),
    ),
    "cnn-gru": (
        "convolve pool recur",
        count_conv(300, 200, 4, 5) + count_gru(400, 100) + count_head(100, 400),
    ),
    "crnn": (
        "convolve pool recur",
        count_conv(300, 120, 3) + count_lstm(120 * LENGTH // 2, 256) + count_head(256),
    ),
    "han": (
        "recur attend recur attend",
        2 * (count_gru(300, 50) + count_gru(100, 50) + count_attention(100)) + count_head(100),
    ),
    # Its three lexicons are one for each class and VADER.
    "iwv": ("convolve", (LENGTH + 1) * 20 + count_stacked_conv(300 + 50 + 3 + 20)),
    "ss-bed": (
        "recur",
        count_lstm(300, 64) + count_lstm(50, 64) + 4 * count_lstm(64, 64) + count_head(128, 256),
    ),
    "tree-lstm": ("tree", count_tree_lstm(150) + count_head(150)),
    "tree-bilstm": (
        "tree",
        count_tree_lstm(150)
        + count_dense(600, 300)
        + 5 * 300 * 150
        + 4 * count_dense(300, 150)
        + 13 * 150**2
        + count_head(450, 128),
    ),
    "wcnnlstm": (
        "convolve pool recur",
        count_conv(300, 100, 1, 2, 3) + count_lstm(300, 100) + count_head(100),
    ),
    "acr-sa": (
        "convolve pool recur attend",
        2 * (count_conv(200, 64, 2, 3) + count_lstm(128, 128) + count_gru(128, 128) + count_attention(256))
        + count_normalized_head(512, 128),
    ),
    "acl": (
        "convolve pool attend recur",
        count_conv(200, 64, 4) + count_attention(64) + 2 * count_lstm(64, 32) + count_head(64, 64),
    ),
    "glove-rnn-cnn": ("recur convolve", 2 * count_gru(200, 32) + count_conv(64, 64, 4) + count_head(64, 64)),
    "word-embedding-cnn": ("convolve", count_conv(200, 64, 4) + count_head(64, 64)),
    # The paper's count is for three classes, whose third takes 33 parameters.
    "cnn-bilstm": (f"{TWICE_POOLED} recur", 35_875 - 33),
    "cnn-bilstm-batchnorm": (f"{TWICE_POOLED} recur", 35_875 - 33 + 2 * 4 * 64),
    "cnn-bilstm-deeper": (f"{TWICE_POOLED} recur", 35_875 - 33 + 2 * count_lstm(20, 10)),
    "cnn-bilstm-wider": (f"{TWICE_POOLED} recur", count_cnn_bilstm(20) + count_head(160, 32)),
    "cnn-bilstm-no-dense": (f"{TWICE_POOLED} recur", count_cnn_bilstm(10) + count_head(80)),
    "covidsenti-cnn": (
        f"{TWICE_POOLED} convolve",
        count_conv(64, 128, 3) + count_conv(128, 128, 3, 3) + count_head(128, 128),
    ),
    "covidsenti-lstm": ("recur", count_lstm(64, 128) + count_head(128)),
    "char-rnn-01": get_char_rnn_layout(1, 128),
    "char-rnn-02": get_char_rnn_layout(1, 128, inputs=1),
    "char-rnn-03": get_char_rnn_layout(1, 128, inputs=1),
    "char-rnn-04": get_char_rnn_layout(1, 128, count_lstm),
    **{
        f"char-rnn-{number:02}": get_char_rnn_layout(*shape)
        for number, shape in enumerate(GRU_SHAPES, start=5)
    },
    "char-rnn-18": (
        "tape",
        count_lstm(ALPHABET_SIZE, 128) + (2 * 128 + ALPHABET_SIZE + 1) * 128 + count_head(128),
    ),
    "char-rnn-19": ("recur attend", count_lstm(ALPHABET_SIZE, 128) + 129 + count_head(128)),
    "char-rnn-20": ("recur attend", 2 * count_lstm(ALPHABET_SIZE, 128) + 257 + count_head(256)),
}


def test_every_packaged_network_has_expected_layout():
    assert {
        name for name in NETWORKS if get_architecture(name).build.__module__.startswith("moodvane.")
    } == set(LAYOUTS)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if "cgwelstm" in name else pytest.mark.slow) for name in LAYOUTS]
)
def test_network_has_expected_layer_order_and_parameter_count(name):
    body = NetworkUnderTest(name, train={"max_length": LENGTH}).network.body
    kinds = (
        LAYER_KINDS[get_layer_type(layer)] for layer in body.layers if get_layer_type(layer) in LAYER_KINDS
    )
    assert (" ".join(kind for kind, _ in groupby(kinds)), body.count_params()) == LAYOUTS[name]
