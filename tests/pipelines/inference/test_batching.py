import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mvpqa.pipelines.inference import batching
from mvpqa.pipelines.inference.batching import DynamicBatcher, OverloadedError, RequestTooLargeError
from tests.services import wait_until


class GatedModel:
    """Negates numbers and rejects None. Each batch waits for `gate`, then sleeps for each of its items."""

    def __init__(self, item_seconds=0.0):
        self.item_seconds = item_seconds
        self.gate = threading.Event()
        self.batches = []
        self.thread_ids = set()

    def __call__(self, items):
        self.batches.append(list(items))
        self.thread_ids.add(threading.get_ident())
        assert self.gate.wait(60)
        time.sleep(self.item_seconds * len(items))
        return [-item for item in items]


@pytest.fixture
def submit():
    """A function that starts a request in a thread, and returns its future once it is queued."""
    with ThreadPoolExecutor(8) as clients:

        def submit_request(batcher, items):
            queues = batcher._small_queue, batcher._large_queue
            future = clients.submit(batcher.process, items, [1] * len(items))
            wait_until(lambda: future.done() or any(r.items is items for q in queues for r in [*q.requests]))
            return future

        yield submit_request


def test_waiting_requests_share_one_batch_on_one_thread(submit):
    model = GatedModel()
    batcher = DynamicBatcher(model, batch_seconds=float("inf"))
    futures = [submit(batcher, [1])]
    wait_until(lambda: model.batches)
    futures += [submit(batcher, items) for items in ([2, 3], [2], [4, 5, 6])]
    model.gate.set()
    assert [future.result() for future in futures] == [[-1], [-2, -3], [-2], [-4, -5, -6]]
    assert model.batches == [[1], [2, 3, 2, 4, 5, 6]]
    assert batcher.process([7], [1]) == [-7]
    assert len(model.thread_ids) == 1


def test_a_failing_request_does_not_fail_the_others_in_its_batch(submit):
    model = GatedModel()
    batcher = DynamicBatcher(model, batch_seconds=float("inf"))
    submit(batcher, [1])
    wait_until(lambda: model.batches)
    before, failing, after = (submit(batcher, items) for items in ([2], [3, None], [4, 5]))
    model.gate.set()
    assert (before.result(), after.result()) == ([-2], [-4, -5])
    assert isinstance(failing.exception(), TypeError)
    assert model.batches[1] == [2, 3, None, 4, 5]
    assert batcher.process([6], [1]) == [-6]


def test_a_small_request_waits_for_one_batch_and_large_ones_keep_their_order(submit):
    model = GatedModel(item_seconds=0.002)
    batcher = DynamicBatcher(model, batch_seconds=0.02)
    first = submit(batcher, [*range(100)])
    wait_until(lambda: model.batches)
    second = submit(batcher, [*range(100, 200)])
    small = submit(batcher, [1000])
    model.gate.set()
    assert first.result() + second.result() == [-item for item in range(200)]
    assert small.result() == [-1000]
    assert model.batches.pop(1) == [1000]
    assert [item for batch in model.batches for item in batch] == [*range(200)]
    assert max(map(len, model.batches)) <= 10


@pytest.fixture
def slow_batcher(monkeypatch):
    """A batcher with a timeout of 60 seconds, whose model takes at least 10 ms for each item."""
    monkeypatch.setattr(batching, "_ADMISSION_CHECKS", ((0.3, 0.85),))
    model = GatedModel(item_seconds=0.01)
    model.gate.set()
    batcher = DynamicBatcher(model, batch_seconds=0.05)
    batcher.timeout_seconds = 60
    return batcher, model


def test_a_request_beyond_the_timeout_is_refused_and_its_work_stops(slow_batcher):
    batcher, model = slow_batcher
    with pytest.raises(RequestTooLargeError, match=r"timeout is 60\. Send about [\d,]+ of these"):
        batcher.process([1] * 10_000, [1] * 10_000)
    assert batcher.process([2] * 50, [1] * 50) == [-2] * 50
    assert sum(map(len, model.batches)) < 1000


def test_the_estimate_counts_tokens_and_the_queue(slow_batcher):
    batcher, _ = slow_batcher
    # Few items, whose cost is in the last one.
    token_counts = [1] * 300 + [10**6]
    with pytest.raises(RequestTooLargeError):
        batcher.process([1] * 301, token_counts)
    batcher.timeout_seconds = None
    with ThreadPoolExecutor(1) as client:
        admitted = client.submit(batcher.process, [1] * 301, token_counts)
        wait_until(lambda: batcher._large_queue.requests and batcher._large_queue.requests[0].results)
        batcher.timeout_seconds = 60
        with pytest.raises(OverloadedError, match="busy"):
            batcher.process([1] * 20, [1] * 20)
        assert admitted.result() == [-1] * 301


def test_a_stalled_request_ends_at_its_deadline():
    model = GatedModel()
    batcher = DynamicBatcher(model)
    batcher.timeout_seconds = 0.1
    with pytest.raises(OverloadedError, match="Only 0 of 2 questions"):
        batcher.process([1, 2], [1, 1])
    model.gate.set()
    batcher.timeout_seconds = None
    assert batcher.process([3], [1]) == [-3]
    assert [2] not in model.batches
