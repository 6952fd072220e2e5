"""The evaluation report as a self-contained HTML page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from moodvane.evaluation.behavioral_tests import SCORE_MARGIN, run_behavioral_tests
from moodvane.evaluation.bootstrap import RESAMPLE_COUNT, BootstrapSample
from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.metrics import (
    MAX_MATRIX_CLASSES,
    compute_confusion_matrix,
    get_metric_prefixes,
    list_frequent_confusions,
)
from moodvane.evaluation.ranking import format_names
from moodvane.evaluation.report import error_analysis, plots
from moodvane.evaluation.report.ablations import compare_ablations
from moodvane.evaluation.report.decision import STYLESHEET_FILE, compute_report_id
from moodvane.evaluation.slices import MIN_SLICE_SIZE
from moodvane.inference.model import Model
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.schema import format_origin
from moodvane.posts.stage_summaries import ScrapeSummary
from moodvane.rendering.html import render_template
from moodvane.text.tokenization.recipes import get_tokenizer

_TEMPLATE = Path(__file__).with_name("templates") / "report.html"
_MAX_PLOTTED_CONTENDERS = 5
_MAX_DESCRIBED_POSTS = 20_000


def render_report(
    leaderboard: Leaderboard,
    scored: Sequence[ScoredContender],
    dataset: PreprocessedDataset,
    test: BootstrapSample,
    ablations: Mapping[str, Mapping[str, str]],
) -> tuple[str, str]:
    """Render the page twice: with post texts, and without for stores that `moodvane purge` cannot reach."""
    by_name = {contender.entry.name: contender for contender in scored}
    ranked = [by_name[entry.name] for entry in leaderboard.finished]
    winner = by_name[leaderboard.winner]
    model = Model(winner.bundle_directory)
    non_trivial = [
        winner,
        *(contender for contender in ranked if contender is not winner and not contender.entry.is_constant),
    ]
    ranked_names = [contender.entry.name for contender in non_trivial if not contender.entry.is_baseline]
    leading = ranked_names[:_MAX_PLOTTED_CONTENDERS]
    plotted = [
        contender
        for contender in non_trivial
        if contender.entry.name in leading or contender.entry.is_baseline
    ]
    attention_contender = next((contender for contender in non_trivial if contender.has_attention), None)
    lows, highs = zip(*(contender.entry.intervals["macro_f1"] for contender in non_trivial), strict=True)
    context = {
        "leaderboard": leaderboard,
        "report_id": compute_report_id(leaderboard),
        "decision_stylesheet": STYLESHEET_FILE,
        "min_slice_size": MIN_SLICE_SIZE,
        "summary": dataset.summary,
        "has_split_column": ScrapeSummary.read(dataset.directory).has_split_column,
        "format_names": format_names,
        "format_origin": format_origin,
        "resample_count": RESAMPLE_COUNT,
        "split_counts": {
            split: [(posts["label"] == label).sum() for label in test.labels]
            for split, posts in (
                ("train", dataset.train),
                ("validation", dataset.validation),
                ("test", test.posts),
            )
        },
        "axis_limits": plots.compute_axis_limits(min(lows), max(highs)),
        "ablations": compare_ablations(ablations, by_name),
        "speed_chart": plots.render_speed_chart(leaderboard),
        "roc_charts": plots.render_roc_charts(plotted, test),
        "reliability_chart": plots.render_reliability_chart(plotted, test),
        "learning_charts": plots.render_learning_charts(plotted),
        "plotted_names": [contender.entry.name for contender in plotted],
        "confusion_matrices": {
            contender.entry.name: compute_confusion_matrix(
                test.targets, contender.probabilities[0].argmax(axis=1), len(test.labels)
            ).tolist()
            for contender in non_trivial
        },
        "behavioral_tests": run_behavioral_tests(model, test.texts),
        "has_score": model.has_score,
        "has_many_classes": len(test.labels) > MAX_MATRIX_CLASSES,
        "metric_prefixes": dict(zip(test.labels, get_metric_prefixes(test.labels), strict=True)),
        "list_frequent_confusions": list_frequent_confusions,
        "score_margin": SCORE_MARGIN,
        "error_examples": error_analysis.find_confident_errors(model, test, winner.probabilities[0]),
        "attention_contender": attention_contender and attention_contender.entry.name,
        "attention_examples": attention_contender
        and error_analysis.find_attention_examples(
            Model(attention_contender.bundle_directory), test, attention_contender.probabilities[0]
        ),
        **_describe_dataset(dataset),
    }
    page = render_template(_TEMPLATE, include_posts=True, **context)
    return page, render_template(_TEMPLATE, include_posts=False, **context)


def _describe_dataset(dataset: PreprocessedDataset) -> dict[str, Any]:
    posts = dataset.train.gather_every(dataset.train.height // _MAX_DESCRIBED_POSTS + 1)
    tokenize = get_tokenizer("default", dataset.language)
    return {
        "described_post_count": posts.height,
        "length_chart": plots.render_length_chart([len(tokenize(text)) for text in posts["text"]]),
        "clouds": error_analysis.compute_word_clouds(posts, dataset.labels, tokenize),
    }
