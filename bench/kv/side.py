"""One side of one run: `side.py CONTENDER ROLE IP DESCRIPTOR`. The two sides go in step, and check every byte."""

import mmap
import os
import statistics
import sys
import time
import zlib
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from contenders import CONTENDERS

KIB, HALF = 1 << 10, 1 << 29  # each side sends from the first half of its pool, and receives in the second
LISTS = {  # how many pages, their size, and how often
    "2,048 pages of 4 KiB": (2048, 4 * KIB, 9),
    "1,024 pages of 32 KiB": (1024, 32 * KIB, 5),
    "256 pages of 256 KiB": (256, 256 * KIB, 5),
    "256 MiB": (1, HALF // 2, 3),
}


class Side:
    def __init__(self, contender: str, role: str, ip: str, descriptor: str) -> None:
        self.is_target, self.link, self.random = role == "target", Connection(int(descriptor)), np.random.default_rng(1)
        memory = mmap.mmap(-1, 2 * HALF, mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        self.pool = np.frombuffer(memory, np.uint8)
        self.pool[:HALF].view(np.uint64)[:] = np.random.PCG64(self.is_target).random_raw(HALF // 8)
        self.pool[HALF:] = 0
        kind, argument = CONTENDERS[contender]
        self.engine = kind(argument, self.is_target, ip)

    def swap(self, value: object = None) -> Any:
        self.link.send(value)
        return self.link.recv()

    def transfer(self, write: bool, count: int, size: int, notify: bool = False) -> float:
        """Seconds for one transfer of random pages, none next to another."""
        slots = HALF // size
        sources, destinations = (2 * self.random.choice(slots // 2, count, replace=False) + at for at in (0, slots))
        near, far = (sources, destinations) if write else (destinations, sources)
        work = None if self.is_target else self.engine.plan(write, near, far, size, notify)
        self.swap()
        if notify and not self.is_target:
            time.sleep(0.0002)  # for the target to be polling
        began = time.monotonic()
        if work is not None:
            work()
        while notify and self.is_target and not self.engine.is_notified():
            os.sched_yield()
        ended = time.monotonic()
        target_ended: float = self.swap(ended)  # both read one clock
        checksum, pages = 0, self.pool.reshape(-1, size)
        for page in destinations if write == self.is_target else sources:
            checksum = zlib.crc32(pages[page], checksum)
        if self.swap(checksum) != checksum:
            sys.exit("the wrong bytes have arrived")
        return (target_ended if notify else ended) - began

    def measure(self) -> Iterator[tuple[str, float]]:
        self.swap()
        began = time.monotonic()
        card = self.engine.register(self.pool.ctypes.data, self.pool.size)
        yield "Register 1 GiB", time.monotonic() - began
        card = self.swap(card)
        began = time.monotonic()
        self.engine.meet(card)
        yield "First contact", time.monotonic() - began + self.transfer(True, 1, 4 * KIB)
        for name, (count, size, repeats) in LISTS.items():
            for verb in "Write", "Read":
                times = [self.transfer(verb == "Write", count, size) for _ in range(repeats)]
                yield f"{verb} {name}", statistics.median(times)
        yield "Notify, with 4 KiB", statistics.median(self.transfer(True, 1, 4 * KIB, True) for _ in range(100))
        time.sleep(0.1)
        began = time.process_time()
        time.sleep(0.4)
        yield "Idle target, CPU each second", self.swap((time.process_time() - began) / 0.4)


if __name__ == "__main__":
    side = Side(*sys.argv[1:])
    for row, seconds in side.measure():
        print("figure", row, seconds, sep="\t", flush=True)
    os._exit(0)  # teardown is not what this measures
