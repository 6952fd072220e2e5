"""The charts of the report."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.metrics import MAX_MATRIX_CLASSES
from moodvane.evaluation.report.curves import compute_reliability_curve, compute_roc_curve
from moodvane.evaluation.report.inline_svg import COLORS, render_figure

_CURVE_CHART_SIZE = (320, 270)
_CONTENDER_COLOR_COUNT = 6
_GROUP_COLORS = {"winner": "c0", "Pareto front": "c2", "others": "c5", "violates the speed limit": "c1"}
_LABEL_POSITIONS = (((7, 0), "left"), ((-7, 0), "right"), ((0, 13), "center"), ((0, -13), "center"))
_EPOCH_METRICS = {
    "loss": "training loss",
    "validation_loss": "validation loss",
    "validation_macro_f1": "validation macro-F1",
}


def render_speed_chart(leaderboard: Leaderboard) -> Markup | None:
    """Plot validation macro-F1, the selection metric, against throughput on a log scale."""
    # Labels are placed in this order, so the winner and the baselines take precedence.
    entries = sorted(
        (entry for entry in leaderboard.finished if not entry.is_constant),
        key=lambda entry: (entry.name != leaderboard.winner, not entry.is_baseline),
    )
    points = {
        entry.name: (entry.timings.posts_per_second, entry.validation["macro_f1"] or 0)
        for entry in entries
        if entry.timings
    }
    if not points:
        return None
    groups = {}
    for entry in entries:
        throughput, macro_f1 = points[entry.name]
        if entry.name == leaderboard.winner:
            groups[entry.name] = "winner"
        elif entry.speed_violation:
            groups[entry.name] = "violates the speed limit"
        else:
            is_dominated = any(x > throughput and y >= macro_f1 for x, y in points.values())
            groups[entry.name] = "others" if is_dominated else "Pareto front"
    legend = {group: color for group, color in _GROUP_COLORS.items() if group in groups.values()}
    throughputs = [throughput for throughput, _ in points.values()]
    limit = leaderboard.limits.min_posts_per_second or 0
    if is_limit_visible := limit > min(throughputs) / 10:
        throughputs.append(limit)
        legend["minimum throughput (dashed)"] = "c1"

    def draw_axes(axes: Axes) -> None:
        for name, point in reversed(points.items()):
            axes.plot(*point, "o", markersize=7, color=COLORS[legend[groups[name]]], gid=name)
        if is_limit_visible:
            axes.axvline(limit, linestyle="--", color=COLORS["c1"])
        axes.set(xscale="log", xlim=(min(throughputs) / 2, max(throughputs) * 2), ymargin=0.12)
        axes.autoscale(axis="y")
        is_narrow = max(throughputs) < 1000 * min(throughputs)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("{x:,.10g}")
        _label_points(axes, points)

    return render_figure(draw_axes, "posts per second (log scale)", "validation macro-F1", (940, 400), legend)


def render_roc_charts(contenders: Sequence[ScoredContender], test: BootstrapSample) -> dict[str, Markup]:
    """Plot a one-vs-rest ROC chart per class, or only that of the second class if there are two.

    With over `MAX_MATRIX_CLASSES` classes there is none.
    """
    if len(test.labels) > MAX_MATRIX_CLASSES:
        return {}
    charts = {}
    for index in range(len(test.labels)) if len(test.labels) > 2 else [1]:
        curves = {
            contender.entry.name: compute_roc_curve(
                test.targets == index, contender.probabilities[0][:, index]
            )
            for contender in contenders
        }
        charts[test.labels[index]] = _render_curves(
            curves, contenders, "false positive rate", "true positive rate"
        )
    return charts


def render_reliability_chart(contenders: Sequence[ScoredContender], test: BootstrapSample) -> Markup:
    """Plot accuracy against confidence."""
    curves = {
        contender.entry.name: compute_reliability_curve(test.targets, contender.probabilities[0])
        for contender in contenders
    }
    return _render_curves(curves, contenders, "confidence", "accuracy")


def render_learning_charts(contenders: Sequence[ScoredContender]) -> list[Markup]:
    """Plot the per-epoch metrics of the contenders that have a training history."""
    histories = {contender.entry.name: contender.history for contender in contenders if contender.history}
    charts = []
    for metric, y_label in _EPOCH_METRICS.items() if histories else ():
        curves = {
            name: (range(1, len(history) + 1), [getattr(epoch, metric) for epoch in history])
            for name, history in histories.items()
        }
        charts.append(_render_curves(curves, contenders, "epoch", y_label, is_learning_curve=True))
    return charts


def render_length_chart(token_counts: Sequence[int]) -> Markup:
    """Plot a histogram of `token_counts`, clipped to the 99th percentile."""
    max_count = int(np.percentile(token_counts, 99))
    bin_width = max_count // 60 + 1
    bin_edges = (np.arange(max_count // bin_width + 2) * bin_width - 0.5).tolist()

    def draw_axes(axes: Axes) -> None:
        axes.hist(np.minimum(token_counts, max_count), bin_edges, rwidth=0.85, color=COLORS["c0"], alpha=0.75)
        axes.locator_params(integer=True, nbins=6)

    return render_figure(draw_axes, "tokens per post", "training posts", (520, 230))


def compute_axis_limits(low: float, high: float) -> tuple[float, float]:
    """Return round limits that enclose the scores `low` and `high`."""
    ticks = MaxNLocator(nbins=5, steps=[1, 2, 5, 10]).tick_values(low, high)
    return round(float(ticks[0]), 6), round(float(ticks[-1]), 6)


def _render_curves(
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]],
    contenders: Sequence[ScoredContender],
    x_label: str,
    y_label: str,
    *,
    is_learning_curve: bool = False,
) -> Markup:
    """Plot `curves`, colored by index in `contenders` so that a contender has one color in all charts."""
    legend = {
        contender.entry.name: f"c{index % _CONTENDER_COLOR_COUNT}"
        for index, contender in enumerate(contenders)
        if contender.entry.name in curves
    }

    def draw_axes(axes: Axes) -> None:
        if is_learning_curve:
            axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
        else:
            axes.plot([0, 1], [0, 1], "--", color=COLORS["rule"])
        for name, (x, y) in reversed(list(curves.items())):  # The first curve is drawn on top.
            axes.plot(x, y, marker="o" if np.size(x) == 1 else "", color=COLORS[legend[name]], gid=name)

    return render_figure(draw_axes, x_label, y_label, _CURVE_CHART_SIZE, legend)


def _label_points(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Label each point at the first position that overlaps no point or label, or omit its label."""
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()  # Computes the layout, which the extents depend on.
    occupied = [
        Bbox([center, center]).padded(4) for center in axes.transData.transform(list(points.values()))
    ]
    for name, point in points.items():
        for offset, alignment in _LABEL_POSITIONS:
            label = axes.annotate(
                name, point, offset, textcoords="offset points", ha=alignment, va="center", in_layout=False
            )
            extent = label.get_window_extent()
            if axes.bbox.count_contains(extent.corners()) == 4 and not extent.count_overlaps(occupied):
                occupied.append(extent)
                break
            label.remove()
