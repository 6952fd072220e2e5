"""Agreement between the weekly index and a reference index computed from the posts' labels.

    python benchmarks/weekly_index.py FILE [--model models/champion]

The file needs `text`, `label`, `created_at` and `asset`. The reference is the unweighted mean of −1, 0 and
+1 over all of a week's posts. Weeks that are in sample, or have under 20 posts, are excluded.
"""

import argparse

import numpy as np
import polars as pl

from moodvane.indicator import sentiment_index
from moodvane.indicator.correlation import compute_rank_correlation
from moodvane.posts.readers.reader import read_posts
from moodvane.settings.schema import Settings

MIN_POSTS, MIN_WEEKS = 20, 10
POLARITY = {"negative": -1, "neutral": 0, "positive": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="models/champion")
    arguments = parser.parse_args()

    settings = Settings()
    posts = read_posts(arguments.file, settings.scrape).posts
    posts = pl.concat([posts.with_columns(asset=pl.lit("ALL")), posts])
    reference = posts.group_by("asset", start=pl.col("created_at").dt.truncate("1w")).agg(
        reference=pl.col("label").replace_strict(POLARITY).mean()
    )
    weeks = (
        sentiment_index(posts.drop("label"), arguments.model, "1w", settings=settings)
        .filter(~pl.col("in_sample"), pl.col("count") >= MIN_POSTS)
        .filter(pl.len().over("asset") >= MIN_WEEKS)
        .join(reference, on=["asset", "start"], maintain_order="left")
    )

    print("| Asset | Weeks | Pearson | Rank (95%) | Mean gap | Swing | Same direction |\n" + "|---" * 7 + "|")
    for (asset,), rows in weeks.group_by("asset", maintain_order=True):
        rank = compute_rank_correlation(rows["value"], rows["reference"])
        predicted, expected = rows.select("value", "reference").to_numpy().T
        cells = (
            asset,
            len(rows),
            f"{np.corrcoef(predicted, expected)[0, 1]:.2f}",
            f"{rank.value:.2f} ({rank.low:.2f} to {rank.high:.2f})" if rank else "",
            f"{np.abs(predicted - expected).mean():.2f}",
            f"{predicted.std() / expected.std():.2f}",
            f"{(np.sign(np.diff(predicted)) == np.sign(np.diff(expected))).mean():.0%}",
        )
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
