import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from moodvane.posts.annotation.agreement import compute_agreement
from moodvane.posts.schema import VOTE_SCHEMA

# Four observers and twelve units, from Krippendorff's "Computing Krippendorff's Alpha-Reliability" (2011).
PUBLISHED_RATINGS = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}


def build_votes(ratings_by_annotator):
    rows = [
        (str(post_index), name, value, float(value))
        for name, values in ratings_by_annotator.items()
        for post_index, value in enumerate(values)
        if value != "."
    ]
    return pl.DataFrame(rows, schema=VOTE_SCHEMA, orient="row")


def test_krippendorff_alpha_matches_published_example():
    metrics = compute_agreement(build_votes(PUBLISHED_RATINGS))
    assert metrics.krippendorff_alpha == pytest.approx(0.743, abs=5e-4)
    assert metrics.interval_alpha == pytest.approx(0.849, abs=5e-4)
    assert (metrics.post_count, metrics.vote_count) == (11, 40)


def test_cohen_kappa_matches_scikit_learn():
    generator = np.random.default_rng(0)
    first = generator.choice(list("123"), 200)
    second = np.where(generator.random(200) < 0.6, first, generator.choice(list("12"), 200))
    metrics = compute_agreement(build_votes({"A": first.tolist(), "B": second.tolist()}))
    assert metrics.cohen_kappa == pytest.approx(cohen_kappa_score(first, second), abs=1e-4)


def test_undefined_metrics_are_none():
    assert compute_agreement(build_votes({"A": "12"})) is None
    metrics = compute_agreement(build_votes({"A": "11", "B": "11"}))
    assert (metrics.unanimous, metrics.krippendorff_alpha, metrics.cohen_kappa) == (1, None, None)
