"""Chance-corrected inter-annotator agreement."""

import polars as pl

from moodvane.posts.stage_summaries import Agreement

_MIN_SHARED_POSTS = 10


def compute_agreement(votes: pl.DataFrame) -> Agreement | None:
    """Compute agreement metrics over the posts with several votes, or return None if there are none."""
    votes = votes.filter(pl.len().over("id") > 1)
    if votes.is_empty():
        return None
    metrics = {
        "unanimous": votes.group_by("id").agg(pl.col("label").n_unique() == 1)["label"].mean(),
        "krippendorff_alpha": compute_nominal_alpha(votes),
        "interval_alpha": compute_interval_alpha(votes),
        "cohen_kappa": compute_cohen_kappa(votes),
    }
    rounded = {name: round(value, 4) if isinstance(value, float) else None for name, value in metrics.items()}
    return Agreement(post_count=votes["id"].n_unique(), vote_count=votes.height, **rounded)


def format_agreement(agreement: Agreement) -> str:
    """Format the defined metrics as one sentence."""
    metrics = {
        "Krippendorff's alpha": agreement.krippendorff_alpha,
        "interval alpha": agreement.interval_alpha,
        "Cohen's kappa": agreement.cohen_kappa,
    }
    values = [f"{name} {value:.2f}" for name, value in metrics.items() if value is not None]
    values.append(f"{agreement.unanimous:.0%} unanimous")
    return (
        f"Agreement of {agreement.vote_count:,} votes on {agreement.post_count:,} posts: {', '.join(values)}."
    )


def compute_nominal_alpha(votes: pl.DataFrame) -> float | None:
    """Compute Krippendorff's nominal alpha. Votes may be anonymous, and their number may vary by post."""
    counts = (
        votes.filter(pl.len().over("id") > 1).group_by("id", "label").agg(count=pl.len().cast(pl.Float64))
    )
    count = pl.col("count")
    disagreement = (count.sum() ** 2 - (count**2).sum()) / (count.sum() - 1)
    observed = counts.group_by("id").agg(disagreement)["count"].sum()
    expected = counts.group_by("label").agg(count.sum()).select(disagreement).item()
    return 1 - observed / expected if expected else None


def compute_interval_alpha(votes: pl.DataFrame) -> float | None:
    """Compute Krippendorff's interval alpha, which weights disagreement by squared rating distance."""
    ratings = votes.drop_nulls("rating").filter(pl.len().over("id") > 1)
    squared_deviation = pl.col("rating").var() * pl.len()
    expected = ratings.select(squared_deviation).item()
    return 1 - ratings.group_by("id").agg(squared_deviation)["rating"].sum() / expected if expected else None


def compute_cohen_kappa(votes: pl.DataFrame) -> float | None:
    """Compute Cohen's kappa, averaged over pairs of named annotators and weighted by shared posts."""
    named_votes = votes.drop_nulls("annotator").select("id", "label", a="annotator")
    pairs = named_votes.join(named_votes.rename({"a": "b", "label": "other_label"}), on="id").filter(
        pl.col("a") < pl.col("b")
    )
    label, other_label, shared_count = pl.col("label"), pl.col("other_label"), pl.col("shared_count")
    chance_agreement = sum(
        ((label == name).mean() * (other_label == name).mean() for name in named_votes["label"].unique()),
        pl.lit(0.0),
    )
    kappas = (
        pairs.group_by("a", "b")
        .agg(
            kappa=((label == other_label).mean() - chance_agreement) / (1 - chance_agreement),
            shared_count=pl.len(),
        )
        .filter(
            pl.col("kappa").is_finite(),
            shared_count >= pl.min_horizontal(shared_count.max(), _MIN_SHARED_POSTS),
        )
    )
    return (
        kappas.select((pl.col("kappa") * shared_count).sum() / shared_count.sum()).item()
        if kappas.height
        else None
    )
