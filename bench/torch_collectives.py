"""Checks and times PyTorch's collectives between two ranks on one GPU.

Each rank claims a host of its own, so NCCL sends their traffic through the network that NCCL_NET names.
Their kernels take turns on the GPU, so only the ratio between two networks means anything.

usage: torch_collectives.py [DEVICE]    where "cpu" runs on Gloo instead
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist

RANKS = 2
TURNS = 10


def measure(rank: int, count: int, device: str) -> None:
    # All values are below 2**30, so their sums are exact.
    inputs = [(torch.arange(count, dtype=torch.int32, device=device) + 1) * (each + 1) for each in range(RANKS)]
    mine = inputs[rank]
    summed, gathered, exchanged = mine.clone(), torch.zeros_like(torch.cat(inputs)), torch.zeros_like(mine)
    rows: list[tuple[str, Callable[[], object], torch.Tensor, torch.Tensor]] = [
        ("all-reduce", lambda: dist.all_reduce(summed), summed, sum(inputs)),
        ("all-gather", lambda: dist.all_gather_into_tensor(gathered, mine), gathered, torch.cat(inputs)),
        (
            "all-to-all",
            lambda: dist.all_to_all_single(exchanged, mine),
            exchanged,
            torch.cat([each.chunk(RANKS)[rank] for each in inputs]),
        ),
    ]
    for name, collective, result, expected in rows:
        collective()
        if not torch.equal(result, expected):
            raise RuntimeError(f"{name} of {4 * count} bytes gave rank {rank} a wrong result")
        start = time.perf_counter()
        for _ in range(TURNS):
            collective()
        result[0].item()  # waits for the GPU
        seconds = (time.perf_counter() - start) / TURNS
        if rank == 0:
            print(f"{name} {4 * count:>9} bytes {seconds * 1e6:>10.0f} us {4 * count / seconds / 1e9:>7.2f} GB/s")


def run(rank: int, device: str, folder: str) -> None:
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    backend = "gloo" if device == "cpu" else "nccl"
    dist.init_process_group(backend, f"file://{folder}/store", timedelta(seconds=30), RANKS, rank)
    for count in (2, 1 << 10, 100_002, 1 << 24):
        measure(rank, count, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as meeting_place:
        torch.multiprocessing.spawn(run, (sys.argv[1] if len(sys.argv) > 1 else "cuda", meeting_place), RANKS)
