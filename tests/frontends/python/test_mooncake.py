import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import PATIENCE, eventually, noise

from farside import _directory
from farside.mooncake import TransferEngine, TransferNotify, TransferOpcode

SIZE = 1 << 20


def start(host="127.0.0.1", seed=1):
    engine, cache = TransferEngine(), noise(SIZE, seed)
    assert engine.initialize(host, "P2PHANDSHAKE", "tcp", "") == 0
    assert engine.register_memory(cache.ctypes.data, SIZE) == 0
    name = f"[{host}]" if ":" in host else host
    return SimpleNamespace(engine=engine, cache=cache, at=cache.ctypes.data, name=f"{name}:{engine.get_rpc_port()}")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_lists_move_and_notify(transport, host, monkeypatch):
    monkeypatch.delenv("FARSIDE_RAILS")
    near, far = start(host), start(host, seed=2)
    offsets = range(0, SIZE, 4096)
    lists = [near.at + at for at in offsets], [far.at + at for at in reversed(offsets)], [4096] * len(offsets)
    notify = TransferNotify("a:é", "1:done")
    assert near.engine.batch_transfer_sync(far.name, *lists, TransferOpcode.Write, notify) == 0
    assert far.engine.get_notifies() == [notify]
    assert (far.cache.reshape(-1, 4096) == near.cache.reshape(-1, 4096)[::-1]).all()
    near.cache[:] = 0
    assert near.engine.get_batch_transfer_status([near.engine.batch_transfer_async_read(far.name, *lists)]) == 0
    assert (near.cache == noise(SIZE)).all()
    batch = near.engine.transfer_submit_write(far.name, near.at, far.at, SIZE)
    assert eventually(lambda: near.engine.transfer_check_status(batch)) == 1
    assert (far.cache == near.cache).all()


def test_buffers_that_come_and_go_are_learned(transport, caplog):
    near, far = start(), start(seed=2)
    assert near.engine.send_probe(far.name) == 0
    later = far.engine.allocate_managed_buffer(100)
    assert near.engine.transfer_sync_write(far.name, near.at, later, 100) == 0
    assert far.engine.read_bytes_from_buffer(later, 100) == near.cache[:100].tobytes()
    assert far.engine.unregister_memory(far.at) == 0
    assert far.engine.batch_register_memory([far.at, far.at + 10], [10, SIZE - 10]) == 0
    assert near.engine.transfer_sync_write(far.name, near.at, far.at, SIZE) == 0
    assert (far.cache == near.cache).all()
    assert far.engine.free_managed_buffer(later, 100) == 0
    assert near.engine.transfer_sync_read(far.name, near.at, later, 100) == -1
    assert f"no buffer at {later:#x}" in caplog.text


def test_unregistering_revokes_a_buffer_that_a_batch_has_used(transport):
    near, far = start(), start(seed=2)
    assert far.engine.transfer_sync_read(near.name, far.at, near.at, 1) == 0
    assert near.engine.send_probe(far.name) == 0
    assert near.engine.transfer_submit_write(far.name, near.at, far.at + SIZE // 2, SIZE // 2) > 0
    assert near.engine.unregister_memory(near.at) == 0
    assert far.engine.transfer_sync_write(near.name, far.at, near.at, 100) == -1
    assert (near.cache == noise(SIZE)).all()


def test_buffers_are_revoked_before_an_exit_frees_them(script):
    code = """
        import atexit, numpy
        atexit.register(lambda: write_last())
        import farside, farside.mooncake
        server, cache, client = farside.mooncake.TransferEngine(), numpy.zeros(8, "u1"), farside.Engine()
        server.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "")
        server.register_memory(cache.ctypes.data, 8)
        region = client.add_peer(server._listing.address).unpack(server._listing.keys[cache.ctypes.data])

        def write_last():
            try:
                client.new_stream().put(region, 0, b"1").wait()
            except farside.Error as error:
                print(error.fault.name)
    """
    assert script(code) == "REVOKED\n"


def test_mistakes_are_codes_with_a_logged_cause(caplog):
    near, far = start(), start(seed=2)
    write, spare = near.engine.batch_transfer_sync_write, noise(8)
    for call, code, words in [
        (lambda: write(far.name, [near.at], [far.at, far.at], [1]), -1, "as many"),
        (lambda: write(far.name, [near.at, near.at + 1], [far.at, far.at], [1, SIZE]), -1, "register it first"),
        (lambda: write(far.name, [near.at, near.at], [far.at, 8], [1, 1]), -1, "no buffer at 0x8"),
        (lambda: write(far.name, [near.at], [far.at], [-1]), -1, "in no buffer"),
        (lambda: write("127.0.0.1:x", [], [], []), -1, "HOST:PORT"),
        (lambda: near.engine.batch_transfer_async_write(far.name, [8], [far.at], [1]), 0, "register it first"),
        (lambda: near.engine.get_batch_transfer_status([99]), -1, "no batch 99"),
        (lambda: near.engine.batch_register_memory([spare.ctypes.data, near.at + 1], [8, 1]), -7, "overlaps"),
        (lambda: near.engine.unregister_memory(spare.ctypes.data), -3, "no registered buffer"),
        (lambda: near.engine.register_memory(8, 8), -1, "not all mapped"),
        (lambda: near.engine.write_bytes_to_buffer(8, b"1", 1), -1, "registered buffer"),
        (lambda: TransferEngine().register_memory(near.at, 1), -1, "initialize()"),
        (lambda: TransferEngine().initialize("192.0.2.1", "P2PHANDSHAKE", "tcp", ""), -1, "address of this host"),
    ]:
        caplog.clear()
        assert call() == code, words
        assert words in caplog.text
    assert (far.cache == noise(SIZE, 2)).all()


def test_a_peer_may_restart_under_its_name(other, caplog):
    code = """
        from farside.mooncake import TransferEngine
        engine, cache = TransferEngine(), noise(8, os.getpid())
        assert engine.initialize("127.0.0.1:" + os.environ["PORT"], "P2PHANDSHAKE", "rdma", "mlx5_0") == 0
        engine.register_memory(cache.ctypes.data, 8)
    """
    near, port = start(), 0
    for _ in range(2):
        server = other(code, PORT=str(port))
        port, address = server("engine.get_rpc_port(), cache.ctypes.data")
        assert near.engine.transfer_sync_read(f"127.0.0.1:{port}", near.at, address, 8) == 0
        assert (near.cache[:8] == noise(8, server.process.pid)).all()
        server.kill()
        assert near.engine.transfer_sync_read(f"127.0.0.1:{port}", near.at, address, 8) == -1
        assert f"127.0.0.1:{port}" in caplog.text


def test_only_those_with_the_secret_get_the_buffers(monkeypatch, caplog):
    stranger = start()
    monkeypatch.setenv("FARSIDE_MOONCAKE_SECRET", "open sesame")
    near, far = start(), start()
    assert stranger.engine.send_probe(far.name) == -1
    assert "FARSIDE_MOONCAKE_SECRET" in caplog.text
    assert near.engine.send_probe(far.name) == 0


def test_strangers_learn_nothing_and_keep_nobody_out():
    near, far = start(), start()
    silent = [socket.create_connection(_directory.split_name(far.name), PATIENCE) for _ in range(300)]
    silent[-1].sendall(bytes(48))
    assert len(silent[-1].makefile("rb").read()) == 36, "only the greeting"
    assert near.engine.get_first_buffer_address(far.name) == far.at
    for each in silent:
        each.close()


def test_it_listens_only_on_the_address_given(other, monkeypatch):
    monkeypatch.delenv("FARSIDE_RAILS")
    server = other("from farside.mooncake import *; engine = TransferEngine()")
    assert server("engine.initialize('127.0.0.1', 'P2PHANDSHAKE', 'tcp', '')") == 0
    lines = subprocess.check_output(["ss", "-Hltnp"], text=True, env={"PATH": os.environ["PATH"]}).splitlines()
    assert {line.split()[3].rpartition(":")[0] for line in lines if f"pid={server.process.pid}," in line} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("h", ("h", 0)),
        ("h:1", ("h", 1)),
        ("fd00::1", ("fd00::1", 0)),
        ("[fd00::1]", ("fd00::1", 0)),
        ("[::1]:80", ("::1", 80)),
    ],
)
def test_names_split_at_the_right_colon(name, parts):
    assert _directory.split_name(name) == parts


def test_one_step_replaces_only_mooncakes_engine(tmp_path, script):
    (tmp_path / "mooncake").mkdir()
    for module in "__init__", "engine", "store":
        (tmp_path / "mooncake" / f"{module}.py").write_text("class TransferEngine: pass")
    look = f"""
        import site, sys; sys.path.insert(0, {str(tmp_path)!r}); site.addsitedir(sys.path[0])
        import mooncake.engine, mooncake.store
        print(mooncake.engine.TransferEngine.__module__)
    """
    for action, found in ("enable", "farside.mooncake"), ("disable", "mooncake.engine"):
        subprocess.run([sys.executable, "-m", "farside", action, "mooncake", "--folder", tmp_path], check=True)
        assert script(look) == found + "\n"
