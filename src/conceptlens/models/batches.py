"""Loading the next images while the network works on the last ones."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


def prefetch(
    items: Iterable[Item], load: Callable[[Item], Loaded], batch_size: int
) -> Iterator[list[Loaded]]:
    """Yields `load(item)` in order and in batches. Threads work about two batches ahead, and no further."""
    workers = min(os.cpu_count() or 1, 2 * batch_size, 16)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="conceptlens-load")
    started = (pool.submit(load, item) for item in items)
    try:
        ahead: deque[Future[Loaded]] = deque(islice(started, 2 * batch_size))
        while ahead:
            batch = [ahead.popleft() for _ in range(min(batch_size, len(ahead)))]
            ahead.extend(islice(started, batch_size))
            yield [each.result() for each in batch]
    finally:
        pool.shutdown(cancel_futures=True)
