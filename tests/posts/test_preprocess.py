import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from moodvane.errors import MoodvaneError
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.splits import DUPLICATE_GROUP, SPLITS, assign_splits, compute_hash_split
from moodvane.settings.text import SplitSettings
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.utils.atomic_io import hash_files
from tests.support.bundles import generate_posts

POSTS = generate_posts(600)
ROW_INDEX = pl.int_range(pl.len())
HASH_SPLIT_POSTS = POSTS.with_columns(
    compute_hash_split(compute_duplicate_keys(POSTS["text"]), SplitSettings())
)


def concat_posts(*frames):
    return pl.concat(frames, how="diagonal")


def make_retweets(posts, name="rt"):
    return posts.with_columns(
        id=f"{name}-" + pl.col("id"), text=f"RT @{name}: " + pl.col("text") + " http://t.co/1"
    )


def count_max_splits_per_group(posts):
    return posts.group_by(DUPLICATE_GROUP).agg(pl.struct("split", "fold").n_unique())["split"].max()


def test_hash_split_matches_requested_fractions(run_preprocess):
    result = run_preprocess(POSTS)
    assert result.splits == dict(HASH_SPLIT_POSTS.select("id", "split").rows())
    assert result.summary.labels == ("negative", "neutral", "positive")
    hash_splits = compute_hash_split(
        compute_duplicate_keys(pl.Series([f"post {index}" for index in range(10_000)])),
        SplitSettings(test=0.2),
    )
    assert [(hash_splits == split).mean() for split in SPLITS] == pytest.approx([0.7, 0.1, 0.2], abs=0.015)


def test_hash_split_is_independent_of_label_recipe_and_other_posts(run_preprocess):
    extended_posts = concat_posts(generate_posts(300, seed=1), POSTS.with_columns(pl.col("label").reverse()))
    assert run_preprocess(POSTS).splits.items() <= run_preprocess(extended_posts, ["covid"]).splits.items()


@pytest.mark.parametrize("method", ["hash", "time", "kfold", "paper"])
def test_output_is_independent_of_row_order(run_preprocess, method):
    posts = concat_posts(POSTS, make_retweets(POSTS[:100]))
    forward, backward = run_preprocess(posts, method=method), run_preprocess(posts.reverse(), method=method)
    assert hash_files(forward.directory / "posts.parquet", forward.directory / "tokens") == hash_files(
        backward.directory / "posts.parquet", backward.directory / "tokens"
    )
    assert_frame_equal(forward.test, backward.test)
    assert forward.summary == backward.summary


def test_duplicates_are_merged_and_counted(run_preprocess):
    result = run_preprocess(
        concat_posts(POSTS, make_retweets(POSTS[:200]), make_retweets(POSTS[:50], "again"))
    )
    assert len(result.kept) == result.kept["copy_key"].n_unique() == 600
    assert (result.summary.duplicate_count, result.summary.dropped_counts) == (250, {"repeated": 250})


def test_duplicates_take_majority_label_and_human_labels_override_weak_labels(run_preprocess):
    train = (
        HASH_SPLIT_POSTS.filter(split="train", label="positive")
        .drop("split")
        .with_columns(origin=pl.lit("person"))
    )
    conflicting = train.with_columns(label=pl.lit("negative"))
    weak = conflicting[2].with_columns(origin=pl.lit("vader"))
    posts = concat_posts(
        POSTS.with_columns(origin=pl.lit("person")),
        *(
            make_retweets(conflicting[:2], "a"),
            make_retweets(conflicting[1], "b"),
            make_retweets(weak, "c"),
            make_retweets(weak, "d"),
        ),
    )
    result = run_preprocess(posts)
    labels = dict(result.kept.select("copy_key", "label").rows())
    assert [labels.get(key) for key in compute_duplicate_keys(train["text"][:3])] == [
        None,
        "negative",
        "positive",
    ]
    assert result.reasons[train["id"][0]] == "duplicates with conflicting labels"


def test_given_test_split_is_preserved_and_its_duplicates_are_dropped_from_training(run_preprocess):
    test = concat_posts(POSTS[:100], make_retweets(POSTS[:5], "twice")).with_columns(split=pl.lit("test"))
    train = concat_posts(POSTS[100:], make_retweets(POSTS[:20])).with_columns(split=pl.lit("train"))
    result = run_preprocess(concat_posts(test, train))
    assert set(result.test["id"]) == set(test["id"])
    assert result.summary.dropped_counts == {"with a duplicate in another split": 20}
    assert set(result.dataset.validation["id"]) == set(
        HASH_SPLIT_POSTS[100:].filter(split="validation")["id"]
    )


def test_training_outputs_contain_no_test_text(run_preprocess):
    marked = HASH_SPLIT_POSTS.with_columns(
        pl.when(split="test").then(pl.col("text") + " zebra").otherwise("text")
    )
    duplicates = make_retweets(marked.filter(split="test")).with_columns(split=pl.lit("train"))
    result = run_preprocess(
        concat_posts(marked, duplicates, make_retweets(duplicates).with_columns(label=None, split=None))
    )
    assert result.test["text"].str.contains("zebra").all()
    for file in result.directory.rglob("*.parquet"):
        assert "zebra" not in pl.read_parquet(file).write_json()


def test_unlabelled_posts_are_kept_only_in_training_split(run_preprocess):
    result = run_preprocess(POSTS.with_columns(label=pl.when(ROW_INDEX >= 200).then("label")))
    dataset = result.dataset
    assert set(dataset.unlabelled["id"]) == set(HASH_SPLIT_POSTS[:200].filter(split="train")["id"])
    texts = [*dataset.train["text"], *dataset.unlabelled["text"]]
    assert sorted(dataset.read_tokens("default").to_list()) == sorted(
        map(get_tokenizer("default", "en"), texts)
    )


def test_post_without_tokens_keeps_its_row(run_preprocess):
    tokenless_post = pl.DataFrame(
        {"id": "blank", "text": "@ann https://a.b", "label": "neutral", "split": "train"}
    )
    dataset = run_preprocess(concat_posts(HASH_SPLIT_POSTS, tokenless_post), ["cgwelstm"]).dataset
    assert dataset.read_tokens("cgwelstm").to_list()[dataset.train["id"].index_of("blank")] == []


def test_evaluation_splits_use_human_labels_when_available(run_preprocess):
    mixed = run_preprocess(
        POSTS.with_columns(
            origin=pl.when(ROW_INDEX % 2 == 0).then(pl.lit("person")).otherwise(pl.lit("vader"))
        )
    )
    assert {*mixed.test["origin"], *mixed.dataset.validation["origin"]} == {"person"}
    assert "vader" in mixed.dataset.train["origin"] and not mixed.summary.weak_labels
    assert run_preprocess(POSTS.with_columns(origin=pl.lit("vader"))).summary.weak_labels


def test_sampling_preserves_split_assignment(run_preprocess):
    splits = run_preprocess(POSTS, sample=300).splits
    assert len(splits) == 300 and splits.items() <= set(HASH_SPLIT_POSTS.select("id", "split").rows())


def test_folds_are_stratified_and_partition_training_posts(run_preprocess):
    result = run_preprocess(POSTS, method="kfold", folds=5)
    assert set(result.test["id"]) == set(HASH_SPLIT_POSTS.filter(split="test")["id"])
    folds = [PreprocessedDataset(result.directory, fold) for fold in range(5)]
    assert sorted(post for fold in folds for post in fold.validation["id"]) == sorted(
        HASH_SPLIT_POSTS.filter(pl.col("split") != "test")["id"]
    )
    for fold in folds:
        assert set(fold.train["id"]).isdisjoint(fold.validation["id"])
        assert len(fold.read_tokens("default")) == len(fold.train)
        for label, count in fold.validation["label"].value_counts().rows():
            assert abs(count - len(result.kept.filter(split="train", label=label)) / 5) < 1


def test_time_split_is_chronological_and_drops_later_duplicates(run_preprocess):
    late = make_retweets(POSTS[:10]).with_columns(created_at=POSTS["created_at"].max())
    result = run_preprocess(
        concat_posts(POSTS, late, generate_posts(3, seed=1).drop("created_at")), method="time"
    )
    assert [result.splits[post] for post in POSTS["id"]] == ["train"] * 480 + ["validation"] * 60 + [
        "test"
    ] * 60
    assert result.summary.dropped_counts == {"with a duplicate in another split": 10, "without a date": 3}


def test_paper_split_is_stratified_and_reports_leakage(run_preprocess, capsys):
    posts = concat_posts(POSTS, make_retweets(POSTS))
    result = run_preprocess(posts, method="paper", test=0.2)
    assert len(result.kept) == 1200
    for label, count in posts["label"].value_counts().rows():
        assert abs(result.summary.class_counts["test"][label] - count * 0.2) < 1
    leaked_count = len(result.test.join(result.dataset.train, on="copy_key", how="semi"))
    assert result.summary.leaked_test_count == leaked_count > 100
    assert f"{leaked_count} test posts have a duplicate in the training split" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("posts", "split", "message"),
    [
        (POSTS.drop("created_at"), {"method": "time"}, "requires dates"),
        (POSTS.filter(label="positive"), {}, "got only positive"),
        (HASH_SPLIT_POSTS.filter(split="train").drop("split"), {}, "raise `preprocess.split.validation`"),
        (POSTS[:30], {"method": "kfold", "folds": 50}, "lower `preprocess.split.folds`"),
        (
            HASH_SPLIT_POSTS.filter((pl.col("label") != "neutral") | (pl.col("split") == "test")),
            {},
            "training split has no neutral post",
        ),
    ],
)
def test_unsplittable_data_raises_descriptive_error(run_preprocess, posts, split, message):
    with pytest.raises(MoodvaneError, match=message):
        run_preprocess(posts, **split)


def test_parses_are_counted_and_malformed_parse_is_reported(run_preprocess):
    parses = POSTS.with_columns(text="(4 (2 " + pl.col("text").str.replace_all(" ", ") (2 ") + "))")
    result = run_preprocess(parses)
    assert result.summary.parse_count == 600
    assert result.splits == run_preprocess(POSTS).splits
    with pytest.raises(MoodvaneError, match="'0-7'"):
        run_preprocess(
            parses.with_columns(pl.when(ROW_INDEX == 7).then(pl.col("text").str.head(-1)).otherwise("text"))
        )


POST_STRATEGY = st.tuples(
    st.integers(0, 12).map(lambda index: f"post number {index}"),
    st.sampled_from(["", "RT @ann: "]),
    st.sampled_from([None, "negative", "positive"]),
    st.sampled_from([None, *SPLITS]),
    st.datetimes(),
)


@settings(max_examples=30)
@given(
    rows=st.lists(POST_STRATEGY, min_size=1, max_size=25), method=st.sampled_from(["hash", "time", "kfold"])
)
def test_duplicate_group_never_spans_splits(rows, method):
    records = [(prefix + text, label, split, date) for text, prefix, label, split, date in rows]
    schema = {"text": pl.String, "label": pl.String, "split": pl.String, "created_at": pl.Datetime}
    posts = pl.DataFrame(records, schema, orient="row").with_columns(
        label=pl.when(ROW_INDEX == 0).then(pl.lit("positive")).otherwise("label"), origin=pl.lit("person")
    )
    posts = posts.with_columns(compute_duplicate_keys(posts["text"]), given="split", fold=0)
    assigned = assign_splits(posts, SplitSettings(method=method, test=0.3, validation=0.3))
    kept = assigned.filter(~pl.col("leaks"))
    assert count_max_splits_per_group(kept) == 1
    assert set(kept["copy_key"]) == set(posts["copy_key"])
    if method != "time":
        assert len(kept.filter(given="test", split="test")) == len(posts.filter(given="test"))


@pytest.mark.slow
def test_real_duplicates_do_not_span_splits(run_preprocess, shared):
    posts = pl.read_csv(shared / "data" / "sd4a.csv.gz", infer_schema=False).select(
        "text", "label", id=ROW_INDEX
    )
    result = run_preprocess(posts)
    assert count_max_splits_per_group(result.kept) == 1 and result.kept["text"].is_unique().all()
    assert result.summary.duplicate_count >= len(posts) - posts["text"].n_unique() > 0.25 * len(posts)
