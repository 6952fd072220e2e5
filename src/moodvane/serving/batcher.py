"""Dynamic batching and fair scheduling of concurrent inference requests."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from moodvane.text.featurizers.batching import split_by_budget

_SEGMENT_LOAD = 16
_MAX_BATCH_LOAD = 1000
_TARGET_BATCH_SECONDS = 0.05


class _Segment(NamedTuple):
    """Consecutive items of one request. Segments are ordered by their first two fields."""

    virtual_finish_time: float
    sequence_number: int
    score_items: Callable[[list[Any]], list[Any]]
    items: list[Any]
    load: int
    future: asyncio.Future[list[Any]]


class Batcher:
    """Batches the requests that arrive while all threads are busy, so a single request is never delayed.

    Requests are split into segments, which are ordered by fair queueing (Demers et al. 1989) and scored in
    short batches. A small request therefore overtakes large ones without starving them, and a cancelled
    request costs no more than the running batches. Inference runs in a thread pool, which keeps the event
    loop free for probes and load shedding.
    """

    def __init__(self, threads: int) -> None:
        self._thread_count = threads
        self._pool = ThreadPoolExecutor(threads, "scoring")
        self._queue: list[_Segment] = []
        self._sequence_numbers = itertools.count()
        self._workers: set[asyncio.Task[None]] = set()
        self._request_count = 0
        self._virtual_time = 0.0
        self._batch_load: float = _SEGMENT_LOAD

    async def predict[Item, Result](
        self, score_items: Callable[[list[Item]], list[Result]], items: list[Item], loads: Sequence[int]
    ) -> list[Result]:
        """Return the results of `score_items` for `items`, whose costs are `loads`.

        Only requests with the same `score_items` share a batch.
        """
        futures, finish_time = [], self._virtual_time
        for window in split_by_budget(loads, _SEGMENT_LOAD, _SEGMENT_LOAD):
            load, future = sum(loads[window]), asyncio.get_running_loop().create_future()
            finish_time += load
            futures.append(future)
            heapq.heappush(
                self._queue,
                _Segment(finish_time, next(self._sequence_numbers), score_items, items[window], load, future),
            )
        while len(self._workers) < min(self._thread_count, len(self._queue) + self._request_count):
            self._workers.add(asyncio.create_task(self._process_queue()))
        self._request_count += 1
        try:
            return [result for future in futures for result in await future]
        finally:
            self._request_count -= 1
            for future in futures:
                future.cancel()

    async def _process_queue(self) -> None:
        while batch := self._pop_batch():
            items, load = [item for part in batch for item in part.items], sum(part.load for part in batch)
            self._virtual_time += load / max(1, self._request_count)
            start_time = time.perf_counter()
            batch_future = asyncio.get_running_loop().run_in_executor(self._pool, batch[0].score_items, items)
            await asyncio.wait([batch_future])
            load_per_second = load / (time.perf_counter() - start_time)
            self._batch_load = min(load_per_second * _TARGET_BATCH_SECONDS, _MAX_BATCH_LOAD)
            end, error = 0, batch_future.exception()
            for segment in batch:
                end += len(segment.items)
                if segment.future.cancelled():
                    continue
                if error:
                    segment.future.set_exception(error)
                else:
                    segment.future.set_result(batch_future.result()[end - len(segment.items) : end])
        self._workers -= {asyncio.current_task()}

    def _pop_batch(self) -> list[_Segment]:
        batch: list[_Segment] = []
        capacity = max(self._batch_load, _SEGMENT_LOAD)
        while self._queue:
            segment = self._queue[0]
            if not segment.future.cancelled():
                if batch and (segment.load > capacity or segment.score_items != batch[0].score_items):
                    break
                batch.append(segment)
                capacity -= segment.load
            heapq.heappop(self._queue)
        return batch
