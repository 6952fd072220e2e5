"""Training of one contender with the pipeline's stages, without DVC, MLflow, tuning or evaluation."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from moodvane import paths
from moodvane.evaluation.training_result import TrainingResult, get_bundle_directory
from moodvane.inference.bundle import Bundle
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.splits import DUPLICATE_GROUP
from moodvane.posts.stage_output import StageOutput
from moodvane.posts.stage_summaries import ValidateSummary
from moodvane.settings.schema import Settings
from moodvane.settings.training import Contender
from moodvane.stages.annotate import annotate
from moodvane.stages.embed import embed
from moodvane.stages.preprocess import preprocess
from moodvane.stages.scrape import scrape
from moodvane.training import plan
from moodvane.training.callbacks import ignore_epoch
from moodvane.training.learners.registry import get_model_spec
from moodvane.training.repeats import train_repeats

_TEST_PLACEHOLDER = "placeholder for the test split, which preprocess requires and nothing here reads"


def fit_contender(posts: pl.DataFrame, settings: Settings, name: str) -> Bundle:
    """Train the contender `name`, after its base models, on `posts`, and return its bundle."""
    contenders = _select_with_base_models(plan.resolve_contenders(settings), name)
    with TemporaryDirectory() as directory:
        root = Path(directory)
        dataset_directory, embeddings_directory = (
            root / paths.PREPROCESS_DIRECTORY,
            root / paths.EMBED_DIRECTORY,
        )
        _preprocess_posts(posts, root, settings, contenders)
        for job in plan.list_embedding_jobs(contenders):
            embed(
                dataset_directory, embeddings_directory / job.name, job.embed, job.recipe, job.seed, job.fold
            )
        for contender in contenders:
            output_directory = root / paths.TRAIN_DIRECTORY / contender.name
            (trained,) = train_repeats(
                contender,
                get_model_spec(contender.architecture),
                dataset_directory,
                embeddings_directory,
                None,
                output_directory,
                ignore_epoch,
            )
            TrainingResult(
                name=contender.name,
                architecture=contender.architecture,
                parameters=trained.parameter_count,
                repeats=[trained.repeat],
            ).write(output_directory)
        return Bundle.read(get_bundle_directory(root / paths.TRAIN_DIRECTORY / name))


def _select_with_base_models(contenders: list[Contender], name: str) -> list[Contender]:
    """Return the contender `name` and its transitive base models, in training order and with one seed."""
    required_names, selected = {name}, []
    for contender in sorted(contenders, key=lambda contender: -contender.phase):
        if contender.name in required_names:
            required_names.update(contender.base_models)
            selected.append(contender.apply_hyperparameters({"seeds": 1}))
    return selected[::-1]


def _preprocess_posts(
    posts: pl.DataFrame, root: Path, settings: Settings, contenders: list[Contender]
) -> None:
    """Run the stages up to preprocess. The validation rules are skipped, as an estimator accepts any data."""
    placeholder = posts.head(1).select("label", text=pl.lit(_TEST_PLACEHOLDER), split=pl.lit("test"))
    rows = pl.concat(
        [_assign_splits(posts, settings.preprocess.split.validation), placeholder], how="diagonal"
    )
    (root / paths.DATA_DIRECTORY).mkdir()
    rows.with_row_index("id").write_parquet(root / paths.DATA_DIRECTORY / "posts.parquet")
    language = detect_main_language(posts["text"]) if settings.language == "auto" else settings.language
    scrape(root / paths.DATA_DIRECTORY, root / paths.SCRAPE_DIRECTORY, settings.scrape)
    annotate(root / paths.SCRAPE_DIRECTORY, root / paths.ANNOTATE_DIRECTORY, settings.annotate, language)
    stage_output = StageOutput.from_upstream(root / paths.ANNOTATE_DIRECTORY)
    summary = ValidateSummary(
        post_count=stage_output.posts.height,
        dropped_counts={},
        language=language,
        classes=settings.scrape.classes,
    )
    stage_output.write_files(root / paths.VALIDATE_DIRECTORY, summary)
    preprocess(
        root / paths.VALIDATE_DIRECTORY,
        root / paths.PREPROCESS_DIRECTORY,
        root / paths.TEST_SPLIT_DIRECTORY,
        settings.preprocess,
        plan.list_recipes(contenders),
    )


def _assign_splits(posts: pl.DataFrame, validation_fraction: float) -> pl.DataFrame:
    """Assign a fraction of each class's duplicate groups to validation, and the others to training."""
    group_count = DUPLICATE_GROUP.n_unique().over("label")
    validation_count = pl.min_horizontal((group_count * validation_fraction).ceil(), group_count - 1)
    is_validation = DUPLICATE_GROUP.rank("dense", descending=True).over("label") <= validation_count
    split = pl.when(is_validation).then(pl.lit("validation")).otherwise(pl.lit("train"))
    return (
        posts.with_columns(copy_key=compute_duplicate_keys(posts["text"]))
        .with_columns(split=split)
        .drop("copy_key")
    )
