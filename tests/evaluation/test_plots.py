from xml.etree import ElementTree

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from moodvane.evaluation.report.curves import compute_reliability_curve, compute_roc_curve
from moodvane.evaluation.report.inline_svg import COLORS, render_figure
from moodvane.evaluation.report.plots import compute_axis_limits

NAME = '<script>"$5 to $6"&'


def render_sample_figure():
    def draw_axes(axes):
        axes.plot([1, 2], [3, 4], color=COLORS["c1"], gid=NAME)

    return render_figure(draw_axes, NAME, NAME, (300, 200), {NAME: "c1"})


def test_figure_escapes_labels_tooltip_and_legend():
    root = ElementTree.fromstring(render_sample_figure())
    assert list(root.itertext()).count(NAME) == 4
    assert not root.findall(".//{*}script")


def test_figure_uses_theme_colors_and_is_reproducible():
    figure = render_sample_figure()
    assert "stroke: var(--c1)" in figure
    assert not any(
        f"{placeholder};" in figure or f'{placeholder}"' in figure for placeholder in COLORS.values()
    )
    assert figure == render_sample_figure()


@given(st.floats(0, 1), st.floats(0, 1))
def test_axis_limits_enclose_scores(first, second):
    low, high = sorted((round(first, 6), round(second, 6)))
    start, end = compute_axis_limits(low, high)
    assert start <= low <= high <= end
    assert end - start <= 2 * (high - low) + 1e-5


def test_roc_curve_of_absent_class_is_empty():
    assert [len(rates) for rates in compute_roc_curve(np.zeros(5, bool), np.linspace(0, 1, 5))] == [0, 0]


def test_reliability_curve_pairs_confidence_with_accuracy():
    probabilities = np.array([[0.6, 0.4]] * 4 + [[0.1, 0.9]] * 4)
    curve = compute_reliability_curve(np.array([0, 1, 1, 1, 1, 1, 1, 1]), probabilities)
    np.testing.assert_allclose(curve, [[0.6, 0.9], [0.25, 1]])
