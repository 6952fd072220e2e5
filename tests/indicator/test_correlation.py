from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import signal, stats

from moodvane.errors import DataFormatError
from moodvane.indicator.correlation import (
    compute_lagged_correlations,
    compute_rank_correlation,
    summarize_correlations,
)
from moodvane.indicator.prices import compute_returns, join_prices, read_prices, select_prices
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.indicator import IndicatorSettings

HOURS = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(300)]


def simulate_correlations(lag, strength, in_sample=False):
    rng = np.random.default_rng(1)
    values = rng.normal(size=300)
    log_returns = 0.01 * (strength * np.roll(values, lag) + rng.normal(size=300))
    prices = pl.DataFrame(
        {"asset": "A", "time": HOURS, "price": np.exp(np.cumsum(log_returns) - log_returns)}
    ).with_columns(is_session_close=False)
    index = pl.DataFrame({"asset": "A", "start": HOURS, "value": values, "in_sample": in_sample})
    return compute_lagged_correlations(index, prices, "1h", 3)


@pytest.mark.parametrize(
    ("lag", "expected"),
    [(1, "1 hour later"), (0, "No significant correlation with later"), (-2, "2 hours earlier")],
)
def test_correlation_is_significant_only_at_true_lag(lag, expected):
    correlations = simulate_correlations(lag, 0.6)
    assert correlations.filter("clear")["lag"].to_list() == [lag]
    assert expected in summarize_correlations(correlations, "1h")


def test_summary_reports_no_significant_correlation():
    assert summarize_correlations(simulate_correlations(1, 0), "1h").startswith(
        "No significant correlation with returns"
    )
    summary = summarize_correlations(simulate_correlations(2, 0.6).with_columns(clear=False), "6h")
    assert summary.startswith("No significant correlation")
    assert "12 hours later, may be due to multiple comparisons" in summary


def test_in_sample_intervals_are_excluded():
    assert summarize_correlations(simulate_correlations(1, 5, in_sample=True), "1h").startswith(
        "Insufficient data"
    )


def test_confidence_intervals_adjust_for_autocorrelation():
    series = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(300, 2, 200)))
    correlations = [compute_rank_correlation(pl.Series(x), pl.Series(y)) for x, y in series]
    assert correlations[0].value == pytest.approx(stats.spearmanr(*series[0]).statistic)
    assert np.mean([stats.spearmanr(x, y).pvalue < 0.05 for x, y in series]) > 0.4
    assert np.mean([correlation.low > 0 or correlation.high < 0 for correlation in correlations]) < 0.08
    assert compute_rank_correlation(pl.Series([1, 1, 1]), pl.Series([1, 2, 3])) is None


@pytest.fixture
def load_prices(tmp_path):
    def parse_content(content, assets=("BTC",)):
        (tmp_path / "prices.csv").write_text(content, encoding="utf-8")
        prices = read_prices(tmp_path / "prices.csv", ScrapeSettings(), IndicatorSettings())
        return select_prices(prices, assets)

    return parse_content


def test_close_is_timestamped_at_end_of_bar(load_prices):
    prices = load_prices(
        "time,close\n2024-01-01 03:00+03:00,100\n2024-01-01 01:00Z,110\n2024-01-01 02:00Z,99\n"
    )
    assert prices["asset", "time", "price"].rows() == [
        ("BTC", HOURS[1], 100),
        ("BTC", HOURS[2], 110),
        ("BTC", HOURS[3], 99),
    ]
    assert compute_returns(prices, "1h").rows() == [
        ("BTC", HOURS[1], pytest.approx(0.1)),
        ("BTC", HOURS[2], pytest.approx(-0.1)),
    ]


def test_stock_returns_use_adjusted_opens_across_weekends_and_splits(load_prices):
    prices = load_prices(
        "Date,Open,Close,Adj Close,Ticker\n2024-01-04,200,200,100,brk-b\n"
        "2024-01-05,220,240,120,brk-b\n2024-01-08,121,130,130,brk-b\n2024-02-01,1,1,1,brk-b\n",
        ["BRK.B"],
    )
    returns = compute_returns(prices, "1d")
    assert [start.day for start in returns["start"]] == [4, 5]
    assert returns["return"].to_list() == pytest.approx([0.1, 0.1])
    assert compute_returns(prices, "6h").is_empty()


def test_daily_stock_close_does_not_overlap_posts_of_interval(load_prices):
    days = [f"2024-01-{day:02},{day}" for day in range(1, 13)]
    stock = [f"{line},AAPL" for line in days[:5] + days[7:]]
    prices = load_prices(
        "\n".join(["date,close,asset", *stock, *(f"{line},BTC" for line in days)]), ["AAPL", "BTC"]
    )
    second_day = pl.DataFrame({"asset": ["AAPL", "BTC"], "start": HOURS[24], "end": HOURS[48]})
    assert join_prices(second_day, prices, "1d")["price"].to_list() == [3, 2]


def test_prices_are_parsed_in_turkish_locale_format(load_prices):
    prices = load_prices(
        "Tarih;Fiyat\n13.01.2024;1.234,50\n14.01.2024;-\n15.01.2024;987,25\n16.01.2024;990\n"
    )
    assert prices["price"].to_list() == [1234.5, 987.25, 990]


@pytest.mark.parametrize(
    ("content", "assets", "message"),
    [
        ("time,volume\n2024-01-01,1\n", ["BTC"], "no price column"),
        ("", ["BTC"], "no prices"),
        ("time,close\n2024-01-01,n/a\n", ["BTC"], "no row has both"),
        ("close,volume\n1,1\n", ["BTC"], "no timestamp column"),
        ("time,close\n2024-01-01,1\n", ["BTC", "ETH"], "no `asset` column"),
        ("time,close,asset\n2024-01-01,1,XRP\n", ["BTC"], "XRP"),
        ("time,close\n2024-01-01,soon\n", ["BTC"], "'soon'"),
        ('time,close\n2024-01-01,"1,234"\n', ["BTC"], "'1,234'"),
        ("time,close\n2024-01-01,1\n2024-01-01,2\n", ["BTC"], "conflicting prices"),
    ],
)
def test_invalid_prices_are_rejected(load_prices, content, assets, message):
    with pytest.raises(DataFormatError, match=message):
        load_prices(content, assets)


DAYS = [datetime(2024, 5, day, tzinfo=UTC) for day in range(2, 7)]


def format_rows(template, header=""):
    """Format five daily bars, which open at 10, 11 and so on."""
    rows = (
        template.format(day=f"{day:%Y-%m-%d}", unix=int(day.timestamp()), open=10 + n, close=11 + n)
        for n, day in enumerate(DAYS)
    )
    return "\n".join([*filter(None, [header]), *rows, ""])


def get_daily_prices(prices):
    index = pl.DataFrame({"asset": "BTC", "start": DAYS[:3], "end": DAYS[1:4]})
    return join_prices(index, prices, "1d")["price"].to_list()


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("snapped_at,price,market_cap,total_volume", "{day} 00:00:00 UTC,{open},1,1"),
        ("snapped_at,price", "{day},{open}"),
        ("timestamp,open,close", "{day}T23:59:59.999Z,{open},{close}"),
        ("close_time,close", "{day} 23:59:59,{close}"),
        ("date,timezone,open", "{day} 03:00,+0300,{open}"),
        ("timestamp,price", "{unix}000,{open}"),
        ("Price,Close,High,Open\nTicker,BTC-USD,BTC-USD,BTC-USD\nDate,,,", "{day},{close},99,{open}"),
        ("Price,Close,Close\nTicker,ETH-USD,BTC-USD\nDate,,", "{day},5,{close}"),
        ("Ticker,ETH-USD,ETH-USD,BTC-USD,BTC-USD\nPrice,Open,Low,Open,Low\nDate,,,,", "{day},5,1,{open},1"),
        (",Adj Close,Adj Close,Volume\n,BTC-USD,ETH-USD,BTC-USD\nDate,,,", "{day},{close},5,1"),
        ("Date,Close,Open\n,BTC-USD,BTC-USD", "{day},{close},{open}"),
        ("Date,Open_BTC-USD,Open_ETH-USD", "{day},{open},5"),
        ("\"('Date', '')\",\"('Adj Close', 'BTC-USD')\"", "{day},{close}"),
        ("Date,ETH-USD,BTC-USD", "{day},5,{close}"),
        ("Date,Open,Close,Dividends,Stock Splits", "{day} 00:00:00+00:00,{open},{close},0.0,0.0"),
        ("open_time,open,high,low,close,volume,close_time", "{unix}000,{open},99,1,{close},7,{unix}999"),
        ("", "{unix}000000,{open},{close},{open},{close},7,{unix}999999,1,1,1,1,0"),
        ("", "{unix},1,99,{open},{close},7"),
        ("", "{unix},{open},{close},99,1,7"),
    ],
)
def test_exporter_layouts_give_same_prices(load_prices, header, template):
    assert get_daily_prices(load_prices(format_rows(template, header))) == [11, 12, 13]


@pytest.mark.parametrize(
    ("container", "template"),
    [
        ('{"prices": [ROWS]}', "[{unix}000, {open}]"),
        ("[ROWS]", "[{unix}000, 2, 99, 1, {open}]"),
        (
            '{"error": [], "result": {"XXBTZUSD": [ROWS], "last": 1}}',
            '[{unix}, "{open}", "99", "1", "{close}", "7"]',
        ),
        ("[ROWS]", '[{unix}000, "{open}", "99", "1", "{close}"]'),
    ],
)
def test_json_arrays_give_same_prices(tmp_path, container, template):
    (path := tmp_path / "prices.json").write_text(
        container.replace("ROWS", ",".join(format_rows(template).splitlines()))
    )
    prices = select_prices(read_prices(path, ScrapeSettings(), IndicatorSettings()), ["BTC"])
    assert get_daily_prices(prices) == [11, 12, 13]


def test_invalid_rows_are_skipped_and_counted(load_prices, caplog):
    invalid_rows = '2024-05-07,#DIV/0!\n2024-05-08,1,2,3\nTotal,"1.234,5"\n'
    prices = load_prices(format_rows("{day},{open}.5", "date,open") + invalid_rows)
    assert get_daily_prices(prices) == [11.5, 12.5, 13.5]
    assert "skipped 3 rows" in caplog.text


def test_ambiguous_daily_price_warns_with_remedy(load_prices, caplog):
    assert get_daily_prices(load_prices(format_rows("{day},{close}", "date,price"))) == [11, 12, 13]
    assert "Rename the column to `open` or `close`" in caplog.text


@pytest.mark.parametrize("time_suffix", ["", " 00:00:00+03:00", " 00:00:00-04:00"])
@pytest.mark.parametrize("column", ["open", "close"])
def test_stock_opens_and_closes_give_same_lag(load_prices, column, time_suffix):
    rng = np.random.default_rng(0)
    days = [day for n in range(140) if (day := HOURS[0] + timedelta(days=n)).weekday() < 5]
    values = rng.normal(size=len(days))
    log_returns = 0.01 * (np.roll(values, 1) + 0.3 * rng.normal(size=len(days)))
    log_prices = np.cumsum(log_returns) - (log_returns if column == "open" else 0)
    rows = (
        f"{day:%Y-%m-%d}{time_suffix},{price}" for day, price in zip(days, np.exp(log_prices), strict=True)
    )
    prices = load_prices("\n".join([f"date,{column}", *rows]), ["A"])
    index = pl.DataFrame({"asset": "A", "start": days, "value": values, "in_sample": False})
    correlations = compute_lagged_correlations(index, prices, "1d", 2)
    assert correlations.filter("clear")["lag"].to_list() == [1]


def test_full_width_digits_are_parsed(load_prices):
    assert load_prices("date,open\n2024-05-13,\uff11\uff12\uff0e\uff15\n")["price"].to_list() == [12.5]


def test_weekday_closes_of_coin_are_timestamped_at_midnight(load_prices):
    prices = load_prices("date,symbol,close\n2024-05-06,BTC,1\n2024-05-07,BTC,2\n2024-05-08,BTC,3\n")
    assert prices["time"].dt.day().to_list() == [7, 8, 9]


@pytest.mark.parametrize(
    ("date", "time"),
    [("2024-05-06", "1899-12-31 {}:00:00"), ("2024-05-06 00:00:00", "{}:00"), ("45418", "{}:00")],
)
def test_spreadsheet_date_and_time_columns_are_joined(load_prices, date, time):
    prices = load_prices("date,time,open\n" + "".join(f"{date},{time.format(hour)},5\n" for hour in (10, 11)))
    assert prices["time"].to_list() == [datetime(2024, 5, 6, hour, tzinfo=UTC) for hour in (10, 11)]
