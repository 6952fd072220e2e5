"""The smoothed series, its change and its z-score. Each depends only on its own row and earlier ones."""

import polars as pl

from moodvane.indicator.aggregation import DECIMALS, INTERVAL_DURATIONS
from moodvane.settings.choices import Interval
from moodvane.settings.indicator import IndicatorSettings

_MIN_Z_SCORE_ROW_COUNT = 10
_MIN_STANDARD_DEVIATION = 0.01
"""A floor that keeps the z-score finite, and small for a negligible change after a constant period."""


def add_trend_columns(index: pl.DataFrame, interval: Interval, settings: IndicatorSettings) -> pl.DataFrame:
    """Add `smoothed`, `change` and `z_score` to `index`, which must be sorted by `start` within each asset.

    Each model has its own series, because the values of different models are not comparable.
    """
    series = ("asset", pl.col("model_version").str.split("+").list.last())
    weight = pl.coalesce("weight", pl.col("count").cast(pl.Float64))  # Format 1 rows have no `weight`.
    half_life = settings.half_life * INTERVAL_DURATIONS[interval]
    weighted_sum, total_weight = (
        values.ewm_sum_by("start", half_life=half_life) for values in (weight * pl.col("value"), weight)
    )
    smoothed, previous = pl.col("smoothed"), pl.col("smoothed").shift()
    mean = previous.rolling_mean(settings.z_score_window, min_samples=_MIN_Z_SCORE_ROW_COUNT)
    deviation = previous.rolling_std(settings.z_score_window, min_samples=_MIN_Z_SCORE_ROW_COUNT)
    return index.with_columns(
        smoothed=(weighted_sum / total_weight).over(series).round(DECIMALS)
    ).with_columns(
        change=(smoothed - previous).over(series).round(DECIMALS),
        z_score=((smoothed - mean) / deviation.clip(_MIN_STANDARD_DEVIATION)).over(series).round(3),
    )
