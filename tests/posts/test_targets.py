"""The post field `target`: marking, reading, conflicts, splits and the annotation round trip."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.errors import DataFormatError
from moodvane.labelling.label_export import export_batch
from moodvane.labelling.label_import import import_annotations
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.readers.reader import read_posts
from moodvane.posts.targets import TARGET_MARKER, mark_target
from moodvane.settings.data import ScrapeSettings, ValidateSettings
from moodvane.settings.schema import Settings
from moodvane.text.clauses import extract_clauses
from moodvane.text.tokenization.recipes import LEXEME_REWRITERS, get_tokenizer
from moodvane.validation.rules import evaluate_rules
from tests.support.targets import generate_target_posts


def read_csv(directory, content, **settings):
    (directory / "posts.csv").write_text(content)
    return read_posts(directory, ScrapeSettings(**settings))


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("$BTC up, #btc down, Btc's flat", "BTC", "§ up, § down, § 's flat"),
        ("sold ETH/BTC and $BTC.X", "$btc", "sold ETH/ § and §"),
        ("Deutsche  Bank sues AT&amp;T", "deutsche bank", "§ sues AT&amp;T"),
        ("Deutsche Bank sues AT&amp;T", "AT&T", "Deutsche Bank sues §"),
        ("$ON is on fire", "ON", "§ is on fire"),
        ("WBTC BTCUSD https://example.com/btc", "BTC", "WBTC BTCUSD https://example.com/btc"),
        ("abc (x)", "a.c", "abc (x)"),
        ("$5 off", " $ ", "$5 off"),
    ],
)
def test_mark_target_replaces_whole_word_mentions(text, target, expected):
    assert mark_target(text, target) == expected.replace("§", TARGET_MARKER)


@pytest.mark.parametrize("recipe", [*LEXEME_REWRITERS, "characters"])
def test_every_recipe_keeps_marker_as_one_token(recipe):
    assert get_tokenizer(recipe, "en")(mark_target("I sold ($BTC)!", "BTC")).count(TARGET_MARKER) == 1


@given(st.lists(st.sampled_from([TARGET_MARKER, "&#xFDD0;", "&#64976;", "&amp;#xfdd0;", " ", "up", "!"])))
def test_text_cannot_contain_marker_without_target(parts):
    assert TARGET_MARKER not in get_tokenizer("default", "en")(mark_target("".join(parts), None))


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("$ETH looks amazing but $BTC is dead", "ETH", "$ETH looks amazing"),
        ("$ETH looks amazing but $BTC is dead", "BTC", "but $BTC is dead"),
        ("Gold shines; Silver dull", "Gold", "Gold shines;"),
        ("$BTC looked great but it is dead now", "BTC", None),
        ("To the moon! $BTC $ETH", "BTC", None),
        ("$BTC, $ETH are dead", "BTC", None),
        ("Gold shines; Silver dull", "Oil", None),
    ],
)
def test_extract_clauses_returns_clauses_about_target_or_whole_text(text, target, expected):
    assert extract_clauses(text, target) == (expected or text)


def test_rows_with_same_id_and_different_targets_are_not_votes(tmp_path):
    result = read_csv(
        tmp_path, "id,text,target,label\n1,oil up gold down,oil,pos\n1,oil up gold down,gold,neg\n"
    )
    assert result.posts.select("target", "label").rows() == [("oil", "positive"), ("gold", "negative")]
    assert result.votes.is_empty()


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("text,target\nvery positive,positive\n", {}, ("positive", None)),
        ("text,target\n4 stars,4\n", {"labels": {4: "positive"}}, ("positive", None)),
        ("text,target,label\n4 stars,4,positive\n", {}, ("positive", None)),
        ("text,target\noil is up,oil\n", {}, (None, "oil")),
        ("text,target,etiket\noil is up,oil,olumlu\n", {}, ("positive", "oil")),
        ("text,target,label\noil is up,oil,pos\n", {"columns": {"target": None}}, ("positive", None)),
        ("text,entity,target\ncrude is up,oil,pos\n", {"columns": {"target": "entity"}}, ("positive", "oil")),
    ],
)
def test_column_named_target_is_mapped_by_its_values(tmp_path, content, settings, expected):
    assert read_csv(tmp_path, content, **settings).posts.select("label", "target").row(0) == expected


def test_unknown_labels_in_column_named_target_require_mapping(tmp_path):
    with pytest.raises(DataFormatError, match="need a mapping"):
        read_csv(tmp_path, "text,target\nwhat a day,joy\noh no,anger\n")


def test_labels_conflict_only_within_one_target():
    posts = pl.DataFrame(
        {"target": ["oil", "gold", "$GOLD", None], "label": ["positive", "negative", "neutral", "neutral"]}
    ).with_columns(
        text=pl.lit("oil up, gold down"),
        origin=pl.lit("person"),
        split=pl.lit("train"),
        created_at=pl.lit(None, pl.Datetime("us", "UTC")),
    )
    posts = posts.with_columns(compute_duplicate_keys(posts["text"]))
    assert evaluate_rules(posts, ValidateSettings(), "en")["contradicted"].to_list() == [
        False,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("method", ["hash", "kfold", "paper"])
def test_all_rows_of_text_are_kept_in_one_split(run_preprocess, method):
    posts = generate_target_posts(150)
    result = run_preprocess(posts, method=method)
    assert result.kept.height == posts.height
    assert result.kept.select("text", "split", "fold").n_unique() == posts["text"].n_unique()
    assert result.summary.uses_targets
    assert result.summary.duplicate_count == 0
    assert result.dataset.read_tokens("default").list.contains(TARGET_MARKER).all()


@pytest.mark.parametrize("has_keys", [True, False])
def test_imported_annotations_apply_to_their_own_target(tmp_path, has_keys):
    data_directory, sheet_path, settings = tmp_path / "data", tmp_path / "sheet.csv", Settings()
    data_directory.mkdir()
    posts = generate_target_posts(10)
    posts.select("text", "target").write_csv(data_directory / "posts.csv")
    export_batch(data_directory, sheet_path, settings, count=posts.height)
    sheet = pl.read_csv(sheet_path).drop("label").join(posts.drop("id"), on=["text", "target"])
    sheet.drop([] if has_keys else ["key"]).write_csv(sheet_path)
    assert import_annotations(data_directory, [sheet_path], settings, settings.scrape) == posts.height
    labelled = resolve_labels(read_data(data_directory, settings.scrape), settings.annotate)
    assert labelled.select("text", "target", "label").equals(posts.drop("id"))


@pytest.mark.parametrize("target", ["T", ("T", "$T")])
def test_mark_target_skips_contraction_suffixes(target):
    assert mark_target("I DON'T like $T, don’t buy T", target) == (
        f"I DON'T like {TARGET_MARKER} , don’t buy {TARGET_MARKER}"
    )
