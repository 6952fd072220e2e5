import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.vocabulary import RESERVED, UNKNOWN
from moodvane.text.tokenization.bracketed_parses import get_plain_text, read_parse
from moodvane.text.tokenization.pos_tagging import TAGS
from moodvane.text.tokenization.recipes import get_tokenizer

ALL_INPUTS = ("ids", "weights", "tags", "regions", "tree")
VOCABULARY = [*RESERVED, *"bcefghk", ".", ",", "not", "yetis…"]
posts = st.lists(st.sampled_from([*"bcefghk.,\n", "unheard", "@ann"]), max_size=30).map(" ".join)


def fit_featurizer(
    inputs=ALL_INPUTS, texts=("b c", "b e", "b c f"), recipe="default", language="en", **options
):
    return SequenceFeaturizer.fit(VOCABULARY, list(texts), recipe, language, inputs, **options)


def encode_batch(featurizer, *texts):
    return featurizer.encode(texts).get_batch(np.arange(len(texts)))


def decode_ids(ids):
    return "".join(VOCABULARY[token_id] for token_id in ids if token_id)


def format_tree(arrays, row=0):
    """Format the tree of a row with brackets, asserting the height of each node."""
    ids, left, right, heights = (
        arrays[name][row] for name in ("ids", "tree_left", "tree_right", "tree_height")
    )

    def format_node(slot):
        if slot <= len(ids):
            return VOCABULARY[ids[slot - 1]] if slot else "", 0
        node = slot - len(ids) - 1
        (left_text, left_height), (right_text, right_height) = (
            format_node(left[node]),
            format_node(right[node]),
        )
        assert heights[node] == max(left_height, right_height) + 1
        return f"({left_text} {right_text})", heights[node]

    return format_node(arrays["tree_root"][row, 0])[0]


def test_unknown_word_uses_prefix_entry_and_counts_as_unknown():
    featurizer, text = fit_featurizer(), "b yetiştiremicem bambaşka"
    assert encode_batch(featurizer, text)["ids"].tolist() == [[2, VOCABULARY.index("yetis…"), UNKNOWN]]
    assert [counts.tolist() for counts in featurizer.count_words([text, ""])] == [[3, 0], [2, 0]]


@pytest.mark.parametrize("recipe", ["default", "cgwelstm", "characters"])
def test_post_without_tokens_keeps_its_row(recipe):
    featurizer = fit_featurizer(recipe=recipe)
    for texts in ([""], ["", "@user https://example.com", "b c", "\0"]):
        for array in encode_batch(featurizer, *texts).values():
            assert len(array) == len(texts) and array.size and np.isfinite(array).all()
            assert not array[0].any()
    assert len(featurizer.encode([]).lengths) == 0


@given(post=posts, others=st.lists(posts, max_size=3), fixed_length=st.booleans())
def test_inputs_are_independent_of_batch(post, others, fixed_length):
    featurizer = fit_featurizer(max_length=20, fixed_length=fixed_length)
    single_inputs, batched_inputs = encode_batch(featurizer, post), encode_batch(featurizer, *others, post)
    assert format_tree(single_inputs) == format_tree(batched_inputs, -1)
    for name in ("ids", "weights", "tags", "regions"):
        expected, actual = single_inputs[name][0], batched_inputs[name][-1]
        assert np.array_equal(
            np.pad(
                expected,
                [
                    (0, padded_size - size)
                    for size, padded_size in zip(expected.shape, actual.shape, strict=True)
                ],
            ),
            actual,
        )


def test_weights_are_tf_idf_with_unit_mean():
    idf = {
        word: math.log(4 / (1 + document_frequency)) + 1
        for word, document_frequency in {"b": 3, "c": 2, "unheard": 0}.items()
    }
    scores = np.array([2 * idf["b"], idf["c"], 2 * idf["b"], idf["unheard"]])
    assert encode_batch(fit_featurizer(), "b c b unheard")["weights"][0] == pytest.approx(
        scores / scores.mean(), abs=1e-4
    )


@pytest.mark.parametrize(
    ("text", "regions"),
    [
        ("b c", ["bc"]),
        ("b! c e?? f\ng", ["b", "ce", "f", "g"]),
        ("b 1.5 https://a.b/c.d?e c :) e, f", ["bcef"]),
        ("... b. 123. c", ["b", "c"]),
        ("b. c. e. f. g. h", ["b", "c", "e", "fgh"]),
    ],
)
def test_sentence_boundaries_are_preserved_when_recipe_drops_punctuation(text, regions):
    assert (
        list(map(decode_ids, encode_batch(fit_featurizer(recipe="cgwelstm"), text)["regions"][0])) == regions
    )


@pytest.mark.parametrize(
    ("text", "tree"),
    [("", ""), ("b", "b"), ("b c e f g", "(((b c) e) (f g))"), ("b, c e f; g", "((b ((c e) f)) g)")],
)
def test_default_trees_are_balanced_over_clauses(text, tree):
    assert format_tree(encode_batch(fit_featurizer(recipe="cgwelstm"), text)) == tree


@given(posts)
def test_tree_leaves_match_token_order(post):
    arrays = encode_batch(fit_featurizer(max_length=20), post)
    assert format_tree(arrays).translate(str.maketrans("", "", "() ")) == decode_ids(arrays["ids"][0])
    assert arrays["tree_height"].max() <= 2 * math.ceil(math.log2(20))


@pytest.mark.parametrize(
    ("parse", "options", "tree"),
    [
        ("(4 (2 b) (3 (2 c) (1 (2 e) (2 f))))", {}, "(b (c (e f)))"),
        ("( (S (NP (NN b))\n  (VP (VB c) (NN e) (NN f))) )", {}, "(b (c (e f)))"),
        ("(S (NN b) (NN c) (NN e))", {"language": "tr"}, "((b c) e)"),
        ("(S (NP (DT the) (NN b)) (VP (VB c) (NN e)) (. .))", {"recipe": "cgwelstm"}, "(b (c e))"),
        ("(S (NN b) (VP (VB c) (NP (NN e) (NN f))))", {"max_length": 3}, "(b (c e))"),
        ("(2 (2 b) (2 c\xa0e))", {}, "(b (c e))"),
    ],
)
def test_supplied_parse_determines_tree(parse, options, tree):
    assert format_tree(encode_batch(fit_featurizer(**options), parse)) == tree


def test_plain_text_of_parse_excludes_labels():
    assert get_plain_text(r"(0 (1 -LRB-) (0 (0 dull\/slow) (2 -RRB-)))") == "( dull/slow )"
    assert get_tokenizer("characters", "en")("(4 (3 a) (4 b))") == ["a", " ", "b"]


@pytest.mark.parametrize(
    "text", ["(UPDATE 2) stocks fall", "(5 stars)", "(so (very good))", "(2 (2 open)", "(:", "(())"]
)
def test_ordinary_brackets_are_not_parsed(text):
    assert read_parse(text) is None


@pytest.mark.parametrize(
    ("language", "text", "tags"),
    [
        (
            "en",
            "the stock is not rising quickly 🚀",
            "determiner noun auxiliary negation verb adverb emotion",
        ),
        (
            "tr",
            "bu hisse yükseliyor ama güvenli değil",
            "determiner noun verb conjunction adjective negation",
        ),
        ("en", "(S (NNP Apple) (VBZ tanks))", "name verb"),
    ],
)
def test_pos_tagger_assigns_expected_tags(language, text, tags):
    assert [
        TAGS[tag] for tag in encode_batch(fit_featurizer(language=language), text)["tags"][0]
    ] == tags.split()


def test_long_texts_increase_max_length_and_report_truncation():
    review = "b c e f g h k. " * 100
    short_featurizer, long_featurizer = fit_featurizer(), fit_featurizer(texts=[review])
    assert (
        short_featurizer.max_length,
        short_featurizer.region_count,
        long_featurizer.max_length,
        long_featurizer.region_count,
    ) == (64, 4, 512, 15)
    assert fit_featurizer(texts=[review], fixed_length=True).max_length == 256
    encoded = long_featurizer.encode([review, "b c", "b " * 50])
    assert encoded.lengths.tolist() == [512, 2, 50]
    assert encoded.truncated.tolist() == [True, False, True]  # The last text exceeds `region_length`.
    assert encoded.get_batch(np.arange(3))["regions"].shape == (3, 15, 40)


RELOAD_SCRIPT = """
import sys
from pathlib import Path
from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.text.featurizers.sequence import SequenceFeaturizer

directory = Path(sys.argv[1])
featurizer = SequenceFeaturizer.model_validate_json((directory / "featurizer.json").read_bytes())
assert featurizer.vocabulary == EmbeddingMatrix.read(directory).vocabulary
print(featurizer.encode(["D\\xdc\\u015e\\xdc\\u015e \\U0001f44d"]).ids.values.tolist())
"""


def test_vocabulary_round_trips_in_c_locale(tmp_path):
    vocabulary = [*RESERVED, "👍", "düşüş"]
    EmbeddingMatrix(vocabulary, np.zeros((4, 2), np.float32)).write(tmp_path)
    featurizer = SequenceFeaturizer.fit(vocabulary, [], "covid", "tr")
    (tmp_path / "featurizer.json").write_text(featurizer.model_dump_json(), "utf-8")
    ascii_environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        subprocess.check_output([sys.executable, "-c", RELOAD_SCRIPT, tmp_path], env=ascii_environment)
        == b"[3, 2]\n"
    )
