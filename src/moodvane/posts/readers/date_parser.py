"""Parsing of dates in locale and platform formats to UTC timestamps.

The time of day is extracted with a vectorized regular expression. The remaining date part has few distinct
values, which are parsed individually.
"""

import re
import zoneinfo
from contextlib import suppress
from datetime import date
from functools import cache

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import normalize_column_name
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.settings.data import DateOrder

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "ocak subat mart nisan mayis haziran temmuz agustos eylul ekim kasim aralik",
)
_MONTHS = {"sept": 9} | {
    date_text: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), start=1)
    for date_text in (name, name[:3])
}
_WEEKDAYS = """monday tuesday wednesday thursday friday saturday sunday
    pazartesi sali carsamba persembe cuma cumartesi pazar""".split()  # noqa: SIM905
_IGNORED_WORDS = {
    *_WEEKDAYS,
    *(day[:3] for day in _WEEKDAYS),
    "pzt",
    "cmt",
    "st",
    "nd",
    "rd",
    "th",
    "at",
    "of",
    "t",
}
_UTC_OFFSET_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "TRT": 3}
_UTC_OFFSET_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_TIME_PATTERN = (
    r"^(?<before>.*?)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2})(?:[.,](?<part>[0-9]+))?)?"
    rf"\s*(?:(?<half>[AP])\.?M\.?)?\s*(?<zone>{'|'.join(_UTC_OFFSET_HOURS)})?"
    r"\s*(?:(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?(?<after>.*)$"
)
_ISO_FORMAT = "%Y-%m-%dT%H:%M:%S%.f%#z"
# twint appends the name of the local time zone, such as `Turkey Standard Time`.
_LOCAL_TIME_PATTERN = r"(?i)^([^:]*[0-9]:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AP]M)?)(?: [a-z. ]+)?$"
_OFFSET_PATTERN = re.compile(r"\(?(?:UTC|GMT)? ?([+-]?)([01]?[0-9])(?::?([03]0|45))?(?:\.0|\).*)?")
_EXCEL_EPOCH = date(1899, 12, 30)
_get_zone_names = cache(zoneinfo.available_timezones)


class _AmbiguousDateError(DataFormatError):
    """A date is valid in both day/month orders, and the order is unknown."""


class DateParser:
    """Parses one date column in batches, retaining the inferred day/month order between them."""

    def __init__(self, order: DateOrder | None = None, timezone: str = "UTC") -> None:
        self.order, self.timezone = order, timezone
        self._has_explicit_order = order is not None

    def needs_order(self, values: pl.Series) -> bool:
        """Return whether the day/month order is still unknown, and some of `values` depend on it."""
        days = values.str.extract(r"(?:^|\s)([0-9]{1,2}[^0-9:]{1,2}[0-9]{1,2}[^0-9:]{1,2}[0-9]{2,4})")
        return not self.order and any(len(_parse_candidates(day)) > 1 for day in days.drop_nulls().unique())

    def infer_order(self, values: pl.Series) -> None:
        """Set `order` if one of `values` is valid in one order only."""
        with suppress(_AmbiguousDateError):
            self.parse_column(values)

    def parse_zoned_column(self, values: pl.Series, zones: pl.Series) -> tuple[pl.Series, int]:
        """Parse `values`, each in the time zone of its row: an offset, an abbreviation or an IANA name.

        Returns the timestamps, and the number of local times whose zone is not recognized.
        """
        offsets = zones.replace_strict(
            {zone: _format_offset(zone) for zone in zones.drop_nulls().unique()},
            default=None,
            return_dtype=pl.String,
        )
        local_times = values.str.extract(_LOCAL_TIME_PATTERN).zip_with(
            ~values.str.contains(r"(?i)(Z|UTC|GMT)$"), values.clear(len(values))
        )
        timestamps = self.parse_column((local_times + " " + offsets).fill_null(values).alias(values.name))
        unresolved = zones.zip_with(local_times.is_not_null() & offsets.is_null(), zones.clear(len(zones)))
        unknown_count = unresolved.count()
        for zone in set(unresolved.drop_nulls()) & _get_zone_names():
            indices = (unresolved == zone).arg_true()
            zoned = DateParser(self.order, zone).parse_column(values[indices])
            timestamps, unknown_count = timestamps.scatter(indices, zoned), unknown_count - len(indices)
        return timestamps, unknown_count

    def parse_column(self, values: pl.Series) -> pl.Series:
        """Parse `values` to UTC, with null for invalid dates. A date without a time is midnight UTC."""
        text = values.cast(pl.String)
        iso_timestamps = text.str.to_datetime(
            _ISO_FORMAT, time_unit="us", time_zone="UTC", strict=False, cache=False
        )
        if iso_timestamps.null_count() == text.null_count():
            return iso_timestamps
        text = text.str.strip_chars().str.to_uppercase().str.replace(r" \(.*\)$", "")
        text = text.str.replace(r"([0-9]{4} [0-9]{1,2})\.([0-9]{2})$", "${1}:${2}")
        parts = text.str.extract_groups(_TIME_PATTERN).struct.unnest().with_columns(text=text)
        day = parts.select(pl.coalesce(pl.col("before") + " " + pl.col("after"), "text")).to_series()
        day = day.set(
            day.str.contains(r"^[0-9]{5}([.,][0-9]+)?$|^[0-9.]{9,}$").fill_null(False)
            & (day.str.count_matches(".", literal=True) < 2),
            None,
        )
        parts = parts.with_columns(
            day=day.replace_strict(self._parse_distinct_dates(day), default=None, return_dtype=pl.Date)
        )
        return parts.select(
            pl.coalesce(self._parse_calendar_timestamps(), self._parse_numeric_timestamps()).alias(
                values.name
            )
        ).to_series()

    def _parse_calendar_timestamps(self) -> pl.Expr:
        hour, minute, second, hours, minutes = (
            pl.col(name).cast(pl.Int64).fill_null(0)
            for name in ("hour", "minute", "second", "hours", "minutes")
        )
        meridiem_hours = pl.col("half").replace_strict({"A": 0, "P": 12}, default=None)
        microseconds = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
        time_of_day = pl.duration(
            hours=pl.coalesce(hour % 12 + meridiem_hours, hour),
            minutes=minute,
            seconds=second,
            microseconds=microseconds,
        )
        local_time = pl.when(hour <= 24, minute < 60, second <= 60).then(
            pl.col("day").cast(pl.Datetime("us")) + time_of_day
        )
        offset_minutes = pl.coalesce(
            pl.col("sign").replace_strict({"+": 1, "-": -1}, default=None) * (hours * 60 + minutes),
            pl.col("zone").replace_strict(_UTC_OFFSET_HOURS, default=None) * 60,
        )
        return pl.coalesce(
            (local_time - pl.duration(minutes=offset_minutes)).dt.replace_time_zone("UTC"),
            self._convert_to_utc(local_time, is_date_only=pl.col("hour").is_null()),
        )

    def _parse_numeric_timestamps(self) -> pl.Expr:
        """Parse Excel serial dates and Unix time, whose unit is inferred from its magnitude."""
        number = pl.col("text").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        microsecond_candidates = [
            pl.when(number.is_between(3e8 * unit, 1e10 * unit)).then(number * (1e6 / unit))
            for unit in (1, 1e3, 1e6, 1e9)
        ]
        seconds = pl.when(number.is_between(20_000, 80_000)).then(
            (number * 86_400).round().cast(pl.Int64, strict=False)
        )
        excel = pl.lit(_EXCEL_EPOCH).cast(pl.Datetime("us")) + pl.duration(seconds=seconds)
        unix = pl.coalesce(microsecond_candidates).round().cast(pl.Int64).cast(TIMESTAMP_DTYPE)
        return pl.coalesce(unix, self._convert_to_utc(excel, is_date_only=number % 1 == 0))

    def _convert_to_utc(self, local_time: pl.Expr, is_date_only: pl.Expr) -> pl.Expr:
        zoned = local_time.dt.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null")
        as_utc = local_time.dt.replace_time_zone("UTC")
        return pl.when(is_date_only).then(as_utc).otherwise(zoned.dt.convert_time_zone("UTC"))

    def _parse_distinct_dates(self, date_texts: pl.Series) -> dict[str, date | None]:
        candidates_by_text = {
            date_text: _parse_candidates(date_text)
            for date_text in date_texts.drop_nulls().unique(maintain_order=True)
        }
        examples_by_order = {
            next(iter(candidates)): date_text
            for date_text, candidates in candidates_by_text.items()
            if len(candidates) == 1 and None not in candidates
        }
        if not self._has_explicit_order and len({*examples_by_order, self.order} - {None}) > 1:
            raise DataFormatError(
                "the dates mix day-first and month-first order, as in "
                f"{' and '.join(map(str.strip, examples_by_order.values()))}. "
                "Use one format, preferably ISO 8601 (2024-01-31)."
            )
        self.order = self.order or next(iter(examples_by_order), None)
        return {
            date_text: self._select_candidate(date_text, candidates)
            for date_text, candidates in candidates_by_text.items()
        }

    def _select_candidate(self, date_text: str, candidates: dict[DateOrder | None, date]) -> date | None:
        if None in candidates or not candidates:
            return candidates.get(None)
        # No locale uses month-first order with dot separators.
        order = self.order or (
            "day" if "." in date_text or candidates["day"] == candidates["month"] else None
        )
        if order is None or order not in candidates:
            raise _AmbiguousDateError(
                f"the date {date_text.strip()} is ambiguous: "
                + " or ".join(f"{candidate.day} {candidate:%B %Y}" for candidate in candidates.values())
                + ". Set `scrape.date_order` in params.yaml, or --date-order, to `day` or `month`, "
                "whichever comes first."
            )
        return candidates[order]


def parse_dates(values: pl.Series, order: DateOrder | None = None, timezone: str = "UTC") -> pl.Series:
    """Parse `values` to UTC timestamps, with null for invalid dates.

    Raises `DataFormatError` if the day/month order is ambiguous or inconsistent and `order` is None.
    """
    return DateParser(order, timezone).parse_column(values)


def join_date_and_time(dates: pl.Expr, times: pl.Expr) -> pl.Expr:
    """Concatenate date and time columns, removing the placeholder time and date that exporters add.

    An Excel serial date may have its time as a fraction of a day.
    """
    serial_days = dates.str.extract(r"^([2-7][0-9]{4})(?:[.,]0+)?$").cast(pl.Int64)
    serial_dates = pl.lit(_EXCEL_EPOCH) + pl.duration(days=serial_days)
    fractions = times.str.extract(r"^(0?[.,][0-9]+)$").str.replace(",", ".", literal=True).cast(pl.Float64)
    seconds = (fractions * 86_400).round().clip(upper_bound=86_399).cast(pl.Int64)
    serial_times = (serial_dates.cast(pl.Datetime("us")) + pl.duration(seconds=seconds)).dt.to_string("%T")
    clock_times = pl.coalesce(times.str.extract(r"(\d{1,2}:\d\d.*)"), serial_times)
    days = pl.coalesce(serial_dates.dt.to_string(), dates.str.replace(r"[ T]00:00:00(\.0+)?$", ""))
    has_time = days.str.contains(r":|^\d{9}")  # A time of day, or Unix time.
    return pl.when(clock_times.is_not_null(), ~has_time).then(days + " " + clock_times).otherwise(dates)


def _format_offset(zone: str) -> str | None:
    """Format `zone` as a suffix that `_TIME_PATTERN` reads, or return None unless it is a fixed offset."""
    if offset := _OFFSET_PATTERN.fullmatch(zone := zone.upper()):
        return f"{offset[1] or '+'}{int(offset[2]):02}:{offset[3] or '00'}"
    return zone if zone in _UTC_OFFSET_HOURS else None


def _parse_candidates(date_text: str) -> dict[DateOrder | None, date]:
    """Return the valid dates for `date_text`, keyed by day/month order, or by None if unambiguous."""
    date_text = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", date_text)
    words = [normalize_column_name(word) for word in re.findall(r"[^\W\d_]+", date_text)]
    months = [_MONTHS.get(word) for word in words if word not in _IGNORED_WORDS]
    digits = re.findall("[0-9]+", date_text)
    numbers = [int(number[:5]) for number in digits]
    candidates: dict[DateOrder | None, list[int]] = {}
    if len(numbers) == 2 and len(months) == 1 and months[0]:
        day, year = reversed(numbers) if len(digits[0]) == 4 else numbers
        candidates = {None: [year, months[0], day]}
    elif len(numbers) == 3 and not months:
        candidates_by_order = {"day": numbers[::-1], "month": [numbers[2], *numbers[:2]]}
        candidates = {None: numbers} if len(digits[0]) == 4 else candidates_by_order  # type: ignore[assignment]
    dates = {}
    for order, (year, month, day) in candidates.items():
        with suppress(ValueError):
            dates[order] = date(year + (0 if year > 99 else 2000 if year < 70 else 1900), month, day)
    return dates
