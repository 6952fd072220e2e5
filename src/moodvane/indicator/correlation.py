"""Lead-lag rank correlation between the index and asset returns."""

from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from moodvane.indicator.aggregation import INDEX_KEY, INTERVAL_DURATIONS, format_duration
from moodvane.indicator.prices import compute_returns
from moodvane.rendering.html import format_number
from moodvane.settings.choices import Interval

_MIN_PAIR_COUNT = 20
_SIGNIFICANCE_LEVEL = 0.05
_CORRELATION_SCHEMA = pl.Schema(
    {"asset": pl.String(), "lag": pl.Int64(), "pairs": pl.Int64()}
    | dict.fromkeys(("correlation", "low", "high", "p"), pl.Float64())
)


@dataclass(frozen=True)
class Correlation:
    """A correlation coefficient with its 95% confidence interval and two-sided p-value."""

    value: float
    low: float
    high: float
    p_value: float


def compute_lagged_correlations(
    index: pl.DataFrame, prices: pl.DataFrame, interval: Interval, max_lag: int
) -> pl.DataFrame:
    """Correlate each asset's out-of-sample index values with the return `lag` intervals later.

    Lag 1 is the return that starts at the end of the interval. The column `clear` marks the correlations
    that are significant after a Bonferroni correction over all lags and assets.
    """
    out_of_sample = index.filter(~pl.col("in_sample"))
    returns = compute_returns(prices, interval)
    rows = []
    for lag in range(-max_lag, max_lag + 1):
        shifted_returns = returns.with_columns(pl.col("start") - lag * INTERVAL_DURATIONS[interval])
        all_pairs = out_of_sample.join(shifted_returns, on=INDEX_KEY).sort(INDEX_KEY)
        for (asset,), pairs in all_pairs.group_by("asset"):
            if len(pairs) >= _MIN_PAIR_COUNT and (
                correlation := compute_rank_correlation(pairs["value"], pairs["return"])
            ):
                rows.append((asset, lag, len(pairs), *astuple(correlation)))
    correlations = pl.DataFrame(rows, _CORRELATION_SCHEMA, orient="row").sort("asset", "lag")
    return correlations.with_columns(clear=pl.col("p") * pl.len() < _SIGNIFICANCE_LEVEL)


def compute_rank_correlation(first: pl.Series, second: pl.Series) -> Correlation | None:
    """Compute the Spearman correlation of two time series, or return None if either is constant.

    Ranks make it robust to outliers such as a crash. The confidence interval uses Bartlett's effective
    sample size, because consecutive values are autocorrelated.
    """
    x, y = (series.rank().to_numpy() - (len(series) + 1) / 2 for series in (first, second))
    if not (x.any() and y.any()):
        return None
    x, y = x / np.linalg.norm(x), y / np.linalg.norm(y)
    value = float(x @ y)
    variance_inflation = max(1.0, 1 + 2 * float(_compute_autocorrelation(x) @ _compute_autocorrelation(y)))
    effective_size = len(x) / variance_inflation
    standard_error = 1.06**0.5 / max(effective_size - 3, 1) ** 0.5  # Of Fisher's z, for a rank correlation.
    fisher_z = float(np.arctanh(np.clip(value, -0.999999, 0.999999)))
    low, high = np.tanh([fisher_z - 1.96 * standard_error, fisher_z + 1.96 * standard_error]).tolist()
    return Correlation(value, low, high, 2 * NormalDist().cdf(-abs(fisher_z) / standard_error))


def _compute_autocorrelation(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Estimate the autocorrelation from lag 1 upwards. `values` must have mean 0 and norm 1."""
    lags = np.arange(1, min(len(values) // 5, 200) + 1)
    return np.array([values[lag:] @ values[:-lag] for lag in lags]) * len(values) / (len(values) - lags)


def summarize_correlations(correlations: pl.DataFrame, interval: Interval) -> str:
    """Summarize the lagged correlations of one asset in one or two sentences."""
    if correlations.is_empty():
        return (
            f"Insufficient data to correlate with returns: this requires {_MIN_PAIR_COUNT} intervals after "
            "the model's training cutoff, and at least one price per interval."
        )
    leading = correlations.filter("clear", pl.col("lag") > 0)
    strongest = (correlations if leading.is_empty() else leading).sort("p").row(0, named=True)
    value, low, high = (format_number(strongest[name], "+.2f") for name in ("correlation", "low", "high"))
    lag = format_lag(strongest["lag"], interval)
    if not strongest["clear"]:
        summary = "No significant correlation with returns at any lead or lag."
        if strongest["p"] < _SIGNIFICANCE_LEVEL:
            summary += f" The strongest, {value} {lag}, may be due to multiple comparisons."
        return summary
    summary = (
        f"The index moves {'with' if strongest['correlation'] > 0 else 'against'} the return {lag} "
        f"(correlation {value}, 95% CI {low} to {high})."
    )
    return f"{summary} No significant correlation with later returns." if leading.is_empty() else summary


def format_lag(lag: int, interval: Interval) -> str:
    """Format the offset of a return from the index, such as "12 hours later"."""
    if lag == 0:
        return "in the same interval"
    return f"{format_duration(interval, abs(lag))} {'later' if lag > 0 else 'earlier'}"
