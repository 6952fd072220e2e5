"""The self-contained, interactive HTML report of the indicator."""

import base64
import gzip
import hashlib
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from moodvane.indicator.aggregation import INTERVAL_DURATIONS, bucket_posts, format_duration
from moodvane.indicator.builder import Indicator
from moodvane.indicator.correlation import compute_lagged_correlations, format_lag, summarize_correlations
from moodvane.indicator.prices import add_price_columns
from moodvane.indicator.spikes import find_spikes, select_top_posts
from moodvane.rendering import html
from moodvane.settings.choices import Interval

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_SCRIPT_FILES = ("common.js", "overview.js", "chart.js", "report.js")
_OVERVIEW_INTERVAL_COUNT = 30
_ROW_BUDGET = 150_000
"""The rows per interval length up to which assets are embedded whole, in descending order of volume."""
_MAX_QUOTED_ASSETS = 200
_MAX_QUOTED_ROWS = 1200
"""The index rows with quoted posts, per interval length over all assets. Limits the file to a few MB."""
_MAX_LISTED_SPIKES = 5


def write_page(
    path: Path, indicator: Indicator, interval: Interval, title: str, prices: pl.DataFrame | None = None
) -> None:
    """Write the report, which initially displays `interval`."""
    assets = indicator.assets
    report_script = "".join(
        (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8") for name in _SCRIPT_FILES
    )
    scripts = [get_plotlyjs(), report_script]
    html.write_page(
        path,
        _TEMPLATE_DIRECTORY / "report.html",
        title=title,
        indicator=indicator,
        initial_interval=interval,
        overview_interval_count=_OVERVIEW_INTERVAL_COUNT,
        has_prices=prices is not None,
        data={name: _build_interval_data(indicator, name, assets, prices) for name in indicator.indices},
        scripts=list(map(Markup, scripts)),
        script_hashes=[base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts],
    )


def is_indicator_report(path: Path) -> bool:
    """Check whether `path` was written by `write_page`."""
    return b"<title>Sentiment in " in path.read_bytes()


def _build_interval_data(
    indicator: Indicator, interval: Interval, assets: list[str], prices: pl.DataFrame | None
) -> dict[str, Any]:
    """Build the data that the scripts display for `interval`. Timestamps are Unix seconds."""
    index = indicator.indices[interval]
    rows = _select_embedded_rows(index, assets)
    quoted_assets = assets[:_MAX_QUOTED_ASSETS]
    is_quoted = pl.col("asset").is_in(quoted_assets)
    posts = bucket_posts(indicator.posts.filter(is_quoted), interval, indicator.settings).drop_nulls("text")
    spikes = find_spikes(rows.filter(is_quoted), posts, _MAX_QUOTED_ROWS // len(quoted_assets))
    start = pl.col("start").dt.epoch("s")
    listed_spikes = spikes.group_by("asset", maintain_order=True).head(_MAX_LISTED_SPIKES)
    payload = {
        "series": _serialize_series(add_price_columns(rows, prices, interval)),
        "spikes": listed_spikes.select("asset", start, pl.col("deviation") > 0).rows(),
        "correlations": [] if prices is None else _build_correlations(indicator, interval, prices),
    }
    return {
        "period": format_duration(interval).removeprefix("1 "),
        "window": format_duration(interval, _OVERVIEW_INTERVAL_COUNT),
        "duration": INTERVAL_DURATIONS[interval].total_seconds(),
        "duplicateCount": indicator.duplicate_counts[interval],
        "cappedCount": indicator.capped_counts.get(interval),
        "posts": select_top_posts(spikes, posts)
        .select("asset", start, pl.col("score").round(2), "text")
        .rows(),
        "payload": base64.b64encode(gzip.compress(orjson.dumps(payload), 4, mtime=0)).decode(),
    }


def _select_embedded_rows(index: pl.DataFrame, assets: list[str]) -> pl.DataFrame:
    """Select every row of the first `assets` within `_ROW_BUDGET`, and the latest rows of the others."""
    row_counts = pl.DataFrame({"asset": assets}).join(
        index.group_by("asset").len("row_count"), on="asset", maintain_order="left"
    )
    row_count = pl.col("row_count")
    row_counts = row_counts.with_columns(is_whole=row_count.cum_sum() - row_count < _ROW_BUDGET)
    latest_count = max(_OVERVIEW_INTERVAL_COUNT, _ROW_BUDGET // len(assets))
    is_latest = pl.int_range(pl.len()).over("asset") >= row_count.cast(pl.Int64) - latest_count
    rows = index.join(row_counts, on="asset", maintain_order="left")
    return rows.filter(pl.col("is_whole") | is_latest).drop("is_whole")


def _serialize_series(rows: pl.DataFrame) -> orjson.Fragment:
    """Serialize one object per asset, with an array per column. `start` is delta-encoded for compression."""
    series = (
        rows.drop("end", "weight", "price", strict=False)
        .with_columns(
            pl.col("start").dt.epoch("s"),
            pl.col("value", "low", "high", "smoothed", "change", "z_score", "bullish", "bearish").round(2),
            pl.selectors.by_name("last_price", require_all=False).round_sig_figs(6),
        )
        .with_columns(pl.col("start").diff().fill_null(pl.col("start")).over("asset"))
        .group_by("asset", "row_count", maintain_order=True)
        .all()
    )
    return orjson.Fragment(series.write_json())


def _build_correlations(
    indicator: Indicator, interval: Interval, prices: pl.DataFrame
) -> list[dict[str, Any]]:
    """Build each asset's lags and summary. The last item, without an asset, is that of all other assets."""
    correlations = compute_lagged_correlations(
        indicator.indices[interval], prices, interval, indicator.settings.lags
    )
    return [
        {
            "asset": lags["asset"].first(),
            "summary": summarize_correlations(lags, interval),
            "lags": [row | {"label": format_lag(row["lag"], interval)} for row in lags.to_dicts()],
        }
        for lags in (*correlations.partition_by("asset"), correlations.clear())
    ]
