"""Synthetic posts with one keyword each, and real bundles that recognize a chosen subset of keywords.

A test therefore controls exactly which posts each model classifies correctly.
"""

import io
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import polars as pl
from onnx import numpy_helper, parser

from moodvane.evaluation.training_result import Repeat, TrainingResult, get_bundle_directory
from moodvane.inference import bundle
from moodvane.inference.bundle import Bundle, Manifest, Origin
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.stage_output import StageOutput
from moodvane.posts.stage_summaries import PreprocessSummary, ScrapeSummary
from moodvane.settings.base import LABELS
from moodvane.settings.evaluation import EvaluateSettings, RegisterSettings
from moodvane.settings.tracking import TrackingSettings
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.training.learners.linear import LINEAR_GRAPH

KEYWORD_COUNT = 10


def get_keyword(label, keyword_index):
    return label[:3] + ascii_lowercase[keyword_index]


def generate_keyword_posts(post_count, tag="test", keywords=range(KEYWORD_COUNT), labels=LABELS, first_day=0):
    """Generate posts one day apart that cycle through `labels` and the indices in `keywords`."""
    post_labels = [labels[index % len(labels)] for index in range(post_count)]
    texts = [
        f"{get_keyword(label, keywords[index // len(labels) % len(keywords)])} {tag} {index}"
        for index, label in enumerate(post_labels)
    ]
    start = datetime(2020, 1, 1, tzinfo=UTC)
    dates = [start + timedelta(days=first_day + index) for index in range(post_count)]
    ids = [f"{tag}-{index}" for index in range(post_count)]
    posts = pl.DataFrame({"id": ids, "text": texts, "label": post_labels, "created_at": dates})
    return posts.with_columns(copy_key=compute_duplicate_keys(posts["text"]), origin=pl.lit("person"))


def build_keyword_bundle(keywords, name="linear", labels=LABELS, fitted=None, words=None, recipe="default"):
    """Build a bundle that classifies posts with one of `keywords` correctly, and others as `labels[0]`.

    `words` maps additional words to labels.
    """
    words = {get_keyword(label, keyword_index): label for label in labels for keyword_index in keywords} | (
        words or {"-": labels[0]}
    )
    weights = 4 * np.eye(len(labels), dtype=np.float32)[[labels.index(label) for label in words.values()]]
    bias = np.eye(len(labels), dtype=np.float32)[0] / 10
    graph = parser.parse_model(LINEAR_GRAPH)
    graph.graph.initializer.extend(
        map(numpy_helper.from_array, (weights, bias), ("table", "bias"), strict=True)
    )
    featurizer = NgramFeaturizer(
        recipe=recipe, language="en", words=list(words), characters=[], idf=[1] * len(words)
    )
    keys = io.BytesIO()
    np.save(keys, np.array([], np.uint64) if fitted is None else fitted["copy_key"].sort().to_numpy())
    origin = Origin(architecture="linear", settings={}, data_hash="synthetic", cutoff=None, weak_labels=False)
    return Bundle.build(
        Manifest(name=name, labels=labels, language="en", origin=origin),
        {
            bundle.GRAPH_FILE: graph.SerializeToString(),
            bundle.FEATURIZER_FILE: featurizer.model_dump_json().encode(),
            bundle.FITTED_KEYS_FILE: keys.getvalue(),
        },
    )


class SyntheticStudy:
    """The outputs of the stages before evaluate, written to the working directory."""

    def __init__(self, test=None, validation=None, **summary):
        self.preprocess_directory, self.test_directory, self.report_directory = (
            Path("prepared"),
            Path("held_out"),
            Path("reports"),
        )
        self.training_directories = {}
        splits = {
            "train": generate_keyword_posts(90, "train"),
            "validation": generate_keyword_posts(90, "valid") if validation is None else validation,
        }
        fitting_posts = pl.concat(
            posts.with_columns(split=pl.lit(split), fold=None) for split, posts in splits.items()
        )
        for directory, posts in (
            (self.preprocess_directory, fitting_posts),
            (self.test_directory, generate_keyword_posts(300) if test is None else test),
        ):
            directory.mkdir(exist_ok=True)
            posts.write_parquet(directory / "posts.parquet")
        scrape_summary = ScrapeSummary(post_count=0, dropped_counts={}, row_count=0, files=[])
        defaults = {
            "posts": fitting_posts.height,
            "dropped": {},
            "language": "en",
            "labels": LABELS,
            "method": "hash",
            "folds": 1,
            "copies": 0,
            "parses": 0,
            "data_hash": "synthetic",
            "weak_labels": False,
            "counts": {},
            "classes": {},
            "unlabelled": 0,
            "test_copies": 0,
        }
        StageOutput(fitting_posts, {"scrape": scrape_summary.model_dump()}).write_files(
            self.preprocess_directory, PreprocessSummary(**defaults | summary)
        )

    def add_contender(self, name, *bundles, **metadata):
        """Add a contender with one repeat per bundle."""
        directory = self.training_directories[name] = Path("trained", name)
        repeats = [
            Repeat(seed=index, fold=0, seconds=1, best_epoch=None, history=[])
            for index in range(len(bundles))
        ]
        TrainingResult(**{"name": name, "architecture": name, "repeats": repeats} | metadata).write(directory)
        for index, repeat_bundle in enumerate(bundles):
            repeat_bundle.write(get_bundle_directory(directory, index))
        return self

    def run_evaluate(self, **settings):
        from moodvane.evaluation.leaderboard import Leaderboard
        from moodvane.stages.evaluate import evaluate

        evaluate(
            self.preprocess_directory,
            self.test_directory,
            self.training_directories,
            self.report_directory,
            EvaluateSettings(**settings),
            TrackingSettings(),
        )
        return Leaderboard.read(self.report_directory / "leaderboard.json")

    def run_register(self):
        from moodvane.stages.register import register

        output_paths = (
            self.report_directory / "leaderboard.json",
            self.report_directory / "decision.json",
            Path("models/champion"),
        )
        return register(
            self.test_directory,
            self.preprocess_directory,
            self.training_directories,
            *output_paths,
            RegisterSettings(),
            TrackingSettings(),
        )
