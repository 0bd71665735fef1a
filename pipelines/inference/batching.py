"""Dynamic batching: concurrent requests share passes of one worker thread, and a large one is split.

Small and large requests have a FIFO queue each, and the queues alternate. So a small request waits for one
batch of a large one, and a large request is delayed by no later large one.
"""

import operator
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

# The target duration of a batch. Its token budget follows from the throughput of the previous one.
BATCH_SECONDS = 0.25
# When a request's duration is estimated, and the share of the timeout above which it is then refused.
# The first estimate rests on few batches, so it refuses only clear cases.
_ADMISSION_CHECKS = (0.75, 1.8), (3.0, 0.85)
# The rest of the timeout is for parsing the request and writing the response.
_DEADLINE_SHARE = 0.95
# A batch waits this share of the previous one's duration for its clients to send their next requests.
_LINGER_SHARE = 0.15


class RequestTooLargeError(Exception):
    """The request would exceed the timeout even on an idle server."""


class OverloadedError(Exception):
    """The request would exceed the timeout under the current load."""


class _Usage(NamedTuple):
    seconds: float  # Of all batches.
    tokens: int  # Of all batches.
    queue_tokens: int  # Of one queue's batches.


@dataclass(eq=False)
class _Request[Item, Result]:
    items: Sequence[Item]
    token_counts: Sequence[int]
    results: list[Result] = field(default_factory=list)
    error: Exception | None = None
    finished: threading.Event = field(default_factory=threading.Event)

    def count_pending_tokens(self) -> int:
        return sum(self.token_counts[len(self.results) :])


@dataclass(eq=False)
class _Queue[Item, Result]:
    requests: list[_Request[Item, Result]] = field(default_factory=list)
    processed_tokens: int = 0

    def select_batch(self, token_budget: float) -> dict[_Request[Item, Result], slice]:
        """Return the oldest pending items that fit `token_budget`, and at least one."""
        batch: dict[_Request[Item, Result], slice] = {}
        for request in self.requests:
            start = len(request.results)
            for index in range(start, len(request.items)):
                token_budget -= request.token_counts[index]
                if batch and token_budget < 0:
                    return batch
                batch[request] = slice(start, index + 1)
        return batch


class DynamicBatcher[Item, Result]:
    def __init__(
        self,
        process_batch: Callable[[Sequence[Item]], Sequence[Result]],
        batch_seconds: float = BATCH_SECONDS,
    ) -> None:
        """`process_batch` returns a result for each item. Only one thread ever calls it."""
        self._process_batch = process_batch
        self.timeout_seconds: float | None = None
        self._batch_seconds = batch_seconds
        self._worker = ThreadPoolExecutor(1, "mvpqa-batcher")
        self._condition = threading.Condition()  # Guards all the attributes below.
        self._small_queue = _Queue[Item, Result]()
        self._large_queue = _Queue[Item, Result]()
        self._is_running = False
        self._busy_seconds = 0.0
        self._token_budget = batch_seconds  # One item, until a batch has been timed. Infinity stays so.
        self._client_count = 0
        self._linger_deadline = 0.0

    def process(self, items: Sequence[Item], token_counts: Sequence[int]) -> list[Result]:
        """Return the result for each of `items`, which is not empty. `token_counts` are their costs."""
        request = _Request[Item, Result](items, token_counts)
        with self._condition:
            is_small = len(items) == 1 or sum(token_counts) <= self._token_budget
            queue = self._small_queue if is_small else self._large_queue
            queue.requests.append(request)
            initial_usage = self._get_usage(queue)
            if not self._is_running:
                self._worker.submit(self._drain_queues)
                self._is_running = True
            self._condition.notify_all()
        try:
            if self.timeout_seconds:
                self._enforce_timeout(request, queue, initial_usage, self.timeout_seconds)
            request.finished.wait()
        finally:
            with self._condition:
                _remove_request(queue, request)
        if request.error:
            raise request.error
        return request.results

    def _get_usage(self, queue: _Queue[Item, Result]) -> _Usage:
        tokens = self._small_queue.processed_tokens + self._large_queue.processed_tokens
        return _Usage(self._busy_seconds, tokens, queue.processed_tokens)

    def _enforce_timeout(
        self, request: _Request[Item, Result], queue: _Queue[Item, Result], initial: _Usage, timeout: float
    ) -> None:
        """Wait for `request`, and raise once the throughput since its arrival shows that it will be late.

        Earlier batches would mislead: throughput depends on their size, their text and the machine's load.
        """
        start_time = time.monotonic()
        deadline = start_time + _DEADLINE_SHARE * timeout
        for delay, share in _ADMISSION_CHECKS:
            if request.finished.wait(min(start_time + delay, deadline) - time.monotonic()):
                return
            with self._condition:
                self._condition.wait_for(
                    lambda: request.finished.is_set() or queue.processed_tokens > initial.queue_tokens,
                    deadline - time.monotonic(),
                )
                usage = _Usage._make(map(operator.sub, self._get_usage(queue), initial, strict=True))
                if request.finished.is_set() or not usage.queue_tokens:
                    break
                ahead = queue.requests[: queue.requests.index(request) + 1]
                pending_tokens = sum(other.count_pending_tokens() for other in ahead)
            seconds = time.monotonic() - start_time + pending_tokens * usage.seconds / usage.queue_tokens
            if seconds > share * timeout:
                raise _make_refusal(request, seconds, usage, timeout)
        if not request.finished.wait(deadline - time.monotonic()):
            raise OverloadedError(
                f"Only {len(request.results):,} of {len(request.items):,} questions were answered within the "
                f"timeout of {timeout:g} seconds. Retry later, or send fewer questions"
            )

    def _drain_queues(self) -> None:
        while True:
            for queue in (self._small_queue, self._large_queue):
                with self._condition:
                    if not (self._small_queue.requests or self._large_queue.requests):
                        self._is_running = False
                        return
                    self._condition.wait_for(self._is_batch_ready, self._linger_deadline - time.monotonic())
                    batch = queue.select_batch(self._token_budget)
                if batch:
                    self._run_batch(queue, batch)

    def _is_batch_ready(self) -> bool:
        small_requests = self._small_queue.requests
        if self._large_queue.requests or len(small_requests) >= self._client_count:
            return True
        return sum(request.count_pending_tokens() for request in small_requests) >= self._token_budget

    def _run_batch(self, queue: _Queue[Item, Result], batch: dict[_Request[Item, Result], slice]) -> None:
        start_time = time.monotonic()
        self._store_results(batch)
        end_time = time.monotonic()
        seconds = end_time - start_time
        tokens = sum(sum(request.token_counts[span]) for request, span in batch.items() if not request.error)
        with self._condition:
            if tokens:
                self._busy_seconds += seconds
                queue.processed_tokens += tokens
                budget = self._batch_seconds * tokens / seconds
                # A short batch is mostly overhead, so it is no reason to lower the budget.
                is_short = seconds < self._batch_seconds
                self._token_budget = max(budget, self._token_budget) if is_short else budget
            self._client_count = len(self._small_queue.requests)
            self._linger_deadline = end_time + _LINGER_SHARE * min(seconds, BATCH_SECONDS)
            for request in batch:
                if request.error or len(request.results) == len(request.items):
                    _remove_request(queue, request)
                    request.finished.set()
            self._condition.notify_all()

    def _store_results(self, batch: dict[_Request[Item, Result], slice]) -> None:
        """Process `batch`. If that fails, process each request alone, so that only the cause fails."""
        try:
            results = self._process_batch([item for r, span in batch.items() for item in r.items[span]])
        except Exception as error:
            for request, span in batch.items():
                if len(batch) == 1:
                    request.error = error
                else:
                    self._store_results({request: span})
            return
        offset = 0
        for request, span in batch.items():
            count = span.stop - span.start
            request.results += results[offset : offset + count]
            offset += count


def _remove_request(queue: _Queue, request: _Request) -> None:
    if request in queue.requests:
        queue.requests.remove(request)


def _make_refusal(request: _Request, seconds: float, usage: _Usage, timeout: float) -> Exception:
    """Return the error for `request`, whose estimated duration with the queue is `seconds`."""
    idle_seconds = sum(request.token_counts) * usage.seconds / usage.tokens
    limit = _ADMISSION_CHECKS[-1][1] * timeout
    if idle_seconds <= limit:
        return OverloadedError(
            f"The server is busy: this request would take about {seconds:,.0f} seconds, and the timeout is "
            f"{timeout:g}. Retry later"
        )
    count = max(int(len(request.items) * timeout / 2 / idle_seconds), 1)
    return RequestTooLargeError(
        f"This request would take about {idle_seconds:,.0f} seconds, and the timeout is {timeout:g}. "
        f"Send about {count:,} of these questions at a time, or raise the server's --timeout"
    )
