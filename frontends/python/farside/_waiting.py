"""The engine's waits under asyncio. They sleep on its descriptors, and use no thread."""

import asyncio
import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator

from farside._core import Completion, Engine, Event, Stream

_tags = itertools.count()
_awaited: dict[int, asyncio.Future[None]] = {}  # by tag, in any thread's loop
_readers: collections.Counter[tuple[asyncio.AbstractEventLoop, int]] = collections.Counter()


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


@contextlib.contextmanager
def _reading(descriptor: int, callback: Callable[[], None]) -> Iterator[None]:
    """A loop has only one reader for a descriptor, so those who wait for it share the first's."""
    loop = asyncio.get_running_loop()
    if _readers[loop, descriptor] == 0:
        loop.add_reader(descriptor, callback)
    _readers[loop, descriptor] += 1
    try:
        yield
    finally:
        _readers[loop, descriptor] -= 1
        if _readers[loop, descriptor] == 0:
            del _readers[loop, descriptor]
            loop.remove_reader(descriptor)


async def _end_of(operation: Completion) -> None:
    def wake_ended() -> None:
        for ended in operation._take_ended():
            if future := _awaited.get(ended):
                with contextlib.suppress(RuntimeError):  # its loop has closed
                    future.get_loop().call_soon_threadsafe(_wake, future)

    tag = next(_tags)
    _awaited[tag] = asyncio.get_running_loop().create_future()
    try:
        with _reading(operation._watch(tag), wake_ended):
            await _awaited[tag]
    finally:
        del _awaited[tag]


async def completion(operation: Completion) -> int | None:
    await _end_of(operation)
    return operation.wait()


async def flush(stream: Stream) -> None:
    mark = stream._begin_flush()
    for operation in reversed(stream._unfinished()):
        if not operation.test():
            await _end_of(operation)
    stream._finish_flush(mark)


async def events(engine: Engine) -> list[Event]:
    while not (taken := engine.take_events()):
        readable: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        own = os.dup(engine.fileno())
        try:
            with _reading(own, functools.partial(_wake, readable)):
                await readable
        finally:
            os.close(own)
    return taken
