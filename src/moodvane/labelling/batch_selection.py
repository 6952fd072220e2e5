"""Selection of an annotation batch in which active learning does not bias the evaluation splits."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from moodvane.labelling.active_learning import (
    compute_margins,
    create_linear_svm,
    find_label_errors,
    select_diverse_rows,
    vectorize_texts,
)
from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.preprocessed_dataset import mark_targets
from moodvane.posts.schema import HUMAN_ORIGIN, get_target_names
from moodvane.posts.splits import DUPLICATE_GROUP, IS_LABELLED, TARGET_HASH, assign_splits
from moodvane.settings.schema import Settings

if TYPE_CHECKING:
    from moodvane.inference.model import Model

UNCERTAIN, DIVERSE, RECHECK, RANDOM = "uncertain", "diverse", "likely label errors", "random for evaluation"

_GROUP_AND_TARGET = DUPLICATE_GROUP ^ TARGET_HASH
_MAX_CANDIDATES = 30_000
_RECHECK_FRACTION = 0.1
_MIN_TRAINING_POSTS = 20


def select_batch(
    posts: pl.DataFrame, settings: Settings, count: int, model: Model | None = None
) -> pl.DataFrame:
    """Return up to `count` shuffled posts, each with the `reason` for its selection.

    `posts` must have only human labels, and the columns `copy_key`, `annotated` and `rechecked`.
    """
    split = settings.preprocess.split
    posts = posts.with_columns(
        origin=pl.lit(HUMAN_ORIGIN), target=pl.Series(get_target_names(posts), dtype=pl.String)
    )
    # Only the hash method keeps a post's split stable as labels are added.
    posts = assign_splits(posts, split.model_copy(update={"method": "hash"})).filter(~pl.col("leaks"))
    posts = posts.sample(fraction=1, shuffle=True, seed=settings.seed)
    unannotated = posts.filter(
        ~pl.col("annotated").any().over(_GROUP_AND_TARGET), _GROUP_AND_TARGET.is_first_distinct()
    )
    in_training = pl.col("split") == "train"
    labelled_posts = (
        posts.filter(in_training, IS_LABELLED)
        .filter(_GROUP_AND_TARGET.is_first_distinct())
        .head(_MAX_CANDIDATES)
    )
    pool, evaluation_pool = (
        unannotated.filter(in_training).head(max(_MAX_CANDIDATES, count)),
        unannotated.filter(~in_training),
    )

    evaluation_batch = (
        evaluation_pool
        if count >= unannotated.height
        else evaluation_pool.head(round(count * (split.validation + split.test)))
    )
    training_batch = _select_training_posts(
        labelled_posts, pool, settings, count - evaluation_batch.height, model
    )
    evaluation_batch = evaluation_pool.head(max(evaluation_batch.height, count - training_batch.height))
    batch = pl.concat([training_batch, evaluation_batch.with_columns(reason=pl.lit(RANDOM))])
    return batch.sample(fraction=1, shuffle=True, seed=settings.seed)


def _select_training_posts(
    labelled_posts: pl.DataFrame, pool: pl.DataFrame, settings: Settings, count: int, model: Model | None
) -> pl.DataFrame:
    texts = pl.concat([labelled_posts["text"], pool["text"]])
    if texts.is_empty():
        return pool.with_columns(reason=pl.lit(DIVERSE))
    language = detect_main_language(texts) if settings.language == "auto" else settings.language
    features = vectorize_texts(mark_targets(labelled_posts) + mark_targets(pool), language)
    labelled_features, pool_features = features[: labelled_posts.height], features[labelled_posts.height :]
    labels = labelled_posts["label"].to_numpy().astype(str)

    max_recheck_count = max(round(count * _RECHECK_FRACTION), count - pool.height)
    suspected_errors = (
        labelled_posts[find_label_errors(labelled_features, labels)]
        .filter(~pl.col("rechecked"))
        .head(max_recheck_count)
    )

    if pool.height and model:
        ranking, reason = (
            compute_margins(model.probabilities(pool["text"], pool["target"])).argsort(),
            UNCERTAIN,
        )
    elif pool.height and labelled_posts.height >= _MIN_TRAINING_POSTS and len(set(labels)) > 1:
        scores = create_linear_svm().fit(labelled_features, labels).decision_function(pool_features)
        ranking, reason = compute_margins(scores).argsort(), UNCERTAIN
    else:
        ranking, reason = np.arange(pool.height), DIVERSE
    new_posts = pool[select_diverse_rows(pool_features, ranking, count - suspected_errors.height)]
    return pl.concat(
        [new_posts.with_columns(reason=pl.lit(reason)), suspected_errors.with_columns(reason=pl.lit(RECHECK))]
    )
