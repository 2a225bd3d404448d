import array
import select

import numpy as np
import pytest
from support import PATIENCE, Tensor, noise

import farside
from farside import AtomicOp, Fault, LocalPages, Pool, RemotePages


def test_anything_with_memory_moves(pair):
    data = noise(40_000)
    for wrap in (lambda each: each), Tensor, memoryview, lambda each: each.view("datetime64[s]").reshape(50, -1):
        cache, back = np.zeros_like(data), np.zeros_like(data)
        with pair.far.register(wrap(cache)) as region:
            remote = pair.peer.unpack(region.key)
            pair.stream.put(remote, 0, wrap(data)).wait()
            pair.stream.get(remote, 0, wrap(back)).wait()
        assert (cache == data).all()
        assert (back == data).all()


def test_a_torch_tensor_moves(pair):
    torch = pytest.importorskip("torch")
    data, cache = torch.randn(3, 5000, dtype=torch.bfloat16), torch.zeros(3, 5000, dtype=torch.bfloat16)
    region = pair.far.register(cache)
    far, near = (
        RemotePages([Pool(pair.peer.unpack(region.key), 10_000)]),
        LocalPages([Pool(pair.near.register(data), 10_000)]),
    )
    pair.stream.put_pages(far, torch.tensor([2, 1, 0]), near, torch.arange(3, dtype=torch.int32)).wait()
    assert torch.equal(cache, data.flip(0))
    assert pair.near.register(torch.nn.Parameter(torch.zeros(4))).size == 16
    with pytest.raises(ValueError, match="not contiguous"):
        pair.near.register(data.T)
    with pytest.raises((farside.Error, BufferError), match=r"meta|device"):
        pair.near.register(torch.zeros(4, device="meta"))


def test_pages_of_each_layer_move_with_one_notification(pair):
    data, cache = noise((4, 8, 5000)), np.zeros((4, 8, 5000), np.uint8)
    regions = [pair.far.register(layer) for layer in cache]
    far = RemotePages([Pool(pair.peer.unpack(region.key), 5000) for region in regions])
    near = LocalPages([Pool(pair.near.register(data), 5000)])
    assert len(far) == len(near) == 32
    pair.stream.put_pages(far, np.arange(32)[::-1], near, list(range(32)), notify=b"request 7")
    (event,) = pair.far.take_events(PATIENCE)
    assert (event.kind, event.peer, event.data) == (farside.EventKind.NOTIFICATION, pair.near.id, b"request 7")
    assert (cache == data[::-1, ::-1]).all()
    pair.stream.flush()
    pair.stream.get_pages(far, np.array([0], np.int32), near, np.array([0], np.uint16)).wait()
    assert (data[0, 0] == data[3, 7]).all()


def test_pieces_strides_signals_and_atomics(pair):
    region = pair.far.allocate(24)
    remote, back = pair.peer.unpack(region.key), bytearray(4)
    pair.stream.put_pieces(remote, [3, 0], b"abcdef", array.array("q", [0, 4]), (1, 2)).wait()
    strides, signal = farside.Strides(2, 1, destination=3, source=2), farside.Signal(remote, 16, AtomicOp.ADD, 5)
    pair.stream.put(remote, 4, b"x-y", strides=strides, signal=signal).wait()
    assert region.view()[:8] == b"ef\0ax\0\0y"
    pair.stream.get_pieces(remote, [7, 0], back, [0, 2], [1, 2]).wait()
    assert back == b"y\0ef"
    assert pair.stream.atomic(remote, 16, AtomicOp.COMPARE_SWAP, 9, expected=5).wait() == 5
    assert pair.stream.atomic(remote, 16, AtomicOp.LOAD, width=4).wait() == 9


def test_the_descriptor_tells_of_a_lost_peer(other):
    gone = other("import farside; engine = farside.Engine()")
    engine = farside.Engine()
    peer = engine.add_peer(gone("engine.address"), name="the decoder")
    engine.new_stream().notify(peer, b"").wait()
    peer.watch()
    assert not select.select([engine], [], [], 0)[0]
    gone.kill()
    assert select.select([engine], [], [], PATIENCE)[0]
    (event,) = engine.take_events()
    assert (event.kind, event.peer, peer.lost) == (farside.EventKind.LOST_PEER, peer.id, True)
    assert "the decoder" in event.reason
    with pytest.raises(ConnectionError, match="the decoder"):
        engine.new_stream().notify(peer, b"").wait()


def read_only(size):
    return np.frombuffer(bytes(size), np.uint8)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda it: it.near.register(noise((4, 4)).T), ValueError, "not contiguous"),
        (lambda it: it.stream.put(it.remote, 0, Tensor(noise(8)[::2])), ValueError, "not contiguous"),
        (lambda it: it.near.register(read_only(8)), ValueError, "read-only"),
        (lambda it: it.stream.get(it.remote, 0, Tensor(read_only(8))), ValueError, "read-only"),
        (lambda it: it.stream.get_pages(it.far_pages, [0], it.near_pages, [0]), ValueError, "read-only"),
        (
            lambda it: it.stream.put(it.remote, 0, Tensor(noise(8), (14, 0))),
            farside.Error,
            "device of DLPack's type 14",
        ),
        (lambda it: it.near.register(np.array([None])), ValueError, "Python objects"),
        (lambda it: it.near.register(np.zeros(1, "i8,O")), ValueError, "Python objects"),
        (lambda it: it.near.register(np.zeros(1, "M8[s],O")), ValueError, "Python objects"),
        (lambda it: it.near.register(np.array(["text"], "T")), ValueError, "Python objects"),
        (lambda it: it.stream.put(it.remote, 0, "text"), TypeError, "str has no memory"),
        (lambda it: it.stream.put(it.remote, 60, b"12345"), IndexError, "do not fit"),
        (
            lambda it: it.stream.put(it.remote, 0, b"12", strides=farside.Strides(2, 1, destination=1, source=2)),
            IndexError,
            "do not fit",
        ),
        (lambda it: it.stream.put_pieces(it.remote, [0, 8], b"1234", [0, 2], [1, 3]), IndexError, "in an array of 4"),
        (lambda it: it.stream.put_pieces(it.remote, [0, -8], b"1234", [0, 2], [1, 1]), IndexError, "in a region of 64"),
        (lambda it: it.stream.put_pages(it.far_pages, [0, 8], it.near_pages, [0, 1]), IndexError, "no page 8"),
        (lambda it: it.stream.put_pages(it.far_pages, [0, 1], it.near_pages, [0]), ValueError, "as many"),
        (lambda it: it.stream.put_pages(it.far_pages, np.zeros(1), it.near_pages, [0]), ValueError, "integers"),
        (lambda it: it.stream.put_pages(it.far_pages, [0.5], it.near_pages, [0]), ValueError, "integers"),
        (lambda it: it.stream.atomic(it.remote, 0, AtomicOp.ADD, 1 << 32, width=4), ValueError, "must fit"),
        (lambda it: it.far.new_stream().put(it.remote, 0, b"1"), ValueError, "different engines"),
        (lambda it: LocalPages([Pool(it.remote, 8)]), ValueError, "pools of Regions"),
        (lambda it: it.near.add_peer(it.far.address[:-1]), ValueError, "address"),
        (lambda it: it.peer.unpack(it.near.allocate(8).key), ValueError, "not from"),
        (lambda it: farside.Engine(transport="pigeon"), ValueError, "auto, shm, tcp or ofi"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(mistake, kind, words):
    class It:
        near, far = farside.Engine(), farside.Engine()
        region, peer, stream = far.allocate(64), near.add_peer(far.address), near.new_stream()
        remote = peer.unpack(region.key)
        far_pages = RemotePages([Pool(remote, 8)])
        near_pages = LocalPages([Pool(near.register(b"x" * 64, farside.Rights.READ), 8)])

    with pytest.raises(kind, match=words):
        mistake(It)
    It.stream.flush()
    assert It.region.view() == bytes(64)


def test_a_stale_key_is_an_error(pair):
    cache = np.zeros(8, np.uint8)
    remote = pair.peer.unpack(pair.far.register(cache).key)
    pair.stream.put(remote, 0, b"12345678")
    with pytest.raises(farside.Error, match="destroyed that region") as raised:
        pair.stream.flush()
    assert raised.value.fault == Fault.REVOKED
    assert not cache.any()
