"""The two interfaces by which inference servers move pages. Each is called as vLLM and SGLang call it."""

import importlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pages = NDArray[np.int64]
Card = tuple[Any, int]  # how to reach a side, and its pool's address


class Nixl:
    """Lists are prepared once, and each request gives indices."""

    def __init__(self, backend: str, is_target: bool, _ip: str) -> None:
        from nixl._api import nixl_agent, nixl_agent_config

        # The initiator polls, so a progress thread there would only take the target's core.
        self.agent = nixl_agent(str(is_target), nixl_agent_config(enable_prog_thread=is_target, backends=[backend]))
        self.lists: dict[int, list[Any]] = {}

    def register(self, base: int, size: int) -> Card:
        self.base, self.size = base, size
        self.agent.register_memory([(base, size, 0, "")], "DRAM")
        return self.agent.get_agent_metadata(), base

    def meet(self, card: Card) -> None:
        self.peer, self.far = self.agent.add_remote_agent(card[0]), card[1]

    def plan(self, write: bool, near: Pages, far: Pages, size: int, notify: bool) -> Callable[[], None]:
        agent = self.agent
        if size not in self.lists:
            self.lists[size] = [
                agent.prep_xfer_dlist(name, np.array([[base, size, 0, size, self.size // size]], np.uint64), "DRAM")
                for name, base in (("", self.base), (self.peer, self.far))
            ]
        ours, theirs = self.lists[size]

        def transfer() -> None:
            handle = agent.make_prepped_xfer("WRITE" if write else "READ", ours, near, theirs, far, b"done" * notify)
            state = agent.transfer(handle)
            while state == "PROC":
                os.sched_yield()
                state = agent.check_xfer_state(handle)
            agent.release_xfer_handle(handle)
            assert state == "DONE", state

        return transfer

    def is_notified(self) -> bool:
        return bool(self.agent.get_new_notifs())


class Mooncake:
    """Each request gives three lists of integers."""

    def __init__(self, module: str, _is_target: bool, ip: str) -> None:
        self.module, self.ip = importlib.import_module(module), ip
        self.engine = self.module.TransferEngine()
        assert self.engine.initialize(ip, "P2PHANDSHAKE", "tcp", "") == 0

    def register(self, base: int, size: int) -> Card:
        self.base = base
        assert self.engine.batch_register_memory([base], [size]) == 0
        return f"{self.ip}:{self.engine.get_rpc_port()}", base

    def meet(self, card: Card) -> None:
        self.peer, self.far = card

    def plan(self, write: bool, near: Pages, far: Pages, size: int, notify: bool) -> Callable[[], None]:
        arguments = [(self.base + near * size).tolist(), (self.far + far * size).tolist(), [size] * len(near)]
        call = self.engine.batch_transfer_sync_write if write else self.engine.batch_transfer_sync_read
        if notify:
            call = self.engine.batch_transfer_sync
            arguments += self.module.TransferOpcode.Write, self.module.TransferNotify("initiator", "done")

        def transfer() -> None:
            assert call(self.peer, *arguments) == 0

        return transfer

    def is_notified(self) -> bool:
        return bool(self.engine.get_notifies())


CONTENDERS: dict[str, tuple[type[Nixl | Mooncake], str]] = {
    "NIXL on UCX": (Nixl, "UCX"),
    "Mooncake": (Mooncake, "mooncake.engine"),
    "NIXL on Farside": (Nixl, "FARSIDE"),
    "farside.mooncake": (Mooncake, "farside.mooncake"),
}
