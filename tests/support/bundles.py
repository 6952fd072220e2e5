"""Synthetic posts, and a small linear model trained on them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

CLASS_KEYWORDS = {
    "negative": ["awful", "crashing", "terrible", "losing", "weak", "scam", "📉"],
    "neutral": ["unchanged", "scheduled", "listed", "reported", "flat", "pending", "📅"],
    "positive": ["great", "soaring", "excellent", "winning", "strong", "gem", "🚀"],
}
_SUBJECTS = ["the market", "$BTC", "$ETH", "this coin", "the chart", "my stock", "the team", "that fund"]
_FILLER = "today now again and you with for this week after news at open from here still just we have it"


def generate_posts(post_count, seed=0):
    """Generate English posts with `id`, `text`, `label` and `created_at`. One keyword sets the label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(CLASS_KEYWORDS), post_count).tolist()
    texts = [
        " ".join(
            [
                rng.choice(_SUBJECTS),
                "is",
                rng.choice(CLASS_KEYWORDS[label]),
                *rng.choice(_FILLER.split(), filler_count),
            ]
        )
        for label, filler_count in zip(labels, rng.integers(3, 9, post_count), strict=True)
    ]
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(post_count)]
    ids = [f"{seed}-{index}" for index in range(post_count)]
    return pl.DataFrame({"id": ids, "text": texts, "label": labels, "created_at": times})


def preprocess_posts(posts, directory, recipes=("default",)):
    """Run the stages up to preprocess, skipping validation. Return the preprocess and test directories."""
    from moodvane.posts.stage_output import StageOutput
    from moodvane.posts.stage_summaries import ValidateSummary
    from moodvane.settings.schema import Settings
    from moodvane.stages.annotate import annotate
    from moodvane.stages.preprocess import preprocess
    from moodvane.stages.scrape import scrape

    settings = Settings()
    (directory / "data").mkdir(parents=True)
    posts.write_parquet(directory / "data" / "posts.parquet")
    scrape(directory / "data", directory / "scrape", settings.scrape)
    annotate(directory / "scrape", directory / "annotate", settings.annotate, "en")
    stage_output = StageOutput.from_upstream(directory / "annotate")
    summary = ValidateSummary(post_count=stage_output.posts.height, dropped_counts={}, language="en")
    stage_output.write_files(directory / "validate", summary)
    preprocess(
        directory / "validate", directory / "preprocess", directory / "test", settings.preprocess, recipes
    )
    return directory / "preprocess", directory / "test"


def train_linear_bundle(posts, directory):
    """Train the linear model on `posts`, without MLflow or TensorFlow. Return the bundle directory."""
    from moodvane.posts.preprocessed_dataset import PreprocessedDataset
    from moodvane.settings.schema import Settings
    from moodvane.training import plan
    from moodvane.training.bundling import build_bundle
    from moodvane.training.learners.registry import create_learner

    dataset = PreprocessedDataset(preprocess_posts(posts, directory)[0])
    contender = next(
        contender for contender in plan.resolve_contenders(Settings()) if contender.name == "linear"
    )
    learner = create_learner(contender, dataset, directory)
    graph = learner.export(contender, learner.fit(contender, lambda epoch: None))
    build_bundle(contender, learner.featurizer, graph.onnx, dataset).write(directory / "bundle")
    return directory / "bundle"


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The bundle directory of a three-class linear model trained on `generate_posts(1500)`."""
    return train_linear_bundle(generate_posts(1500), tmp_path_factory.mktemp("model"))
