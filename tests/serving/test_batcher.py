import asyncio
import threading
import time

import pytest

from moodvane.serving.batcher import Batcher


class BlockingScorer:
    """Records its batches, and blocks in each until `release` is set."""

    def __init__(self):
        self.batches, self.started, self.release = [], threading.Event(), threading.Event()

    def __call__(self, texts):
        self.batches.append(texts)
        self.started.set()
        self.release.wait(60)
        return [text.upper() for text in texts]


async def submit_request(batcher, score_texts, texts, load=1):
    task = asyncio.create_task(batcher.predict(score_texts, texts, [load] * len(texts)))
    await asyncio.sleep(0)
    return task


async def start_busy_batcher(scorer, threads=1):
    batcher = Batcher(threads)
    task = await submit_request(batcher, scorer, ["first"])
    await asyncio.to_thread(scorer.started.wait, 60)
    return batcher, task


def test_queued_requests_share_a_batch_and_cancelled_ones_are_not_scored():
    scorer = BlockingScorer()

    async def run_scenario():
        batcher, first_task = await start_busy_batcher(scorer)
        requests = (["a"], ["cancelled"] * 500, ["b", "c"])
        tasks = [await submit_request(batcher, scorer, texts) for texts in requests]
        tasks.pop(1).cancel()
        await asyncio.sleep(0)
        scorer.release.set()
        assert await asyncio.gather(first_task, *tasks) == [["FIRST"], ["A"], ["B", "C"]]

    asyncio.run(run_scenario())
    assert scorer.batches == [["first"], ["a", "b", "c"]]


def test_small_request_overtakes_large_ones():
    scorer = BlockingScorer()

    async def run_scenario():
        batcher, _ = await start_busy_batcher(scorer)
        texts = [f"post {index}" for index in range(5000)]
        large_task = await submit_request(batcher, scorer, texts)
        tasks = [await submit_request(batcher, scorer, ["long"], load=300) for _ in range(10)]
        tasks.append(await submit_request(batcher, scorer, ["small"]))
        scorer.release.set()
        assert await large_task == [text.upper() for text in texts]
        await asyncio.gather(*tasks)

    asyncio.run(run_scenario())
    assert scorer.batches[1][0] == "small"
    assert max(map(len, scorer.batches)) <= 1000


def test_stream_of_small_requests_does_not_starve_large_one():
    def score_texts(texts):
        time.sleep(0.001)
        return texts

    async def run_scenario():
        batcher = Batcher(1)

        async def send_small_requests():
            while True:
                await batcher.predict(score_texts, ["small"], [1])

        tasks = [asyncio.create_task(send_small_requests()) for _ in range(20)]
        async with asyncio.timeout(60):
            assert await batcher.predict(score_texts, ["long"], [300]) == ["long"]
        assert not any(task.done() for task in tasks)

    asyncio.run(run_scenario())


def test_requests_for_different_models_do_not_share_a_batch():
    old_scorer, new_scorer = BlockingScorer(), BlockingScorer()

    async def run_scenario():
        batcher, _ = await start_busy_batcher(old_scorer)
        tasks = [await submit_request(batcher, *pair) for pair in [(old_scorer, ["a"]), (new_scorer, ["b"])]]
        old_scorer.release.set()
        new_scorer.release.set()
        await asyncio.gather(*tasks)

    asyncio.run(run_scenario())
    assert (old_scorer.batches, new_scorer.batches) == ([["first"], ["a"]], [["b"]])


def test_failed_batch_does_not_affect_next_batch():
    def parse_integers(texts):
        return [int(text) for text in texts]

    async def run_scenario():
        batcher = Batcher(1)
        with pytest.raises(ValueError, match="invalid literal"):
            await batcher.predict(parse_integers, ["x"], [1])
        assert await batcher.predict(parse_integers, ["1"], [1]) == [1]

    asyncio.run(run_scenario())


def test_idle_thread_serves_requests_while_another_is_busy():
    scorer = BlockingScorer()

    async def run_scenario():
        batcher, slow_task = await start_busy_batcher(scorer, threads=2)
        requests = [[str(index)] * (1 + index % 3) for index in range(100)]
        tasks = [await submit_request(batcher, list, texts) for texts in requests]
        assert await asyncio.gather(*tasks) == requests
        assert not slow_task.done()
        scorer.release.set()
        assert await slow_task == ["FIRST"]

    asyncio.run(run_scenario())
