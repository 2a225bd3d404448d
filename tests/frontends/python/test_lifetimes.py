"""Waits, what keeps memory alive, forks and exits."""

import asyncio
import signal
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support import PATIENCE, noise

import farside


@pytest.fixture
def stuck(transport, other):
    """A peer that is stopped before it has been reached."""
    process = other(
        "import farside; engine = farside.Engine(); region = engine.register(cache := np.zeros(1 << 20, 'u1'))"
    )
    address, key = process("engine.address, region.key")
    process.stop()
    engine = farside.Engine(timeout=PATIENCE)
    peer = engine.add_peer(address)
    yield SimpleNamespace(process=process, engine=engine, remote=peer.unpack(key), stream=engine.new_stream())
    peer.drop()  # or destroying the engine would wait for what is pending


def test_a_flush_does_not_wait_for_later_operations(stuck, other):
    late = other("import farside; engine = farside.Engine(); region = engine.register(np.zeros(8, 'u1'))")
    address, key = late("engine.address, region.key")
    late.stop()
    peer = stuck.engine.add_peer(address)

    async def main():
        stuck.stream.put(stuck.remote, 0, b"early")
        flushing = asyncio.ensure_future(stuck.stream.flushed())
        await asyncio.sleep(0)
        put = stuck.stream.put(peer.unpack(key), 0, b"late")
        stuck.process.resume()
        await flushing
        return put.test()

    assert not asyncio.run(main())
    peer.drop()


def test_a_pending_transfer_keeps_its_array(stuck):
    data = noise(1 << 20)
    alive = weakref.ref(data)
    stuck.stream.put(stuck.remote, 0, data)
    del data
    with pytest.raises(TimeoutError):
        stuck.stream.flush(0.01)
    assert alive() is not None
    stuck.process.resume()
    stuck.stream.flush()
    assert alive() is None
    assert stuck.process("bool((cache == noise(1 << 20)).all())")


def test_a_region_keeps_its_array_until_it_is_closed():
    data = noise(8)
    alive, region = weakref.ref(data), farside.Engine().register(data)
    del data
    view = region.view()
    with pytest.raises(ValueError, match="still uses"):
        region.close()
    assert view == noise(8).tobytes()
    del view
    region.close()
    assert alive() is None
    with pytest.raises(ValueError, match="closed"):
        region.view()


def test_a_wait_lets_other_threads_run_and_cancel(stuck):
    put = stuck.stream.put(stuck.remote, 0, noise(1 << 20))
    threading.Timer(0.05, put.cancel).start()
    with pytest.raises(farside.Error) as raised:
        put.wait(PATIENCE)
    assert raised.value.fault == farside.Fault.CANCELLED


def test_ctrl_c_ends_each_kind_of_wait(stuck):
    put = stuck.stream.put(stuck.remote, 0, noise(1 << 20))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for wait in put.wait, stuck.stream.flush, farside.Engine().take_events:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt) as raised:
            wait(PATIENCE)
        assert raised.value.__context__ is None
    signal.signal(signal.SIGALRM, before)
    assert not put.test()


def test_asyncio_goes_on_while_it_waits(stuck):
    async def main():
        put = stuck.stream.put(stuck.remote, 0, noise(1 << 20))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(put, 0.02)
        asyncio.get_running_loop().call_later(0.02, stuck.process.resume)
        await stuck.stream.flushed()
        return put.test()

    assert asyncio.run(main())


def test_many_tasks_await_completions_and_events(pair):
    region = pair.far.register(np.zeros(1, np.uint64))
    remote = pair.peer.unpack(region.key)

    async def main():
        events = asyncio.ensure_future(pair.far.next_events())
        old = await asyncio.gather(*(pair.stream.atomic(remote, 0, farside.AtomicOp.ADD, 1) for _ in range(200)))
        await pair.stream.notify(pair.peer, b"done")
        return sorted(old), [event.data for event in await events]

    assert asyncio.run(main()) == (list(range(200)), [b"done"])


TRAFFIC = """
        import os, sys, threading, time, numpy as np, farside
        near, far, cache = farside.Engine(), farside.Engine(), np.zeros(4 << 20, np.uint8)
        region, stream = far.register(cache), near.new_stream()
        remote = near.add_peer(far.address).unpack(region.key)
        def keep_putting():
            while True:
                stream.put(remote, 1, np.ones(len(cache) - 1, np.uint8)).wait()
        threading.Thread(target=keep_putting, daemon=True).start()
"""


def test_a_forked_child_is_refused_and_leaves_its_parent_alone(transport, script):
    assert (
        script(
            TRAFFIC
            + """
        for _ in range(5):
            if (child := os.fork()) == 0:
                try:
                    stream.put(remote, 0, b"!")
                except farside.Error as error:
                    del region, remote, stream, near, far
                    sys.exit("forked child" not in str(error))
                sys.exit(2)
            assert os.waitpid(child, 0)[1] == 0
        stream.put(remote, 0, b"*").wait()
        print(chr(cache[0]))
    """
        )
        == "*\n"
    )


def test_exit_with_threads_in_waits_and_transfers_pending(transport, script):
    assert (
        script(
            TRAFFIC
            + """
        def keep_looking():
            while True:
                far.take_events(0.001)
        threading.Thread(target=keep_looking, daemon=True).start()
        time.sleep(0.05)
        stream.get(remote, 0, np.empty_like(cache))
        sys.exit(7)
    """,
            status=7,
        )
        == ""
    )
