"""Working on a few frames at once, so that files are read and written while the network runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def overlapped(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int = 3
) -> Iterator[Outcome]:
    """Like `map`, in order. Unlike `Executor.map`, it reads only a few items ahead."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
