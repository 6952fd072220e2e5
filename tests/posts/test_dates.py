from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.errors import DataFormatError
from moodvane.posts.readers.date_parser import parse_dates
from tests.support.reading import get_rows, read_sample


def parse_to_strings(*values, **options):
    return parse_dates(pl.Series(values, dtype=pl.String), **options).dt.to_string("%F %R").to_list()


@pytest.mark.parametrize(
    "date_text",
    [
        "2024-01-31T14:30:00Z",
        "2024-01-31T17:30:00.123456789+03:00",
        "2024-01-31 14:30",
        "2024-01-31 06:30:00 -0800",
        "2024/01/31 14:30:00 UTC",
        "31.01.2024 14:30",
        "31.01.2024 14.30",
        "31/01/24 14:30",
        "1/31/2024 2:30 PM",
        "31-Jan-2024 14:30",
        "January 31st, 2024 at 2:30 p.m.",
        "2:30 PM · Jan 31, 2024",
        "31 Ocak 2024 Çarşamba 14:30",
        "Wed Jan 31 06:30:00 PST 2024",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "Wed Jan 31 2024 17:30:00 GMT+0300 (Türkiye Standard Time)",
        "1706711400",
        "1706711400.0",
        "1706711400000",
        "45322.6041666667",
    ],
)
def test_date_formats_parse_to_same_timestamp(date_text):
    assert parse_to_strings(date_text) == ["2024-01-31 14:30"]


def test_ambiguous_day_month_order_is_rejected():
    with pytest.raises(DataFormatError, match=r"1 February 2024 or 2 January 2024.*scrape\.date_order"):
        parse_to_strings("01/02/2024")
    assert parse_to_strings("01/02/2024", order="month") == ["2024-01-02 00:00"]
    assert parse_to_strings("01/02/2024", "13/02/2024")[0] == "2024-02-01 00:00"
    with pytest.raises(DataFormatError, match="mix day-first and month-first order"):
        parse_to_strings("13/02/2024", "02/13/2024")


def test_timezone_applies_only_to_naive_times():
    date_texts = "2024-01-31T17:30:00", "2024-01-31T17:30:00Z", "2024-01-31", "45322"
    assert parse_to_strings(*date_texts, timezone="Europe/Istanbul") == [
        "2024-01-31 14:30",
        "2024-01-31 17:30",
        "2024-01-31 00:00",
        "2024-01-31 00:00",
    ]


def test_date_and_time_columns_are_joined(tmp_path):
    result = read_sample(tmp_path, "Metin;Tarih;Saat\nyükseliş;31.01.2024;14:30\n")
    assert get_rows(result, "created_at") == [("2024-01-31 14:30",)]


def test_invalid_dates_are_counted_and_posts_are_kept(tmp_path):
    result = read_sample(tmp_path, "text,date\na,2024-01-31\nb,2024-02-30\nc,2024-02-01\nd,N/A\n")
    assert result.posts["created_at"].is_null().to_list() == [False, True, False, True]
    assert result.files[0].notes == {"dates that could not be read and were left empty": 1}


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%FT%TZ", "%F %T", "%d.%m.%Y %T", "%d/%m/%y %I:%M:%S %p", "%a %b %d %T +0000 %Y"]),
)
def test_timestamp_round_trip(timestamps, date_format):
    parsed = parse_dates(pl.Series([timestamp.strftime(date_format) for timestamp in timestamps]), "day")
    assert parsed.to_list() == [timestamp.replace(microsecond=0, tzinfo=UTC) for timestamp in timestamps]


@given(st.lists(st.text("0123456789:./-+ TZPMJan", max_size=30), max_size=8))
def test_arbitrary_text_parses_or_raises_date_order_error(values):
    try:
        assert len(parse_to_strings(*values)) == len(values)
    except DataFormatError as error:
        assert "first" in str(error)
