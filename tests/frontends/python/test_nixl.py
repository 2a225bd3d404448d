"""The plugin under NIXL's own wheel."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
from support import eventually, noise

nixl = pytest.importorskip("nixl._api")
errors = pytest.importorskip("nixl._bindings")

PAGES, PAGE = 64, 20_000


class Side:
    def __init__(self, name, seed):
        self.pool = noise((PAGES, PAGE), seed)
        self.agent = nixl.nixl_agent(name, nixl.nixl_agent_config(backends=["FARSIDE"], capture_telemetry=True))
        # A pool for each of two layers.
        ranges = [(half.ctypes.data, half.nbytes, 0, "") for half in np.split(self.pool, 2)]
        self.registered = self.agent.register_memory(ranges, "DRAM")
        self.own = self.pages_of("", self.pool.ctypes.data)

    def card(self):
        return self.agent.get_agent_metadata(), self.pool.ctypes.data

    def pages_of(self, name, start):
        return self.agent.prep_xfer_dlist(name, [(start + page * PAGE, PAGE, 0) for page in range(PAGES)], "DRAM")

    def meet(self, card):
        return self.pages_of(self.agent.add_remote_agent(card[0]), card[1])

    def post(self, direction, far, notify=b""):
        """Each page is paired with its mirror image."""
        pages = list(range(PAGES))
        handle = self.agent.make_prepped_xfer(direction, self.own, pages, far, pages[::-1], notify)
        self.agent.transfer(handle)
        return handle

    def finish(self, handle):
        eventually(lambda: self.agent.check_xfer_state(handle) == "DONE")


def server(other, seed=2, **environment):
    return other(f"from test_nixl import *; side = Side('server', {seed})", **environment)


def test_two_processes_write_read_and_notify(transport, other):
    near, far = Side("client", 1), server(other)
    pages = near.meet(far("side.card()"))
    handle = near.post("WRITE", pages, b"written")
    near.finish(handle)
    assert near.agent.get_xfer_telemetry(handle).totalBytes == PAGES * PAGE
    assert far("side.agent.get_new_notifs()") == {"client": [b"written"]}
    assert far("bool((side.pool == noise((PAGES, PAGE))[::-1]).all())")
    near.agent.transfer(handle, b"again")
    near.finish(handle)
    assert far("side.agent.get_new_notifs()") == {"client": [b"again"]}
    near.pool[:] = 0
    near.finish(near.post("READ", pages))
    assert (near.pool == noise((PAGES, PAGE))).all()
    near.agent.send_notif("server", b"\0bye")
    near.agent.remove_remote_agent("server")
    assert far("eventually(side.agent.get_new_notifs)") == {"client": [b"\0bye"]}


def test_within_one_agent(transport):
    side = Side("alone", 1)
    pages = side.pages_of("alone", side.pool.ctypes.data)
    handle = side.agent.make_prepped_xfer("WRITE", side.own, [0, 1], pages, [63, 2], b"self")
    side.agent.transfer(handle)
    side.finish(handle)
    assert (side.pool[[63, 2]] == side.pool[[0, 1]]).all()
    assert side.agent.get_new_notifs() == {"alone": [b"self"]}


def test_releasing_a_handle_cancels(transport, other):
    near, far = Side("client", 1), server(other)
    pages = near.meet(far("side.card()"))
    far.stop()
    near.agent.release_xfer_handle(near.post("READ", pages, b"cancelled"))
    far.resume()
    near.agent.send_notif("server", b"after")
    assert far("eventually(side.agent.get_new_notifs)") == {"client": [b"after"]}
    assert (near.pool == noise((PAGES, PAGE))).all()


def test_a_release_tells_of_a_write_that_may_yet_land(other, monkeypatch, capfd):
    monkeypatch.setenv("FARSIDE_TRANSPORT", "tcp")
    monkeypatch.setenv("FARSIDE_TIMEOUT", "2")
    near, far = Side("client", 1), server(other)
    pages = near.meet(far("side.card()"))
    near.finish(near.post("READ", pages))
    far.stop()
    near.agent.release_xfer_handle(near.post("WRITE", pages))
    assert "may yet take effect" in capfd.readouterr().err


def test_a_server_dies_and_restarts_and_old_lists_are_refused(other, capfd):
    near, far = Side("client", 1), server(other)
    old = near.meet(far("side.card()"))
    near.finish(near.post("READ", old))
    far.kill()
    with pytest.raises(errors.nixlRemoteDisconnectError):
        near.finish(near.post("READ", old))
    assert 'agent "server"' in capfd.readouterr().err
    with contextlib.suppress(errors.nixlNotFoundError):  # NIXL 1.4 has done that itself
        near.agent.remove_remote_agent("server")
    far = server(other, seed=3)
    new = near.meet(far("side.card()"))
    with pytest.raises((errors.nixlNotFoundError, errors.nixlInvalidParamError)):
        near.post("WRITE", old)
    near.finish(near.post("READ", new))
    assert (near.pool == noise((PAGES, PAGE), 3)[::-1]).all()


def test_corrupt_metadata_and_memory_that_has_gone(capfd):
    near, far = Side("client", 1), Side("server", 2)
    metadata, start = far.card()
    with pytest.raises(errors.nixlMismatchError):
        near.agent.add_remote_agent(metadata.replace(b"FSA\x02", b"FSA\x01"))
    pages = near.meet((metadata, start))
    far.agent.deregister_memory(far.registered)
    with pytest.raises(errors.nixlNotFoundError):
        near.finish(near.post("WRITE", pages))
    assert "destroyed that region" in capfd.readouterr().err
    assert (far.pool == noise((PAGES, PAGE), 2)).all()


def test_a_sender_is_told_when_nobody_reads(other, capfd):
    near, far = Side("client", 1), server(other, FARSIDE_UNREAD_LIMIT="1k")
    near.meet(far("side.card()"))
    with pytest.raises(errors.nixlBackendError):
        eventually(lambda: near.agent.send_notif("server", bytes(600)))
    assert "FARSIDE_UNREAD_LIMIT" in capfd.readouterr().err


@pytest.mark.skipif(
    "OWN_ENVIRONMENT" not in os.environ, reason="it changes NIXL's folder, so only ./dev python runs it"
)
def test_enabling_it_keeps_nixls_own_backends(script, monkeypatch):
    monkeypatch.delenv("NIXL_PLUGIN_DIR")
    look = """
        from nixl._bindings import nixlAgent, nixlAgentConfig
        agent = nixlAgent("a", nixlAgentConfig(False))
        for name in sorted({"FARSIDE", "UCX"} & set(agent.getAvailPlugins())):
            print(name, bool(agent.getPluginParams(name)[1]))
    """
    for action, found in ("enable", "FARSIDE True\nUCX True\n"), ("disable", "UCX True\n"):
        subprocess.run([sys.executable, "-m", "farside", action, "nixl"], check=True)
        assert script(look) == found
