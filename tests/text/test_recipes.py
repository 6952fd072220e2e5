import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.settings.text import RecipeName
from moodvane.text.featurizers.vocabulary import PREFIX_MARKER, RESERVED
from moodvane.text.tokenization.normalization import to_lowercase
from moodvane.text.tokenization.recipes import ChunkCache, get_tokenizer
from moodvane.text.tokenization.segmentation import get_segmenter

RECIPES = get_args(RecipeName)
WORD_RECIPES = [recipe for recipe in RECIPES if recipe != "characters"]
GOLDEN = json.loads(Path(__file__).with_name("golden_tokens.json").read_text("utf-8"))

tokenize_english, tokenize_turkish = get_tokenizer("default", "en"), get_tokenizer("default", "tr")
languages = st.sampled_from(["en", "tr"])
TEXT_FRAGMENTS = [
    *" \n\0'.,-#$@:;()<>&İIıD3🚀\u0301\ud83d",
    "not",
    "n't",
    "&amp;",
    "<br>",
    "http://",
    "<unk>",
    "(2 ",
    "RT ",
]
texts = st.text() | st.lists(st.sampled_from(TEXT_FRAGMENTS) | st.text(max_size=3), max_size=20).map("".join)
words = st.lists(st.text("abcefgçğıiöşü", min_size=1, max_size=8), min_size=1, max_size=6).map(" ".join)


@pytest.mark.parametrize("recipe", WORD_RECIPES)
def test_recipe_output_matches_golden_tokens(recipe):
    """A failure means that stored bundles would tokenize differently. Add a new recipe instead."""
    actual = [" ".join(get_tokenizer(recipe, post["language"])(post["text"])) for post in GOLDEN]
    assert actual == [post[recipe] for post in GOLDEN]


def test_characters_recipe_preserves_text():
    text = "RT @Ann: İYİ  &amp;\n🚀 http://x.y"
    assert get_tokenizer("characters", "tr")(text) == list(text)


def test_turkish_lowercase_has_no_combining_dot():
    assert to_lowercase("İYİ DEĞİL, SIKINTI", "tr") == "iyi değil, sıkıntı"
    assert get_tokenizer("covid", "tr")("İYİ DEĞİL, SIKINTI") == ["iyi", "değil", "sıkıntı"]


@pytest.mark.parametrize("tokenize", [tokenize_english, tokenize_turkish])
def test_case_and_accent_variants_share_token(tokenize):
    assert tokenize("İYİ DEĞİL, SIKINTI") == tokenize("iyi değil, sıkıntı") == tokenize("iyi degil, sikinti")
    for variant in ("bitcoin", "BITCOIN", "Bitcoin'in", "BİTCOİN’E", "#Bitcoin"):
        assert "bitcoin" in tokenize(variant)


def test_negation_is_preserved():
    assert tokenize_english("not a good buy") == ["not", *tokenize_english("a good buy")]
    assert tokenize_turkish("iyi değil") == [*tokenize_turkish("iyi"), "degil"]
    assert (
        tokenize_english("don't")
        == tokenize_english("dont")
        == tokenize_english("DON’T")
        == tokenize_english("do not")
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (":)", ":("),
        ("📈", "📉"),
        ("+5%", "-5%"),
        ("<3", "</3"),
        ("#bullish", "#bearish"),
        ("1/10", "10/10"),
        ("$A", "A"),
    ],
)
def test_sentiment_bearing_tokens_remain_distinct(first, second):
    assert tokenize_english(f"today {first}") != tokenize_english(f"today {second}")


def test_handles_cashtags_and_links_become_placeholders():
    assert tokenize_english("@ann $BTC up https://a.b/1") == tokenize_english("@bob_2 $brk.B up www.c.de")


@pytest.mark.parametrize("recipe", RECIPES)
@given(text=texts, language=languages)
def test_arbitrary_text_gives_valid_tokens_and_matching_segmentation(recipe, text, language):
    tokens = get_tokenizer(recipe, language)(text)
    assert all(token and "\0" not in token and token not in RESERVED for token in tokens)
    assert not any(token[1:].endswith(PREFIX_MARKER) for token in tokens)
    segmented = get_segmenter(recipe, language)(text)
    assert segmented.tokens == tokens
    assert len(segmented.tags) == len(tokens) and 0 not in segmented.tags


@given(words)
def test_default_recipe_ignores_case_and_whitespace(text):
    uppercase_text = text.replace("i", "İ").upper().replace(" ", " \t\xa0")
    assert tokenize_turkish(uppercase_text) == tokenize_turkish(text.upper()) == tokenize_turkish(text)


def test_chunk_cache_is_bounded_and_correct(monkeypatch):
    monkeypatch.setattr(ChunkCache, "MAX_SIZE", 3)
    cache, chunks = ChunkCache(str.upper), [*"abcdefga", "x" * 100]
    assert [cache[chunk] for chunk in chunks] == [chunk.upper() for chunk in chunks]
    assert len(cache) <= 3 and "x" * 100 not in cache


REPETITION_SCRIPT = """
import polars as pl
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.text.tokenization.recipes import get_tokenizer

patterns = [*"a1 .!-_'@#$(:<&\\n🚀\\u0301\\u200d", "\\u0301\\u0323"]
patterns += ["a.", "a'", "1.", "a@", "(2 ", "<a b=", "RT @a ", "www."]
texts = [start + pattern * (100_000 // len(pattern)) + "é" for pattern in patterns for start in {starts}]
compute_duplicate_keys(pl.Series(texts))
for text in texts:
    for recipe in {recipes}:
        get_tokenizer(recipe, "en")(text)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("starts", "recipes"), [(["", ":", "#", "(A "], ["default"]), (["x"], WORD_RECIPES[1:])]
)
def test_repeated_characters_are_processed_in_linear_time(starts, recipes):
    """Linear-time processing takes seconds of CPU; quadratic time on any input exceeds the limit."""
    limit = "import resource; resource.setrlimit(resource.RLIMIT_CPU, (60, 60))\n"
    script = limit + REPETITION_SCRIPT.format(starts=starts, recipes=recipes)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
