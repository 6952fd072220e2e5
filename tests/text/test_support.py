"""Detection of unreadable texts, for each featurizer kind."""

import pytest

from moodvane.embeddings.transformer_checkpoint import Checkpoint
from moodvane.text.featurizers.ensemble import EnsembleFeaturizer
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.text.featurizers.vocabulary import RESERVED
from moodvane.text.support import SupportChecker
from moodvane.text.tokenization.recipes import get_tokenizer
from tests.support.checkpoints import create_tiny_checkpoint

TRAINING_TEXTS = ["$BTC is great today! 🚀 @ann https://t.co/a", "the market is awful, 10%...?"] * 2


def fit_sequence_featurizer(recipe, texts=TRAINING_TEXTS, language="en"):
    tokens = sorted({token for text in texts for token in get_tokenizer(recipe, language)(text)})
    return SequenceFeaturizer.fit([*RESERVED, *tokens], texts, recipe, language)


@pytest.fixture(scope="module")
def featurizers(tmp_path_factory):
    tokenizer = Checkpoint(str(create_tiny_checkpoint(tmp_path_factory.mktemp("encoder")))).tokenizer
    members = {
        "ngrams": NgramFeaturizer.fit(TRAINING_TEXTS, "default", "en"),
        "subword": SubwordFeaturizer.fit(tokenizer, TRAINING_TEXTS, "en", 30),
        **{recipe: fit_sequence_featurizer(recipe) for recipe in ("default", "covid", "characters")},
    }
    ensemble = EnsembleFeaturizer(recipe="default", language="en", members=list(members.values())[:3])
    return members | {"ensemble": ensemble}


@pytest.fixture(params=["ngrams", "subword", "default", "covid", "characters", "ensemble"])
def is_supported(request, featurizers):
    return SupportChecker("en", featurizers[request.param].get_coverage).is_supported


def test_short_and_partly_unknown_posts_are_supported(is_supported):
    texts = [
        "$BTC 🚀",
        "great",
        "#great_market",
        "the zqx market is awful in El Salvador",
        "(S (NP (DT the) (NN market)) (VP (VBZ is) (JJ great)))",
        "the market is great ¯\\_(ツ)_/¯",
    ]
    assert [text for text in texts if not is_supported(text)] == []


def test_texts_without_known_words_are_unsupported(is_supported):
    texts = ["", " ", "!", "...?", "$BTC", "@ann https://t.co/a", "$BTC 10%!", "zqxj!", "<br /> &amp;"]
    assert [text for text in texts if is_supported(text)] == []


def test_other_languages_are_unsupported_despite_known_tokens(is_supported):
    texts = [
        "Рынок сегодня ужасный! 🚀",
        "market 今天非常糟糕",
        "bugün market çok kötü ve herkes satıyor 🚀",
        "el market está muy mal hoy 🚀",
        "der Market ist heute nicht gut 🚀",
    ]
    assert [text for text in texts if is_supported(text)] == []


def test_turkish_model_rejects_english():
    featurizer = fit_sequence_featurizer("default", ["bitcoin bugün çok iyi"], "tr")
    is_supported = SupportChecker("tr", featurizer.get_coverage).is_supported
    assert is_supported("BITCOIN yükselişe geçmiş")
    assert not is_supported("bitcoin is going to the moon")


def test_only_pretrained_encoder_knows_tokens_absent_from_training(featurizers):
    supported_kinds = {
        kind
        for kind, featurizer in featurizers.items()
        if all(map(SupportChecker("en", featurizer.get_coverage).is_supported, ["📉📉📉!", "crashing"]))
    }
    assert supported_kinds == {"subword", "ensemble"}


def test_unknown_ngrams_reduce_weights_of_known_ones(featurizers):
    featurizer = featurizers["ngrams"]
    format_1_featurizer = NgramFeaturizer(**featurizer.model_dump(exclude={"unknown_idf"}))
    for candidate, expected in [(featurizer, 0), (format_1_featurizer, 2)]:
        assert (candidate.encode(["zqxj jxqz qqzx!"]).weights ** 2).sum() == pytest.approx(expected, abs=0.25)
        assert (candidate.encode(TRAINING_TEXTS[:1]).weights ** 2).sum() == pytest.approx(2)
