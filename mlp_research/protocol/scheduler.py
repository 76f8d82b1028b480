"""Runs many searches side by side in one thread, so that workers are never short of jobs."""

import itertools
import queue
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

# A routine yields a future to wait for it, and is resumed with its result. asyncio would do the
# same, but cannot be entered from a notebook, whose own loop is already running.
Routine = Generator[Future[Any], Any, T]


def run_all(routines: Iterable[Routine[T]], at_once: int | None = None) -> list[T]:
    """The routines' results, in the order given. With `at_once`, only so many run together."""
    waiting = list(routines)
    results: dict[int, T] = {}
    ready: queue.SimpleQueue[tuple[int, Future[Any] | None]] = queue.SimpleQueue()
    unbegun = iter(range(len(waiting)))
    for position in itertools.islice(unbegun, at_once):
        ready.put((position, None))
    while len(results) < len(waiting):
        position, done = ready.get()
        try:
            future = waiting[position].send(done.result() if done else None)
        except StopIteration as stop:
            results[position] = stop.value
            if (following := next(unbegun, None)) is not None:
                ready.put((following, None))
        else:
            future.add_done_callback(lambda f, at=position: ready.put((at, f)))  # type: ignore[misc]
    return [results[position] for position in range(len(waiting))]
