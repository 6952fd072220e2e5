"""The level-by-level tree LSTMs against a recursive reference, on raw text and on parses."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit as sigmoid

from tests.support.networks import NetworkUnderTest

TREES = {
    "(S (NP (X hi) (X lo)) (X go))": (("hi", "lo"), "go"),
    "(S (X hi) (NP (X lo) (X go)))": ("hi", ("lo", "go")),
    "(S (X we) (X so) (X go) (NP (X lo) (X hi)) (X ok))": ("we", ("so", ("go", (("lo", "hi"), "ok")))),
    "we go hi, it is": ((("we", "go"), ("hi", ",")), ("it", "is")),
    "hi": "hi",
}


@dataclass
class Node:
    h: np.ndarray
    c: np.ndarray
    head: np.ndarray
    children: tuple = ()


def apply_dense(dense, *parts):
    kernel, *bias = dense.get_weights()
    return np.concatenate(parts) @ kernel + sum(bias)


def compute_bottom_up(layer, tree, vectors):
    if isinstance(tree, str):
        i, g, o = np.split(apply_dense(layer.leaf, vectors[tree]), 3)
        c = sigmoid(i) * np.tanh(g)
        return Node(sigmoid(o) * np.tanh(c), c, vectors[tree])
    left, right = (compute_bottom_up(layer, child, vectors) for child in tree)
    gates, head = apply_dense(layer.up_from_h, left.h, right.h).reshape(5, -1), None
    gates[:3] += apply_dense(layer.up_from_c, left.c, right.c).reshape(3, -1)
    if layer.bidirectional:
        z = sigmoid(apply_dense(layer.head_gate, left.head, right.head))
        head = z * left.head + (1 - z) * right.head
        gates += apply_dense(layer.up_from_head, head).reshape(5, -1)
    i, f_left, f_right, g, o = gates
    c = sigmoid(f_left) * left.c + sigmoid(f_right) * right.c + sigmoid(i) * np.tanh(g)
    return Node(sigmoid(o + apply_dense(layer.up_peephole, c)) * np.tanh(c), c, head, (left, right))


def compute_top_down(layer, node, parent_h, parent_c, child_index=0):
    """Return the top-down hidden state of `node`, and those of its leaves."""
    gates = (
        apply_dense(layer.down_from_head, node.head) + apply_dense(layer.down_from_h[child_index], parent_h)
    ).reshape(4, -1)
    gates[:2] += apply_dense(layer.down_from_c[child_index], parent_c).reshape(2, -1)
    i, f, g, o = gates
    c = sigmoid(f) * parent_c + sigmoid(i) * np.tanh(g)
    h = sigmoid(o + apply_dense(layer.down_peephole, c)) * np.tanh(c)
    leaves = [
        leaf
        for child_index, child in enumerate(node.children)
        for leaf in compute_top_down(layer, child, h, c, child_index)[1]
    ]
    return h, leaves or [h]


@pytest.mark.parametrize("name", ["tree-lstm", "tree-bilstm"])
def test_batch_of_mixed_size_trees_matches_recursive_reference(name):
    subject, rng = NetworkUnderTest.create_tiny(name), np.random.default_rng(0)
    subject.network.set_weights([rng.normal(0, 0.5, array.shape) for array in subject.network.get_weights()])
    (layer,), (lookup,) = subject.get_layers("TreeLSTM"), subject.network.lookups.values()
    vectors = dict(zip(subject.featurizer.vocabulary, lookup.vectors, strict=True))
    batch = subject.get_batch(*TREES, "")
    inputs = subject.network.build_inputs(batch)
    states = layer.call(
        inputs["table_0"], [inputs[f"tree_{part}"] for part in ("left", "right", "height", "root")]
    )
    states = {key: tensor.numpy() for key, tensor in states.items()}

    for row, tree in enumerate(TREES.values()):
        root = compute_bottom_up(layer, tree, vectors)
        assert states["root_up"][row] == pytest.approx(root.h, abs=1e-5)
        if name == "tree-bilstm":
            h, leaves = compute_top_down(layer, root, np.zeros(layer.units), np.zeros(layer.units))
            assert states["root_down"][row] == pytest.approx(h, abs=1e-5)
            assert states["leaves_down"][row, : len(leaves)] == pytest.approx(np.array(leaves), abs=1e-5)
    assert not states["root_up"][-1].any()
    assert not np.allclose(*subject.compute_output(batch)[:2], atol=1e-3)  # Same words, different parse.
