"""Each side is a process of its own, since the driver must be loaded before Farside looks for it."""

import os

import pytest

pytestmark = pytest.mark.skipif(
    "CUDA_DOUBLE" not in os.environ and not os.path.exists("/dev/nvidiactl"), reason="it needs a GPU, or CUDA_DOUBLE"
)

SHAPE = "(64, 40_000)"
OWNER = f"""
    from gpu import *
    import farside
    engine, cache = farside.Engine(), OnGpu(np.zeros({SHAPE}, np.uint8))
    region = engine.register(cache)
    holds = lambda expected: bool((cache.read() == expected.ravel()).all())
"""
USER = f"""
    from gpu import *
    import farside
    engine, data = farside.Engine(), noise({SHAPE})
    stream, source, back = engine.new_stream(), OnGpu(data), OnGpu(0 * data)
    near = farside.LocalPages([farside.Pool(engine.register(source), 40_000)])
    reach = lambda address, key: globals().update(remote=engine.add_peer(address).unpack(key))
    def put_backwards():
        far = farside.RemotePages([farside.Pool(remote, 40_000)])
        try:
            stream.put_pages(far, range(63, -1, -1), near, range(64), notify=b"!").wait(PATIENCE)
        except farside.Error as error:
            return error.fault.name
"""


def meet(other, **environment):
    owner, user = other(OWNER), other(USER, **environment)
    user(f"reach(*{owner('engine.address, region.key')})")
    return owner, user


def test_pages_move_between_gpus(transport, other, capfd):
    owner, user = meet(other)
    assert user("put_backwards()") is None
    assert owner("[event.data for event in engine.take_events()]") == [b"!"]
    assert owner(f"holds(noise({SHAPE})[::-1])")
    # This one is not registered, and the next is on the host.
    assert user("stream.get(remote, 0, back).wait(PATIENCE) or bool((back.read() == data[::-1].ravel()).all())")
    user("stream.put(remote, 0, data).wait(PATIENCE)")
    assert owner(f"holds(noise({SHAPE}))")
    assert capfd.readouterr().err == ""


@pytest.mark.skipif("CUDA_DOUBLE" in os.environ, reason="PyTorch needs a real GPU")
def test_pytorch_tensors_are_written_and_read(transport, other):
    pytest.importorskip("torch")
    code = """
        import farside, torch
        engine, ramp = farside.Engine(), torch.arange(1 << 20, dtype=torch.float32, device="cuda")
        blank, stream = torch.zeros_like(ramp), engine.new_stream()
        torch.cuda.synchronize()
        region = engine.register(blank)
        reach = lambda address, key: globals().update(remote=engine.add_peer(address).unpack(key))
    """
    owner, user = other(code), other(code)
    user(f"reach(*{owner('engine.address, region.key')})")
    user("stream.put(remote, 0, ramp).wait(PATIENCE)")
    assert owner("torch.equal(blank, ramp)")
    assert user("stream.get(remote, 0, blank).wait(PATIENCE) or torch.equal(blank, ramp)")


def test_one_host_uses_ipc_so_a_stopped_owner_is_no_obstacle(other):
    owner, user = meet(other)
    user("stream.put(remote, 0, back).wait(PATIENCE)")
    owner.stop()
    user("stream.put(remote, 0, source).wait(PATIENCE)")
    owner.resume()
    assert owner(f"holds(noise({SHAPE}))")


def test_a_region_is_closed_to_a_holder_that_is_stopped(other, monkeypatch):
    monkeypatch.setenv("FARSIDE_TIMEOUT", "2")
    owner, user = meet(other, FARSIDE_TIMEOUT="60")
    user("stream.put(remote, 0, back).wait(PATIENCE)")
    user.stop()
    owner("region.close()")
    user.resume()
    assert user("put_backwards()") == "REVOKED"
    assert owner("holds(np.zeros(1))")


@pytest.mark.skipif("CUDA_DOUBLE" not in os.environ, reason="only the double can be made to refuse")
def test_without_ipc_there_is_one_warning_and_the_data_arrives(other, capfd):
    owner, user = meet(other, DOUBLE_WITHOUT_IPC="1")
    assert user("put_backwards(), put_backwards()") == (None, None)
    assert owner(f"holds(noise({SHAPE})[::-1])")
    assert capfd.readouterr().err.count("CUDA IPC cannot reach") == 1


def test_mooncake_finds_that_a_buffer_is_a_gpus(other):
    code = """
        from gpu import *
        from farside.mooncake import TransferEngine
        engine, cache = TransferEngine(), OnGpu(noise(100_000, int(os.environ["SEED"])))
        assert engine.initialize("127.0.0.1", "P2PHANDSHAKE", "rdma", "") == 0
        assert engine.register_memory(cache.address, cache.size) == 0
    """
    first, second = other(code, SEED="1"), other(code, SEED="2")
    port, address = second("engine.get_rpc_port(), cache.address")
    assert first(f"engine.transfer_sync_write('127.0.0.1:{port}', cache.address, {address}, cache.size)") == 0
    assert second("bool((cache.read() == noise(100_000, 1)).all())")


def test_nixl_moves_gpu_memory(other):
    pytest.importorskip("nixl")
    code = """
        from gpu import *
        from nixl._api import nixl_agent, nixl_agent_config
        cache = OnGpu(noise(100_000, int(os.environ["SEED"])))
        agent = nixl_agent(os.environ["SEED"], nixl_agent_config(backends=["FARSIDE"]))
        agent.register_memory([(cache.address, cache.size, 0, "")], "VRAM")
        def read(metadata, address):
            near, far = (agent.get_xfer_descs([(at, cache.size, 0)], "VRAM") for at in (cache.address, address))
            handle = agent.initialize_xfer("READ", near, far, agent.add_remote_agent(metadata))
            agent.transfer(handle)
            return eventually(lambda: agent.check_xfer_state(handle) == "DONE")
    """
    first, second = other(code, SEED="1"), other(code, SEED="2")
    assert first(f"read(*{second('agent.get_agent_metadata(), cache.address')})")
    assert first("bool((cache.read() == noise(100_000, 2)).all())")
