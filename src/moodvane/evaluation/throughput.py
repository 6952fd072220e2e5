"""Measurement of a model's throughput and latency on raw text."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate, cycle
from statistics import median
from time import perf_counter

from moodvane.evaluation.leaderboard import Speed
from moodvane.inference.model import Model
from moodvane.settings.evaluation import SpeedLimits

_MAX_POST_COUNT, _MAX_CHARACTER_COUNT = 1000, 150_000
_QUICK_SECONDS, _PRECISE_SECONDS = 0.03, 0.5


def measure_speed(model: Model, texts: Sequence[str], limits: SpeedLimits) -> Speed:
    """Time a warmed-up `model` briefly, and again for longer if it is within a factor of 2 of `limits`."""
    unique_texts = list(dict.fromkeys(texts))[:_MAX_POST_COUNT]
    unique_texts = unique_texts[: 1 + bisect(list(accumulate(map(len, unique_texts))), _MAX_CHARACTER_COUNT)]
    estimate = _benchmark_model(model, unique_texts, _QUICK_SECONDS)
    pessimistic_estimate = Speed(
        posts_per_second=estimate.posts_per_second / 2, latency_ms=estimate.latency_ms * 2
    )
    return (
        _benchmark_model(model, unique_texts, _PRECISE_SECONDS)
        if pessimistic_estimate.describe_violation(limits)
        else estimate
    )


def _benchmark_model(model: Model, unique_texts: Sequence[str], min_seconds: float) -> Speed:
    text_cycle = cycle(unique_texts)
    # At least two calls, because one garbage collection pause can take several times as long as the batch.
    batch_seconds = min(_time_calls(lambda: model.predict(unique_texts), min_seconds, min_call_count=2))
    latency_seconds = median(
        _time_calls(lambda: model.predict([next(text_cycle)]), min_seconds, min_call_count=9)
    )
    return Speed(
        posts_per_second=round(len(unique_texts) / batch_seconds, 1),
        latency_ms=round(latency_seconds * 1000, 3),
    )


def _time_calls(function: Callable[[], object], min_seconds: float, min_call_count: int) -> list[float]:
    durations: list[float] = []
    while len(durations) < min_call_count or sum(durations) < min_seconds:
        start = perf_counter()
        function()
        durations.append(perf_counter() - start)
    return durations
