import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import moodvane
from moodvane.labelling.active_learning import select_diverse_rows, vectorize_texts
from moodvane.labelling.batch_selection import DIVERSE, RANDOM, RECHECK, UNCERTAIN, select_batch
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.splits import DUPLICATE_GROUP, compute_hash_split
from moodvane.settings.schema import Settings
from tests.support.bundles import CLASS_KEYWORDS, generate_posts

SETTINGS = Settings(language="en")
ROW_INDEX = pl.int_range(pl.len())


def reveal_labels(posts, labelled_count):
    """Build the input of `select_batch` with only the first labels revealed, plus each `hash_split`."""
    keys = compute_duplicate_keys(posts["text"])
    return posts.with_columns(
        keys,
        label=pl.when(labelled_count > ROW_INDEX).then("label"),
        annotated=labelled_count > ROW_INDEX,
        rechecked=False,
        split=pl.lit(None, pl.String),
        hash_split=compute_hash_split(keys, SETTINGS.preprocess.split),
    )


def append_ambiguous_posts(posts, count):
    """Append posts with one negative and one positive keyword, on which any model is uncertain."""
    generator = np.random.default_rng(0)
    keyword_pairs = zip(
        generator.choice(CLASS_KEYWORDS["negative"], count),
        generator.choice(CLASS_KEYWORDS["positive"], count),
        strict=True,
    )
    texts = [
        f"{negative_word} {positive_word} {index * 7919}"
        for index, (negative_word, positive_word) in enumerate(keyword_pairs)
    ]
    return pl.concat(
        [posts, pl.DataFrame({"id": [f"mixed-{index}" for index in range(count)], "text": texts})],
        how="diagonal",
    )


@settings(max_examples=25)
@given(st.integers(1, 120), st.integers(0, 120), st.integers(1, 150))
def test_batch_is_full_deduplicated_and_actively_samples_only_training_split(size, labelled_count, count):
    originals = generate_posts(size)
    retweets = originals.with_columns(id="rt" + pl.col("id"), text="RT @ayse: " + pl.col("text"))
    posts = reveal_labels(pl.concat([originals, retweets]), labelled_count)
    batch = select_batch(posts, SETTINGS, count)

    unannotated_group_count = (
        posts.filter(~pl.col("annotated").any().over(DUPLICATE_GROUP)).select(DUPLICATE_GROUP).n_unique()
    )
    assert min(count, unannotated_group_count) <= batch.height <= count
    assert batch.select(DUPLICATE_GROUP).n_unique() == batch.height
    assert ((batch["hash_split"] != "train") == (batch["reason"] == RANDOM)).all()
    assert (batch["annotated"] == (batch["reason"] == RECHECK)).all()


def test_batch_without_labels_is_diverse_and_includes_evaluation_fraction():
    batch = select_batch(reveal_labels(generate_posts(600), 0), SETTINGS, 50)
    assert dict(batch["reason"].value_counts().rows()) == {DIVERSE: 40, RANDOM: 10}


def test_uncertainty_sampling_prefers_ambiguous_posts_without_changing_evaluation_sample(bundle):
    posts = reveal_labels(append_ambiguous_posts(generate_posts(900), 40), 300)
    svm_batch, model_batch = (
        select_batch(posts, SETTINGS, 20, model) for model in (None, moodvane.load(str(bundle)))
    )
    for batch in (svm_batch, model_batch):
        assert batch.filter(reason=UNCERTAIN)["id"].str.starts_with("mixed").mean() > 0.6
    assert set(svm_batch.filter(reason=RANDOM)["id"]) == set(model_batch.filter(reason=RANDOM)["id"])


def test_label_errors_are_rechecked_once_and_only_in_training_split():
    posts = reveal_labels(generate_posts(500), 500)
    mislabelled = posts.filter(label="positive").group_by("hash_split", maintain_order=True).head(3)
    is_mislabelled = pl.col("id").is_in(mislabelled["id"].implode())
    posts = posts.with_columns(label=pl.when(is_mislabelled).then(pl.lit("negative")).otherwise("label"))
    assert set(select_batch(posts, SETTINGS, 50)["id"]) == set(mislabelled.filter(hash_split="train")["id"])
    assert select_batch(posts.with_columns(rechecked=is_mislabelled), SETTINGS, 50).is_empty()


def test_active_sampling_excludes_given_test_split_and_its_duplicates():
    posts = reveal_labels(generate_posts(300), 100).with_columns(
        split=pl.when(ROW_INDEX % 2 == 0).then(pl.lit("test")).otherwise(pl.lit("train"))
    )
    duplicates = posts.filter(split="test").with_columns(id="copy" + pl.col("id"), split=pl.lit("train"))
    selected = select_batch(pl.concat([posts, duplicates]), SETTINGS, 60).filter(pl.col("reason") != RANDOM)
    assert selected.height > 30
    assert set(selected["text"]).isdisjoint(duplicates["text"])


def test_diversity_sampling_skips_near_duplicates():
    alerts = [
        f"whale alert: {index} BTC moved from one wallet to another wallet" for index in range(100, 120)
    ]
    distinct_texts = ["fiyat bugün düştü", "I love this chart", "earnings come next week"]
    assert list(select_diverse_rows(vectorize_texts([*alerts, *distinct_texts], "en"), np.arange(23), 4)) == [
        0,
        20,
        21,
        22,
    ]


def test_posts_without_words_are_selectable():
    posts = reveal_labels(
        pl.DataFrame({"id": ["1", "2"], "text": ["@ayse", "?"], "label": ["neutral"] * 2}), 0
    )
    assert select_batch(posts, SETTINGS, 5).height == 2
