"""An order-preserving thread pool for batches that mix torch operations with file I/O."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Generator[Result]:
    """Map `function` over `items` in threads, prefetching at most `2 * worker_count` items.

    torch's intra-op threads are divided among the workers, because an operation that uses every core stalls
    whenever file I/O occupies one of them.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(worker_count, thread_count)
    pool = ThreadPoolExecutor(worker_count)
    pending: deque[Future[Result]] = deque()
    torch.set_num_threads(thread_count // worker_count)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
