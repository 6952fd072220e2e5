"""Each block on a padded batch, against a NumPy reference on one unpadded post at a time."""

import numpy as np
import pytest
from scipy.special import expit as sigmoid
from scipy.special import softmax

from moodvane.architectures import nn
from moodvane.errors import MoodvaneError

LENGTHS, WIDTH = (5, 4, 1, 0), 6
VALUES = np.random.default_rng(0).normal(size=(len(LENGTHS), max(LENGTHS), WIDTH)).astype(np.float32)
"""Padded steps also contain noise, which must not affect any result."""
MASK = (np.arange(max(LENGTHS)) < np.array(LENGTHS)[:, None])[..., None].astype(np.float32)
POSTS = [values[:length] for values, length in zip(VALUES, LENGTHS, strict=True)]


@pytest.fixture
def build_block(keras):
    def build_model(function, random_weights=True):
        inputs = [keras.Input(array.shape[1:]) for array in (VALUES, MASK)]
        result = function(nn.Steps(*inputs))
        model = keras.Model(inputs, result.values if isinstance(result, nn.Steps) else result)
        if random_weights:
            rng = np.random.default_rng(1)
            model.set_weights([rng.normal(0, 0.5, weight.shape) for weight in model.weights])
        return model

    return build_model


def assert_matches_reference(model, reference):
    """Assert that `model` matches `reference` on each post's unmasked steps, and gives 0 for an empty one."""
    results = np.asarray(model([VALUES, MASK]))
    assert np.isfinite(results).all()
    for result, post in zip(results[:-1], POSTS, strict=False):
        expected = reference(post)
        assert result[: len(expected)] == pytest.approx(expected, abs=1e-5)
    assert results.ndim == 3 or not results[-1].any()


def extract_windows(post, width):
    """Return the zero-padded convolution windows of `post`, as (steps, width, channels)."""
    padded = np.pad(post, [((width - 1) // 2, width // 2), (0, 0)])
    return np.stack([padded[start : start + width] for start in range(len(post))])


def step_lstm(gates, c):
    i, f, g, o = np.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def run_reference_lstm(post, kernel, recurrent_kernel, bias):
    h = c = np.zeros(len(recurrent_kernel))
    states = []
    for x in post:
        h, c = step_lstm(x @ kernel + h @ recurrent_kernel + bias, c)
        states.append(h)
    return np.array(states)


@pytest.mark.parametrize(
    ("scoring", "parameters", "score"),
    [
        ("context", WIDTH**2 + 2 * WIDTH, lambda h, w, b, v: np.tanh(h @ w + b) @ v),
        ("linear", WIDTH + 1, lambda h, w, b: h @ w + b),
        ("positional", WIDTH + max(LENGTHS), lambda h, w, b: np.tanh(h @ w + b[: len(h)])),
    ],
)
def test_attention_is_softmax_over_unmasked_steps(build_block, scoring, parameters, score):
    model = build_block(lambda steps: nn.attend(steps, scoring))
    assert model.count_params() == parameters
    assert_matches_reference(model, lambda post: softmax(score(post, *model.get_weights())[:, 0]) @ post)


def test_reweigh_scales_steps_and_is_identity_for_uniform_attention(build_block):
    model = build_block(nn.reweigh)
    w, b, v = model.get_weights()
    assert_matches_reference(model, lambda post: len(post) * softmax(np.tanh(post @ w + b) @ v) * post)
    model.set_weights([w, b, 0 * v])
    assert_matches_reference(model, lambda post: post)


def test_enhance_gates_each_group_by_similarity_to_its_mean(build_block):
    model = build_block(lambda steps: nn.enhance(steps, 3))

    def enhance_group(group, gamma, beta):
        similarity = group @ group.mean(axis=0)
        normalized = (similarity - similarity.mean()) / (similarity.std() + 1e-5)
        return group * sigmoid(gamma * normalized + beta)[:, None]

    assert model.count_params() == 2 * 3
    assert_matches_reference(
        model,
        lambda post: np.hstack(
            list(map(enhance_group, np.split(post, 3, axis=1), *model.get_weights(), strict=True))
        ),
    )


def test_enhance_initializes_to_constant_gate_and_rejects_unequal_groups(build_block):
    assert_matches_reference(
        build_block(lambda steps: nn.enhance(steps, 2), False), lambda post: sigmoid(1) * post
    )
    with pytest.raises(MoodvaneError, match=r"must divide the channel count \(6\), received 4"):
        build_block(lambda steps: nn.enhance(steps, 4))


def test_attention_gate_convolves_over_time_with_shared_kernel(build_block):
    model = build_block(lambda steps: nn.gated_maxima(steps, (1, 2, 3, 5), nn.log_relu))
    (gates,) = (layer for layer in model.layers if layer.weights)

    def apply_gate(post, kernel, bias):
        scores = np.einsum("tkf,k->tf", extract_windows(post, kernel.shape[0]), kernel.numpy()) + bias
        return (post * np.log1p(np.maximum(scores, 0))).max(axis=0)

    assert model.count_params() == 1 + 2 + 3 + 5 + 4
    pairs = list(zip(gates.kernels, gates.biases.numpy(), strict=True))
    assert_matches_reference(model, lambda post: np.concatenate([apply_gate(post, *pair) for pair in pairs]))


@pytest.mark.parametrize(
    ("downstream_block", "expected"),
    [
        (lambda steps: steps, lambda maps: maps),
        (lambda steps: nn.max_over_time(steps), lambda maps: maps.max(axis=0)),
        (lambda steps: nn.mean_over_time(steps), lambda maps: maps.mean(axis=0)),
        (lambda steps: nn.last_step(steps), lambda maps: maps[-1]),
        (
            lambda steps: nn.mean_over_time(nn.pool(steps)),
            lambda maps: np.mean(
                [maps[start : start + 2].max(axis=0) for start in range(0, len(maps), 2)], axis=0
            ),
        ),
    ],
    ids=["convolution", "max", "mean", "last", "pool"],
)
def test_convolution_and_pooling_ignore_padding(build_block, downstream_block, expected):
    model = build_block(lambda steps: downstream_block(nn.convolve(steps, 3, 4, activation="linear")))
    kernel, bias = model.get_weights()
    assert_matches_reference(
        model, lambda post: expected(np.einsum("tkc,kcf->tf", extract_windows(post, 4), kernel) + bias)
    )


def test_backward_rnn_starts_at_last_unmasked_step(build_block):
    def run_both_directions(model, post):
        layers = [layer for layer in model.layers if layer.weights]
        forward, backward = sorted(layers, key=lambda layer: layer.input is not model.input[0])
        return run_reference_lstm(post, *forward.get_weights()), run_reference_lstm(
            post[::-1], *backward.get_weights()
        )[::-1]

    sequence_model = build_block(lambda steps: nn.recur_both_ways(steps, "lstm", 3))
    assert_matches_reference(
        sequence_model, lambda post: np.hstack(run_both_directions(sequence_model, post))
    )
    final_state_model = build_block(lambda steps: nn.final_state(steps, "lstm", 3, both_ways=True))
    assert_matches_reference(
        final_state_model,
        lambda post: np.r_[
            run_both_directions(final_state_model, post)[0][-1],
            run_both_directions(final_state_model, post)[1][0],
        ],
    )


@pytest.mark.parametrize("span", [2, 40])
def test_lstmn_shares_attention_weights_between_tapes(build_block, span):
    model = build_block(lambda steps: nn.recur_with_tape(steps, 3, span))
    gates, bias, key, query, score = model.get_weights()

    def run_reference_lstmn(post):
        hs, cs, summary_h, summary_c = [], [], np.zeros(3), np.zeros(3)
        for x in post:
            if hs:
                weights = softmax(np.tanh(hs[-span:] @ key + np.r_[x, summary_h] @ query) @ score[:, 0])
                summary_h, summary_c = weights @ hs[-span:], weights @ cs[-span:]
            h, c = step_lstm(np.r_[x, summary_h] @ gates + bias, summary_c)
            hs, cs = [*hs, h], [*cs, c]
        return np.array(hs)

    assert_matches_reference(model, run_reference_lstmn)


@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_lstmn_with_span_one_equals_lstm(build_block):
    model = build_block(lambda steps: nn.recur_with_tape(steps, 3, 1))
    gates, bias, *_ = model.get_weights()
    assert_matches_reference(model, lambda post: run_reference_lstm(post, gates[:WIDTH], gates[WIDTH:], bias))
