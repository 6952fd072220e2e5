import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.embeddings.transformer_checkpoint import Checkpoint
from moodvane.text.featurizers.ensemble import EnsembleFeaturizer
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.text.featurizers.vocabulary import UNKNOWN
from tests.support.checkpoints import create_tiny_checkpoint


@pytest.fixture(scope="module", params=["bert", "roberta"])
def checkpoint(request, tmp_path_factory):
    return Checkpoint(str(create_tiny_checkpoint(tmp_path_factory.mktemp("encoder"), request.param)))


@pytest.fixture(scope="module")
def featurizer(checkpoint):
    return SubwordFeaturizer.fit(checkpoint.tokenizer, ["the market is great"], "en", 30)


def encode_ids(featurizer, text):
    return featurizer.encode([text]).ids.values.tolist()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("$BTC is up @ann", "$AAPL is up @bob_2"),
        ("see https://t.co/a1", "see www.example.com/x"),
        ("RT @ann: up &amp; up<br />now", "up & up now"),
        ("#ToTheMoon", "To The Moon"),
        ("👍🏽 sooooo", "👍 soo"),
    ],
)
def test_equivalent_texts_have_same_ids(featurizer, first, second):
    assert encode_ids(featurizer, first) == encode_ids(featurizer, second)


def test_emoji_is_one_token_initialized_from_its_name(featurizer, checkpoint):
    (_, rocket, _), (_, chart, _) = encode_ids(featurizer, "🚀"), encode_ids(featurizer, "📉")
    assert len({rocket, chart, UNKNOWN}) == 3
    embeddings = featurizer.build_embedding_matrix(checkpoint["embeddings.word_embeddings.weight"])
    name_vector = embeddings[encode_ids(featurizer, "rocket")[1:-1]].mean(axis=0)
    assert np.corrcoef(embeddings[rocket], name_vector)[0, 1] == pytest.approx(1)


def test_turkish_variants_map_to_most_frequent_form(checkpoint):
    featurizer = SubwordFeaturizer.fit(
        checkpoint.tokenizer, ["bitcoin iyi değil değil degil sıkıntı"], "tr", 60
    )
    assert featurizer.canonical_forms["degil"] == "değil"
    assert encode_ids(featurizer, "BITCOIN İYİ DEGIL SIKINTI") == encode_ids(
        featurizer, "bitcoin iyi değil sıkıntı"
    )


def test_subwords_outside_training_alphabet_are_pruned(tmp_path):
    tokenizer = Checkpoint(str(create_tiny_checkpoint(tmp_path))).tokenizer
    latin_featurizer, cyrillic_featurizer = (
        SubwordFeaturizer.fit(tokenizer, [text], "en", 30) for text in ("up", "up Ж")
    )
    assert encode_ids(latin_featurizer, "ж")[1] == UNKNOWN != encode_ids(cyrillic_featurizer, "ж")[1]


def test_truncation_preserves_end_token(featurizer):
    encoded = featurizer.encode(["is " * 28, "is " * 29])
    assert encoded.lengths.tolist() == [30, 30]
    assert encoded.truncated.tolist() == [False, True]
    assert encoded.ids.values[-1] == encode_ids(featurizer, "")[-1]


def test_serialization_uses_stored_keys_also_inside_ensemble(featurizer):
    expected = "recipe language kind tokenizer symbols pieces spellings met max_length"
    ensemble = EnsembleFeaturizer(recipe="default", language="en", members=[featurizer])
    serialized = ensemble.model_dump_json()
    assert " ".join(json.loads(featurizer.model_dump_json())) == expected
    assert " ".join(json.loads(serialized)["members"][0]) == expected
    assert EnsembleFeaturizer.model_validate_json(serialized).model_dump_json() == serialized


def test_subwords_unseen_in_training_are_counted(featurizer):
    assert [counts.tolist() for counts in featurizer.count_words(["is 🚀", ""])] == [[2, 0], [1, 0]]


@given(st.text(st.characters(), max_size=60) | st.sampled_from(["[SEP] </s> <pad>", "#_", "\ud83d up"]))
def test_arbitrary_text_has_one_start_and_end_token_and_no_padding(featurizer, text):
    (start_id, end_id), token_ids = encode_ids(featurizer, ""), encode_ids(featurizer, text)
    assert (token_ids[0], token_ids[-1]) == (start_id, end_id)
    assert {0, start_id, end_id}.isdisjoint(token_ids[1:-1])
