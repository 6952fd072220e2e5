"""Synthetic posts about two assets, with one row and one label for each."""

import numpy as np
import polars as pl

from tests.support.bundles import CLASS_KEYWORDS


def generate_target_posts(text_count):
    """Generate two rows per text. The keyword after an asset sets its label, and the two labels differ."""
    rng, rows = np.random.default_rng(0), []
    for index in range(text_count):
        assets = rng.choice(["BTC", "ETH", "SOL", "ADA"], 2, replace=False).tolist()
        labels = rng.choice(list(CLASS_KEYWORDS), 2, replace=False).tolist()
        clauses = [
            f"${asset} {rng.choice(CLASS_KEYWORDS[label])}"
            for asset, label in zip(assets, labels, strict=True)
        ]
        text = f"on day {index} we see {' and '.join(clauses)}"
        rows += [
            (f"{index}-{asset}", text, asset, label) for asset, label in zip(assets, labels, strict=True)
        ]
    return pl.DataFrame(rows, ["id", "text", "target", "label"], orient="row")
