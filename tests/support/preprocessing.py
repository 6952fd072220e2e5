from types import SimpleNamespace

import polars as pl
import pytest

from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.schema import HUMAN_ORIGIN, conform_to_schema
from moodvane.posts.stage_output import StageOutput
from moodvane.posts.stage_summaries import ValidateSummary
from moodvane.settings.text import PreprocessSettings
from moodvane.stages.preprocess import preprocess


@pytest.fixture(scope="session")
def run_preprocess(tmp_path_factory):
    """A function that runs preprocess on a DataFrame. Labels are human unless it has an `origin`."""

    def run_stage(posts, recipes=("default",), language="en", sample=None, **split):
        directory = tmp_path_factory.mktemp("preprocess")
        origin = posts.get_column("origin", default=HUMAN_ORIGIN)
        frame = conform_to_schema(posts).with_columns(
            origin=pl.when(pl.col("label").is_not_null()).then(pl.lit(origin)),
            copy_key=compute_duplicate_keys(posts["text"]),
        )
        summary = ValidateSummary(post_count=frame.height, dropped_counts={}, language=language)
        StageOutput(frame).write_files(directory / "validate", summary)
        settings = PreprocessSettings(split=split, sample=sample)
        preprocess(directory / "validate", directory / "prepared", directory / "test", settings, recipes)
        dataset = PreprocessedDataset(directory / "prepared")
        training_posts, test, dropped = (
            pl.read_parquet(directory / f"{name}.parquet")
            for name in ("prepared/posts", "test/posts", "prepared/dropped")
        )
        kept = pl.concat([training_posts, test], how="diagonal")
        return SimpleNamespace(
            directory=dataset.directory,
            dataset=dataset,
            summary=dataset.summary,
            test=test,
            kept=kept,
            splits=dict(kept.select("id", "split").rows()),
            reasons=dict(dropped.select("id", "reason").rows()),
        )

    return run_stage
